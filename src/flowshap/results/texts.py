"""Credit on the words or sentences of texts. Texts differ in length, so each is a result."""

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from flowshap.data.units import objects
from flowshap.errors import FlowshapError
from flowshap.results.cells import Cells
from flowshap.results.explanation import Explanation
from flowshap.types import AnyArray, FloatArray, Frame, IntArray

_TEXTS_IN_REPR, _WORDS_IN_REPR, _TEXTS_IN_NOTEBOOK = 10, 3, 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TextExplanation(Explanation):
    """One text, with a feature for each player. A word that comes again is named "the (2)"."""

    text: str
    spans: tuple[tuple[int, int], ...]
    """Where each player starts and stops in `text`."""

    @property
    def words(self) -> list[str]:
        """The players as they are written."""
        return [self.text[start:stop] for start, stop in self.spans]

    @property
    def data(self) -> Any:
        return self._shown(objects(self.words)[None, :, None])

    def __getitem__(self, key: Any) -> Any:
        """A choice among the words is a plain `Explanation`."""
        chosen = super().__getitem__(key)
        if chosen.cells.names == self.cells.names and not chosen.single_feature:
            return chosen
        return chosen._plain()

    def _term_columns(self, row: IntArray, term: IntArray) -> dict[str, Any]:
        return {"position": term, "word": objects(self.words)[term]}

    def _repr_html_(self) -> str:
        from flowshap.plots.text import coloured_texts

        return coloured_texts([self])


@dataclass(frozen=True, eq=False, repr=False)
class TextExplanations:
    """What `explain_text` returns. `result[i]` is the `Explanation` of text i."""

    parts: tuple[TextExplanation, ...]
    """Each keeps its axis of rows."""

    @classmethod
    def joined(cls, results: Iterable["TextExplanation | TextExplanations"]) -> Self:
        parts = [
            part
            for result in results
            for part in (
                result.parts if isinstance(result, TextExplanations) else [result.rows([0])]
            )
        ]
        traits = [
            {"scale": part.scale, "classes": part.output_labels}
            | {f"`{key}`": part.info.get(key) for key in ("players", "mask", "fill")}
            for part in parts
        ]
        for own in traits:
            if differing := [trait for trait in own if own[trait] != traits[0][trait]]:
                raise FlowshapError(
                    f"These results differ in their {differing[0]}, so they cannot be joined. "
                    "Explain every chunk of texts with the same settings."
                )
        return cls(tuple(parts))

    def __len__(self) -> int:
        return len(self.parts)

    def __iter__(self) -> Iterator[TextExplanation]:
        return (part.rows(0) for part in self.parts)

    def __getitem__(self, key: Any) -> Any:
        """Texts by position: an integer, a slice, a list or a mask."""
        if isinstance(key, str | tuple):
            raise FlowshapError(
                "Texts are chosen by position. For a word use result[0]['word'], and for a class "
                "result.for_class(label)."
            )
        chosen = np.arange(len(self))[key]
        if chosen.ndim == 0:
            return self.parts[chosen].rows(0)
        return type(self)(tuple(self.parts[position] for position in chosen))

    @property
    def values(self) -> list[FloatArray]:
        return [text.values for text in self]

    @property
    def error_std(self) -> list[FloatArray]:
        return [text.error_std for text in self]

    def interval(self) -> tuple[list[FloatArray], list[FloatArray]]:
        ends = [text.interval() for text in self]
        return [low for low, _ in ends], [high for _, high in ends]

    @property
    def base_values(self) -> FloatArray:
        """For each text, the prediction with all its players absent."""
        return self._by_text("base_values")

    @property
    def predictions(self) -> FloatArray:
        return self._by_text("predictions")

    @property
    def converged(self) -> AnyArray:
        return self._by_text("converged")

    @property
    def model_rows(self) -> AnyArray:
        return self._by_text("model_rows")

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        return self.parts[0].classes if self.parts else None

    @property
    def scale(self) -> str | None:
        return self.parts[0].scale if self.parts else None

    def for_class(self, label: Hashable) -> Self:
        return type(self)(tuple(part.for_class(label) for part in self.parts))

    def to_frame(self) -> Frame:
        """A pandas table with a line per text and word, holding its credit, error and interval."""
        frames = [part.to_frame() for part in self._some()]
        return pd.concat([own for own in frames if len(own)] or frames[:1], ignore_index=True)

    def by_word(self) -> Frame:
        """A pandas table of each word, in any case: the number of `texts` that hold it, and its
        mean `credit` where it occurs. The words with the most credit in all come first."""
        lines = self.to_frame()
        texts = np.arange(len(self)).repeat([part.credit.size for part in self.parts])
        lines = lines.assign(word=[word.lower() for word in lines.word], text=texts)
        table = lines.groupby([key for key in ("word", "class") if key in lines], sort=False).agg(
            texts=("text", "nunique"),
            credit=("credit", "mean"),
            low=("low", "mean"),
            high=("high", "mean"),
            total=("credit", "sum"),
        )
        table = table.sort_values("total", key=abs, ascending=False, kind="stable")
        return table.drop(columns="total").reset_index()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, with the texts in it, that `flowshap.load` reads."""
        from flowshap.files.saved import save_parts

        save_parts(self._some(), path)

    def _some(self) -> tuple[TextExplanation, ...]:
        if not self.parts:
            raise FlowshapError("This result holds no texts.")
        return self.parts

    def _by_text(self, name: str) -> AnyArray:
        return np.array([getattr(part, name)[0] for part in self.parts])

    def __repr__(self) -> str:
        lines = [f"TextExplanations of {len(self):,} text{'' if len(self) == 1 else 's'}"]
        if self.parts:
            classes = f" of {', '.join(map(repr, self.classes))}" if self.classes else ""
            lines.append(f"  scale   {self.scale}{classes}")
        lines += map(_one_line, self.parts[:_TEXTS_IN_REPR])
        if len(self) > _TEXTS_IN_REPR:
            lines.append(f"  and {len(self) - _TEXTS_IN_REPR:,} more")
        if unfinished := sum(not part.row_converged[0] for part in self.parts):
            lines.append(f"  {unfinished:,} did not converge")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from flowshap.plots.text import coloured_texts

        more = len(self) - _TEXTS_IN_NOTEBOOK
        rest = f"<p>and {more:,} more</p>" if more > 0 else ""
        return coloured_texts(self.parts[:_TEXTS_IN_NOTEBOOK]) + rest


def cells_of(text: str, spans: Sequence[tuple[int, int]]) -> Cells:
    """A distinct name for each player."""
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for start, stop in spans:
        name = word = text[start:stop]
        while name in names:
            seen[word] += 1
            name = f"{word} ({seen[word] + 1})"
        names[name] = None
    return Cells(tuple(names), np.full((1, len(names)), np.nan), (None,) * len(names), tuple(names))


def _one_line(part: TextExplanation) -> str:
    """The likeliest class, and its strongest words."""
    output = int(part.output[0].argmax())
    credit, half, words = part.credit[0, :, output], part.half_width[0, :, output], part.words
    strongest = [
        f"{words[i][:40]!r} {credit[i]:+.3g}" + f" ± {half[i]:.2g}" * bool(half[i])
        for i in np.argsort(-np.abs(credit), kind="stable")[:_WORDS_IN_REPR]
    ]
    label = f" {part.output_labels[output]!r}" if len(part.base) > 1 else ""
    change = f"{part.base[output]:.3g} -> {part.output[0, output]:.3g}"
    return f"  [{part.index[0]}]{label} {change}  {', '.join(strongest)}".rstrip()
