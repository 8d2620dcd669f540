"""Running a scorecard from its curves, and from the model itself where they are silent."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowshap.models.adapter import Model
from flowshap.models.links import identity
from flowshap.models.scorecards.curve import Curve
from flowshap.types import FloatArray


@dataclass(frozen=True, eq=False)
class Margin:
    """An additive margin, without its offset. A term is measured from one real row."""

    model: Model
    origin: FloatArray

    @cached_property
    def intercept(self) -> FloatArray:
        return np.asarray(self.model.predict(self.origin[None])[0])

    def terms(self, cells: Mapping[int, FloatArray]) -> list[FloatArray]:
        """What each of these columns' cells adds, by the model's own word."""
        counts = [len(own) for own in cells.values()]
        columns, flat = np.repeat(list(cells), counts), np.concatenate(list(cells.values()))
        terms = np.empty((len(flat), self.model.n_outputs))
        for start in range(0, len(flat), self.model.batch_rows):
            batch = slice(start, start + self.model.batch_rows)
            rows = np.tile(self.origin, (len(flat[batch]), 1))
            rows[np.arange(len(rows)), columns[batch]] = flat[batch]
            terms[batch] = self.model.predict(rows) - self.intercept
        return np.split(terms, np.cumsum(counts)[:-1])

    def term(self, column: int, cells: FloatArray) -> FloatArray:
        return self.terms({column: cells})[0]


@dataclass(frozen=True, eq=False)
class Scorecard:
    model: Model
    margin: Margin
    curves: dict[int, Curve]
    standalone: bool
    """Whether the curves cover all but rare cells, so that the model is seldom called."""

    @property
    def additive(self) -> bool:
        """Whether the explained output is the margin itself."""
        return self.model.output.link is identity

    @property
    def row_nanoseconds(self) -> float:
        """The cost of one row if it is `standalone`, from its shape and never from a clock."""
        return 8.0 * (len(self.curves) + self.model.n_outputs)

    def predict(self, rows: FloatArray) -> FloatArray:
        sums = np.tile(self.margin.intercept, (len(rows), 1))
        for column, curve in self.curves.items():
            curve.add(rows[:, column], sums)
        if len(unknown := np.flatnonzero(np.isnan(sums[:, 0]))):
            sums[unknown] = self._beyond_curves(rows[unknown])
        if self.model.offset:
            sums += self.model.offset.total(self.model.schema, rows)[:, None]
        assert self.model.output.link is not None
        with np.errstate(over="ignore"):
            outputs = self.model.output.link(sums)
        chances = self.model.output.scale == "probability"
        valid = np.abs(outputs - 0.5) <= 0.5 if chances else np.isfinite(outputs)
        return outputs if valid.all() else self.model.predict(rows)  # which says what is wrong

    def terms(self, rows: FloatArray) -> FloatArray:
        """What each cell adds to the margin, with the offset: columns x rows x outputs."""
        terms = self._completed(rows, *self._looked_up(rows))
        offset = self.model.offset
        for column, added in offset.parts(self.model.schema, rows) if offset else ():
            terms[column] += added[:, None]
        return terms

    def _beyond_curves(self, rows: FloatArray) -> FloatArray:
        """Ask the model about the new cells or the whole rows, whichever are fewer."""
        terms, new = self._looked_up(rows)
        if sum(map(len, new.values())) >= len(rows):
            return self.margin.model.predict(rows)
        return np.asarray(self.margin.intercept + self._completed(rows, terms, new).sum(axis=0))

    def _looked_up(self, rows: FloatArray) -> tuple[FloatArray, dict[int, FloatArray]]:
        """The terms, and each column's distinct cells that its curve does not hold."""
        terms, new = np.zeros((rows.shape[1], len(rows), self.model.n_outputs)), {}
        for column, curve in self.curves.items():
            curve.add(rows[:, column], terms[column])
            if (unknown := np.isnan(terms[column, :, 0])).any():
                new[column] = np.unique(rows[unknown, column])
        return terms, new

    def _completed(
        self, rows: FloatArray, terms: FloatArray, new: dict[int, FloatArray]
    ) -> FloatArray:
        try:
            answers = self.margin.terms(new) if new else []
        except Exception:
            self.margin.model.predict(rows)  # so that the error speaks of a row that was asked for
            raise
        for (column, cells), answer in zip(new.items(), answers, strict=True):
            unknown = np.isnan(terms[column, :, 0])
            terms[column, unknown] = answer[cells.searchsorted(rows[unknown, column])]
        return terms
