"""How a result was made and what it takes for granted, for someone who does not code."""

import re
from collections.abc import Sequence
from typing import Any

from flowshap.plots import words
from flowshap.reporting.outputs import base_and_mean, output_kind, scale_phrase
from flowshap.results.base import Result
from flowshap.results.choices import graphs_used
from flowshap.results.coverage import THINNED
from flowshap.results.flow import FlowExplanation

_APPROACHES = {
    "marginal": "Unknown features are filled in from background rows, whatever the known ones are. "
    "This ignores dependence between features, so the model may be asked about unrealistic rows.",
    "mixture": "Unknown features are filled in with values that go with the known ones. For that, "
    "the rows are taken to fall into clusters, each with its own pattern of dependence.",
    "gaussian": "Unknown features are filled in with values that go with the known ones. They are "
    "taken to follow a bell curve together, so only straight-line dependence counts.",
    "copula": "Unknown features are filled in with values that go with the known ones. Each keeps "
    "its own distribution, and only dependence that steadily rises or falls counts.",
    "empirical": "Unknown features are taken from the background rows nearest to the known ones.",
    "ctree": "Unknown features are taken from background rows that a decision tree finds alike in "
    "the known ones.",
    "categorical": "Unknown features follow the background's frequencies, given the known ones.",
    "vine": "Unknown features are filled in with values that go with the known ones, by a "
    "statistical model that links the features pair by pair.",
    "vaeac": "Unknown features are filled in by a neural network that learnt from the background.",
    "regression": "The mean prediction, given the known features, comes from a second model that "
    "was fitted for the purpose.",
    "tree_path": "Where one of the model's trees asks about an unknown feature, both answers "
    "count, in the shares that the training rows took. So the credit depends on how the trees are "
    "laid out, and not only on what they predict.",
    "size": "How unknown features are filled in depends on how many are known.",
    "causal": "Known features are set by intervention, in the causal order that was given, so "
    "they change their effects and not their causes.",
}
_ORDERS = {
    "owen": "The features of a group become known together.",
    "asymmetric": "Causes become known before their effects, in the order that was given, so "
    "credit moves towards the causes.",
}
_VIEWS = {
    "direct": "Direct credit is what a feature adds as the model reads it, whatever caused it.",
    "total": "Total credit is all that a feature does, directly and by way of others. A route "
    "counts for every feature on it, so these do not add up to the prediction.",
    "sources": "Source credit traces everything back to where it starts. A feature that has causes "
    "keeps only the part that they do not explain, which is called its noise.",
    "cut": "The credit shown is that on the arrows which cross a chosen cut of the graph.",
    "through": "One feature's total credit is split into what reaches the model directly, and what "
    "reaches it by way of each other feature.",
    "share": "The credit shown is the part of each arrow's that has passed through one feature.",
}
_NOTES = {
    "features": "",
    "pairs": "A feature by itself has what it adds alone. A pair has what the two add together "
    "beyond that, which is their interaction.",
    **_VIEWS,
}
_SCALES = {
    "prediction": "Credit is in the units of the model's own prediction.",
    "probability": "Credit is in units of probability: 0.01 is one percentage point.",
    "raw": "Credit is in units of the model's raw output: its score before that is turned into a "
    "probability, a rate or a risk. For most classifiers it is the log-odds, where +0.7 doubles "
    "the odds. For a Cox survival model it is the log of the hazard ratio, where +0.7 doubles the "
    "rate at which the event strikes.",
    "loss": "A loss measures how wrong a prediction is. Credit is in its units, so a negative "
    "credit makes the prediction better.",
}
_SHAPLEY_VALUES = (
    "Each feature gets a share of the difference between the base and each prediction, which is "
    "called its credit. Imagine learning the features one at a time: a feature's credit is how "
    "much it changes the expected result when it becomes known, on average over the orders of "
    "learning them. These shares are known as Shapley values."
)
_SHAPLEY_FLOW = (
    "The analyst gave a graph, whose arrows say which features cause which. A mechanism describes "
    "how each feature follows from its causes. The difference between the base and each prediction "
    "is traced along the arrows, and an arrow's credit is the part that travels along it. The "
    "method is Shapley Flow (Wang, Wiens and Lundberg, 2021)."
)
_SAMPLED = (
    "Working through every case would take too long, so the credit is estimated from a random "
    "sample of cases. That gives it a sampling error."
)
_FITTED = (
    "The mechanisms were learnt from a limited amount of data, which gives the credit an error of "
    "its own: other data would move it."
)
_PAIRS = "The credit is a mean over pairs of people, one from each group."
_PEOPLE = "It includes the error from having these people in each group, and not others like them."
_THESE_ROWS = "A mean is that of these rows: no interval covers how other rows would differ."
_MIXED_PEOPLE = (
    "Each feature changes from one person's value to the other's by itself, so what it causes in "
    "other features is credited to those."
)
_LABELS = (
    "A change in how the true outcomes follow from the features is credited to “y given features”. "
    "That link is learnt from both groups."
)


def statement(result: Result, names: Sequence[str]) -> dict[str, list[str]]:
    """Sentences by heading. `names` are the outputs'."""
    return {
        "Method": _method(result),
        "Base": _baseline(result, names),
        "Units": _scale(result, names),
        "Precision": _precision(result),
        "Assumptions": _assumptions(result),
    }


def glossary(result: Result) -> str:
    """The two terms that every view rests on."""
    wrong = "A loss measures how wrong a prediction is. " * (result.scale == "loss")
    if result.coverage.people:
        labels = f" {_LABELS}" * bool(wrong)
        return f"{wrong}A feature's credit is the part of the gap that is due to it.{labels}"
    return (
        f"{wrong}Each row is compared with the base, which is {_base_meaning(result)}. A feature's "
        f"credit is how far it moves the {result.outcome} from there."
    )


def view_note(result: Result, view: str) -> str:
    return _reworded(result, _NOTES["pairs" if result.info.get("terms") == "pairs" else view])


def interval_note(result: Result) -> str:
    """To stand under a table of credit."""
    coverage = result.coverage
    notes = ["The credits are exact."] * coverage.exact + coverage.notes(coverage.has_intervals)
    notes += [words.WIDE_SIDE] * coverage.has_intervals + _these_rows(result)
    if "graphs" in result.info:
        notes.append("“Across the graphs” is how far the credit differs among the possible graphs.")
    return " ".join(notes).replace(" and orderings", "")


def settings(result: Result) -> dict[str, Any]:
    """What it takes to repeat the result."""
    info = result.info
    named = {key: info[key] for key in ("model", "seed", "tol", "budget") if key in info}
    return named | dict(info.get("versions", {}))


def record(result: Result) -> dict[str, Any]:
    """The settings, with the technical names of what the statement puts in words."""
    approach = {"approach": result.info["approach"]} if "approach" in result.info else {}
    return {"method": result.coverage.qualified(result.method)} | approach | settings(result)


def rests_on_a_graph(result: Result) -> bool:
    return isinstance(result, FlowExplanation) or "view" in result.info


def _reworded(result: Result, sentence: str) -> str:
    """A sentence on one row's prediction, as it holds for a loss or for a gap."""
    if result.coverage.people:
        sentence = re.sub(r"the base and (each|the) prediction", "the two groups' means", sentence)
        return sentence.replace("to the prediction", "to the gap")
    return sentence.replace("prediction", result.outcome)


def _about(setting: object, sentences: dict[str, str]) -> list[str]:
    """The sentence for each name that a setting's description mentions."""
    mentioned = re.findall("[a-z]+(?:_path)?", str(setting).lower())
    return [sentence for name, sentence in sentences.items() if name in mentioned]


def _method(result: Result) -> list[str]:
    info = result.info
    if rests_on_a_graph(result):
        sentences = [_SHAPLEY_FLOW, *_about(info.get("view"), _VIEWS)]
    else:
        sentences = [_SHAPLEY_VALUES, *_about(info.get("order"), _ORDERS)]
    if info.get("terms") == "pairs":
        sentences.append(_NOTES["pairs"])
    return [_reworded(result, text) for text in sentences] + [_PAIRS] * result.coverage.people


def _base_meaning(result: Result) -> str:
    n_rows = result.info.get("background_rows")
    if n_rows == 0:
        meaning = "the trees' mean output over their training rows, as the model records it"
    elif n_rows == 1:
        meaning = "the prediction for a single background row"
    else:
        meaning = "the mean prediction over "
        meaning += "the background" if n_rows is None else f"all {n_rows:,} background rows"
    if result.scale == "loss":
        meaning = f"the loss, for the row's own true outcome, of {meaning}"
    if result.info.get("pooled"):
        meaning += ", for the model and background that the row was explained with"
    return meaning


def _baseline(result: Result, names: Sequence[str]) -> list[str]:
    if result.coverage.people:
        second = result.compared[1] if result.compared else "each gap's second group"
        return [f"The base is the mean {result.outcome} of {second}. All credit is relative to it."]
    closing = (
        "The background is the data that the analyst chose to compare with. All credit is relative "
        "to it, and another background gives other credit."
    )
    if result.info.get("background_rows") == 0:
        closing = "All credit is relative to it. No other data were used for comparison."
    meaning = _base_meaning(result)
    if result.row_base is not None:
        meaning += ". So it differs between rows, and this is its mean"
    bases = [base_and_mean(result, output)[0] for output in range(len(names))]
    if len(bases) > 1:
        bases = [f"{base} for {name}" for base, name in zip(bases, names, strict=True)]
    return [f"The base is {meaning}: {', '.join(bases)}.", closing]


def _scale(result: Result, names: Sequence[str]) -> list[str]:
    if len(result.base) > 1:
        plural = "classes" if output_kind(result) == "class" else "outputs"
        subject = f"Each of these {len(result.base):,} {plural} is explained by itself."
    else:
        subject = f"What is explained is the model's {scale_phrase(result, 0, names[0])}."
    if len(result.base) > 1 and result.info.get("survival"):
        subject += " Each is the probability of surviving past the time that names it."
    if offset := result.info.get("offset"):
        subject += f" The model's score includes the offset {offset}."
    return [subject, _SCALES[result.scale], f"In a small number, 3e{words.MINUS}5 means 0.00003."]


def _precision(result: Result) -> list[str]:
    coverage = result.coverage
    sentences = [_SAMPLED if coverage.sampling else "The credit has no sampling error."]
    if coverage.people:
        sentences.append(_PEOPLE)
    if coverage.fit or coverage.fit_left_out:
        sentences.append(_FITTED)
    if coverage.fit_left_out:
        sentences.append("That error was not measured, and no interval here covers it.")
    if coverage.has_intervals:
        covered = "both errors" if coverage.sampling else "that error"
        sentences += [
            "Every ± and every whisker is a 95% interval: about 19 in 20 of them hold the credit "
            "that would be found without error.",
            f"The 95% intervals cover {covered if coverage.fit else 'the sampling error'}.",
            "For a mean over rows or a sum of “others”, the interval allows for errors that all "
            "point the same way, so it errs on the wide side.",
        ]
    return sentences + _these_rows(result)


def _these_rows(result: Result) -> list[str]:
    coverage = result.coverage
    return [_THESE_ROWS] * (coverage.has_intervals and result.n_rows > 1 and not coverage.people)


def _open_graph(result: Result) -> list[str]:
    if not (graphs := result.info.get("graphs")):
        return []
    return [f"The graph leaves links open, and the credit is the mean of {graphs_used(graphs)}."]


def _assumptions(result: Result) -> list[str]:
    sentences = [
        "Credit describes what the model does. It does not show that the model is right, or what "
        "would happen to a real person who changed."
    ]
    if result.coverage.people and result.scale == "loss":
        sentences.append(_LABELS)
    if rests_on_a_graph(result):
        return [
            *sentences,
            *_open_graph(result),
            *[THINNED] * result.coverage.thinned,
            "The graph is taken as given. A missing, extra or reversed arrow, or a common cause "
            "that is not in it, moves credit.",
            "Each feature is taken to follow its mechanism, plus noise of its own. Where a "
            "mechanism fits badly, credit that belongs to the feature's causes goes to its noise.",
            "No interval covers doubt about the graph, or about the form of a mechanism.",
        ]
    if result.coverage.people:
        return [*sentences, _MIXED_PEOPLE]
    about = _about(result.info.get("approach"), _APPROACHES)
    if about not in ([_APPROACHES["marginal"]], [_APPROACHES["tree_path"]]):
        about.append(
            "A feature that the model ignores can get credit for what it tells about others."
        )
    return [*sentences, *about, "No interval covers doubt about how unknown features are handled."]
