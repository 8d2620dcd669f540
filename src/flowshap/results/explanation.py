"""Credit on features."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from flowshap.data.units import objects
from flowshap.results.base import Result, axis_keys, positions_of
from flowshap.results.reasons import Direction, reasons_table
from flowshap.results.renaming import NewNames
from flowshap.types import AnyArray, FloatArray, Frame, IntArray, Name


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Result):
    """Credit per row and feature (and class). It has shap's fields and slices as shap's does:
    `e[0]`, `e[:, "age"]`, `e[..., "setosa"]`."""

    single_feature: bool = False

    @property
    def feature_names(self) -> list[Name]:
        return list(self.cells.names)

    @property
    def term_labels(self) -> list[Name]:
        return self.feature_names

    @property
    def data(self) -> Any:
        """The explained rows' values. A group has none."""
        return self._shown(self.cells.decoded()[..., None])

    @property
    def interactions(self) -> FloatArray:
        raise AttributeError("This result has no interactions. Explain with `interactions=True`.")

    def __getitem__(self, key: Any) -> Self:
        shown = [not self.single_row, not self.single_feature, len(self.base) > 1]
        keys = iter(axis_keys(key, sum(shown)))
        result = self.rows(next(keys)) if shown[0] else self
        if shown[1]:
            chosen, single = positions_of(next(keys), self.cells.names, "a feature")
            result = replace(
                result,
                **result._terms(chosen),
                cells=result.cells.select([self.cells.names[i] for i in chosen]),
                single_feature=single,
            )
        if shown[2]:
            result = result._outputs(positions_of(next(keys), self.output_labels, "a class")[0])
        return result

    def reasons(self, k: int = 4, *, adverse: Direction, labels: NewNames | None = None) -> Frame:
        """The table that `flowshap.reasons` gives, from marginal values of one output. `adverse`
        says whether "higher" or "lower" outputs are worse."""
        return reasons_table(self, adverse, k, labels)

    def to_shap(self) -> Any:
        """The `shap.Explanation` for shap's plots. Labels and dates go in its `display_data`.
        Its `error_std` holds both errors together, and its bounds are the ends of `interval()`."""
        import shap

        names = [str(name) for name in self.cells.names]
        low, high = self.interval() if self.coverage.has_intervals else (None, None)
        return shap.Explanation(
            values=self.values,
            base_values=self.base_values,
            data=self._shown(self.cells.codes[..., None]),
            display_data=None if self.cells.all_floats else self.data,
            feature_names=names[0] if self.single_feature else names,
            output_names=[str(c) for c in self.output_labels] if len(self.base) > 1 else None,
            error_std=np.hypot(self.error_std, self.fit_std),
            lower_bounds=low,
            upper_bounds=high,
        )

    def _plain(self) -> "Explanation":
        """Without what a subclass adds."""
        return Explanation(**{item.name: getattr(self, item.name) for item in fields(Explanation)})

    def _shown(self, array: AnyArray) -> AnyArray:
        if self.single_feature and np.ndim(array) == 3:
            array = array[:, 0]
        return super()._shown(array)

    def _term_columns(self, row: IntArray, term: IntArray) -> dict[str, Any]:
        return {
            "feature": objects(self.cells.names)[term],
            "value": self.cells.decoded()[row, term],
        }
