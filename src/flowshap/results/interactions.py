"""Credit on features, with each one's split into a main effect and its pairwise interactions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from flowshap.data.units import objects
from flowshap.errors import FlowshapError
from flowshap.results import intervals
from flowshap.results.base import no_error
from flowshap.results.explanation import Explanation
from flowshap.types import FloatArray, Frame

_PAIRS_IN_REPR = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InteractionExplanation(Explanation):
    """What `interactions=True` gives. Choosing features chooses both axes of the interactions."""

    pair_credit: FloatArray
    """Rows x features x features x outputs."""
    pair_error: FloatArray = field(default_factory=no_error)

    _BY_ROW_AND_OUTPUT = (*Explanation._BY_ROW_AND_OUTPUT, "pair_credit", "pair_error")
    FIT_ERRORS = {**Explanation.FIT_ERRORS, "pair_error": "pair_credit"}  # noqa: RUF012

    @property
    def interactions(self) -> FloatArray:
        """Rows x features x features, as shap's: each pair's interaction is halved between its two
        places, and the diagonal holds the main effects. So each line sums to `values`."""
        return self._shown_pairs(self.pair_credit)

    @property
    def interaction_std(self) -> FloatArray:
        """The standard error from sampling, shaped as `interactions`."""
        return self._shown_pairs(self.pair_error)

    @property
    def row_size(self) -> int:
        return super().row_size * len(self.cells.names)

    def interaction_interval(self) -> tuple[FloatArray, FloatArray]:
        """The low and high ends of the 95% interval, each shaped as `interactions`."""
        return intervals.interval(self.interactions, self.interaction_std)

    def pairs(self) -> Explanation:
        """A plain result whose terms are each feature's main effect, under its own name, and each
        pair's whole interaction, as "age x sex". They add up to the prediction, and any plot or
        table takes them."""
        names, (first, second) = self.cells.names, self._pair_places()
        labels = dict.fromkeys(names)
        for one, other in zip(first[len(names) :], second[len(names) :], strict=True):
            label = f"{names[one]} \N{MULTIPLICATION SIGN} {names[other]}"
            while label in labels:  # a feature may have been given just such a name
                label += "'"
            labels[label] = None
        whole = np.where(first == second, 1, 2)[:, None]
        return replace(
            self._plain(),
            credit=whole * self.pair_credit[:, first, second],
            error=whole * self.pair_error[:, first, second],
            cells=self.cells.select(list(labels)),
            info={**self.info, "terms": "pairs"},
        )

    def to_frame(self, wide: bool = False, *, interactions: bool = False) -> Frame:
        """With `interactions`, the table of `pairs()`. Its long form names the two features of each
        line in `feature` and `other`, which are the same for a main effect."""
        if not interactions:
            return super().to_frame(wide)
        table = self.pairs().to_frame(wide)
        if not wide:
            term = np.indices((self.n_rows, len(self._pair_places()[0]), len(self.base)))[1].ravel()
            first, second = (objects(self.cells.names)[own[term]] for own in self._pair_places())
            table = table.assign(feature=first, value=second).rename(columns={"value": "other"})
        return table.infer_objects()

    def to_shap(self, *, interactions: bool = False) -> Any:
        """With `interactions`, its values are the interactions, as from shap's `TreeExplainer`."""
        import shap

        plain = super().to_shap()
        if not interactions:
            return plain
        if self.single_feature:
            raise FlowshapError("One feature has no interactions. Choose a list of features.")
        kept = ("base_values", "data", "display_data", "feature_names")
        return shap.Explanation(self.interactions, **{name: getattr(plain, name) for name in kept})

    def _pair_places(self) -> Any:
        """The main effects come first."""
        own = np.arange(len(self.cells.names))
        return np.hstack([[own, own], np.triu_indices(len(own), 1)])

    def _shown_pairs(self, array: FloatArray) -> FloatArray:
        return self._shown(array[:, 0] if self.single_feature else array)

    def _terms(self, chosen: Sequence[int]) -> dict[str, Any]:
        lines, columns = np.ix_(chosen, chosen)
        pairs = self._taken(("pair_credit", "pair_error"), lambda array: array[:, lines, columns])
        return super()._terms(chosen) | pairs

    def __repr__(self) -> str:
        names, lines = self.cells.names, [super().__repr__()]
        first, second = np.triu_indices(len(names), 1)
        if not (self.n_rows and len(first)):
            return lines[0]
        signed = self.pair_credit[:, 0, 0].size == 1
        amounts = self.pair_credit if signed else np.abs(self.pair_credit)
        amounts = 2 * amounts.mean(axis=(0, 3))[first, second]
        errors = 2 * self.pair_error.mean(axis=(0, 3))[first, second]
        lines.append(f"  strongest interactions{'' if signed else ', by mean absolute credit'}:")
        for pair in np.argsort(-np.abs(amounts), kind="stable")[:_PAIRS_IN_REPR]:
            half = f" ± {intervals.half_width(errors[pair]):.2g}" if errors[pair] else ""
            label = f"{names[first[pair]]} \N{MULTIPLICATION SIGN} {names[second[pair]]}"
            lines.append(f"    {label}  {amounts[pair]:{'+' * signed}.4g}{half}")
        return "\n".join(lines)
