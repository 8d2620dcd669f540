"""What the model's outputs are called, and which class a row is given."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.models.outputs import sum_to_one
from flowshap.plots import words
from flowshap.plots.amounts import one_class
from flowshap.reporting.packing import Json
from flowshap.results.base import Result

SINGLE_PRECISION = 5e-7
"""How far, relative to its size, a model's own rounding may move an output."""


def distinct(names: Iterable[str]) -> list[str]:
    """Names that an address can tell apart. No repeated one stays bare, so none opens by chance."""
    listed = list(names)
    while len(counts := Counter(listed)) < len(listed):
        seen = Counter[str]()
        for place, name in enumerate(listed):
            if counts[name] > 1:
                seen[name] += 1
                listed[place] = f"{name} ({seen[name]} of {counts[name]})"
    return listed


def output_kind(result: Result) -> str:
    if result.info.get("survival") or result.info.get("forecast"):
        return "time" if result.info.get("survival") else "forecast"
    named_by_class = result.info.get("classes") or (result.classes and result.scale != "prediction")
    return "class" if named_by_class else "output"


def names_of_outputs(result: Result, given: Sequence[str] | None) -> list[str]:
    if given is None:
        unnamed = "output " * (not result.classes)
        return distinct(unnamed + words.plain(label) for label in result.output_labels)
    names = [given] if isinstance(given, str) else list(given)
    if len(names) != len(result.base):
        raise FlowshapError(
            f"This result has {words.count(len(result.base), 'output')}, and `output_names` has "
            f"{words.count(len(names), 'name')}. Give one for each, in the model's order."
        )
    return distinct(map(words.plain, names))


def scale_phrase(result: Result, place: int, name: str) -> str:
    """What one output is, to follow "the model's"."""
    label, kind = result.output_labels[place], output_kind(result)
    phrase = words.scale_name(one_class(result, label))
    if len(result.base) == 1 and not result.classes:
        return phrase if name == "output 0" else f"{phrase} for {name}"
    if kind == "output":
        return f"{phrase.partition(' of ')[0]} for {name}"
    return phrase.removesuffix(words.plain(label)) + name


def predicted_classes(result: Result, names: Sequence[str], n_rows: int) -> Json | None:
    """The likeliest class of the first rows, where the result holds enough to tell."""
    if output_kind(result) != "class" or result.scale == "loss" or result.coverage.people:
        return None
    classes, output = result.info.get("classes", ()), result.output[:n_rows]
    is_chance = result.scale == "probability"
    if len(names) > 1:
        if len(classes) == len(names) or (is_chance and sum_to_one(result.output)):
            return {"names": list(names), "rows": output.argmax(axis=1).tolist()}
        return None
    if len(classes) != 2 and (classes or not is_chance):
        return None
    other = words.plain(classes[0]) if classes else f"not {names[0]}"
    chosen = output[:, 0] > (0 if result.scale == "raw" else 0.5)
    return {"names": [other, names[0]], "rows": chosen.astype(int).tolist()}


def base_and_mean(result: Result, output: int) -> tuple[str, str]:
    """With the digits that the rows' spread calls for. Where the rows are the background, the two
    differ only by rounding, which would call for a dozen."""
    base, mean = float(result.base[output]), float(result.output[:, output].mean())
    step = max(abs(mean - base), float(result.output[:, output].std()))
    step *= step > SINGLE_PRECISION * abs(base)
    return words.levels(base, base + step)[0], words.levels(mean, mean + step)[0]


def key_figures(one: Result, all_embedded: bool) -> list[tuple[str, str]]:
    """Of a result with one output."""
    base, mean = base_and_mean(one, 0)
    if one.compared:
        first, second = (f"Mean of {words.plain(name)}" for name in one.compared)
        return [(first, mean), (second, base), ("Gap", words.gap(one))]
    figures = [
        ("Gaps explained" if one.coverage.people else "Rows explained", f"{one.n_rows:,}"),
        ("Base" if one.row_base is None else "Mean base", base),
        (f"Mean {one.outcome}", mean),
    ]
    if not all_embedded:  # the least and the greatest are single rows' own
        return [*figures, ("Standard deviation", words.number(float(np.std(one.output))))]
    low, high = float(one.output.min()), float(one.output.max())
    return [*figures, ("Lowest to highest", " to ".join(words.levels(low, high)))]
