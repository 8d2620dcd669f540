"""A term of the offset adds the same in every ordering, so solvers for trees credit it apart."""

from flowshap.data.background import Background
from flowshap.models.adapter import Model
from flowshap.types import FloatArray, IntArray


class OffsetCredit:
    def __init__(
        self, model: Model, player_of_column: IntArray, background: Background | None
    ) -> None:
        """Each term is measured from its mean over the background or, without one, from 0."""
        self._model, self._player_of_column = model, player_of_column
        self._means = [0.0] * len(model.offset.terms if model.offset else ())
        if background is not None:
            self._means = [float(background.weights @ x) for _, x in self._parts(background.rows)]

    def add(self, credit: FloatArray, rows: FloatArray) -> None:
        """`credit` is rows x terms x outputs."""
        for (column, added), mean in zip(self._parts(rows), self._means, strict=True):
            credit[:, self._player_of_column[column]] += (added - mean)[:, None]

    def _parts(self, rows: FloatArray) -> list[tuple[int, FloatArray]]:
        offset = self._model.offset
        return offset.parts(self._model.schema, rows) if offset else []
