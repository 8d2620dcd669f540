"""Credit on the segments of rows that are arrays, such as sequences and images."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.results.base import axis_keys, no_error, positions_of
from flowshap.results.explanation import Explanation
from flowshap.types import AnyArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ArrayExplanation(Explanation):
    """`values`, their errors and `data` are shaped as the explained arrays. A segment's credit is
    spread evenly over its cells, so that `values` still adds up. Tables and the plots of features
    show whole segments, as `by_segment()` does."""

    segments: IntArray
    """Shaped as one row: the position of each cell's segment in `feature_names`."""
    inputs: AnyArray

    _BY_ROW: ClassVar[tuple[str, ...]] = (*Explanation._BY_ROW, "inputs")

    @property
    def values(self) -> FloatArray:
        return self._spread(self.credit)

    @property
    def error_std(self) -> FloatArray:
        return self._spread(self.error)

    @property
    def fit_std(self) -> FloatArray:
        return self._spread(self.fit_error)

    @property
    def data(self) -> Any:
        return self._shown(self.inputs[..., None])

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `values`, which for large images and many classes is dear to make."""
        return self._shown(no_error((*self.inputs.shape, len(self.base)))).shape

    def by_segment(self) -> Explanation:
        """The same result with one value for each segment."""
        return self._plain()

    def __getitem__(self, key: Any) -> Any:
        """Rows come first and the class last. A segment is chosen by its name."""
        n_before, n_after = int(not self.single_row), int(len(self.base) > 1)
        keys = axis_keys(key, n_before + self.segments.ndim + n_after)
        cells = keys[n_before : len(keys) - n_after]
        if np.asarray(cells[0]).dtype.kind == "U":
            return self.by_segment()[key]
        if not all(isinstance(own, slice) and own == slice(None) for own in cells):
            raise FlowshapError(
                "Credit belongs to whole segments, so a result cannot be cut along a row's axes. "
                "Index `result.values`, or `result.by_segment()`."
            )
        result = self.rows(keys[0]) if n_before else self
        if n_after:
            result = result._outputs(positions_of(keys[-1], self.output_labels, "a class")[0])
        return result

    def to_shap(self) -> Any:
        """The `shap.Explanation` for `shap.plots.image`."""
        import shap

        names = [str(label) for label in self.output_labels] if len(self.base) > 1 else None
        return shap.Explanation(self.values, self.base_values, self.data, output_names=names)

    def _spread(self, amounts: FloatArray) -> FloatArray:
        sizes = np.bincount(self.segments.ravel())
        return self._shown((amounts / sizes[:, None])[:, self.segments])
