"""An explainer of a loss, for rows that carry their own labels."""

from dataclasses import dataclass

from flowshap.errors import FlowshapError
from flowshap.results.explanation import Explanation
from flowshap.types import FloatArray, Frame, Name
from flowshap.values.explainer import Explainer


@dataclass(frozen=True)
class WithTarget:
    explainer: Explainer
    target: Name

    def __call__(self, rows: Frame) -> Explanation:
        return self.explainer(rows, self._labels(rows))

    def predictions_for(self, rows: Frame) -> FloatArray:
        return self.explainer.losses_for(rows, self._labels(rows))

    def _labels(self, rows: Frame) -> Frame:
        """A chunk's own positions would mislead, so a gap is named by its row's label."""
        labels = rows[self.target]
        if labels.isna().any():
            raise FlowshapError(f"--target is missing in row {labels.isna().idxmax()}.")
        return labels


def require_target(loss: object, target: str | None) -> None:
    if loss is not None and target is None:
        raise FlowshapError("A loss needs each row's label. Name their column with --target.")
    if loss is None and target is not None:
        raise FlowshapError("--target is for explaining a loss. Name one, as in --loss log.")
