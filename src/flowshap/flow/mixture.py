"""Exact flow for the leaves that allow it, and sampled orderings for the rest."""

from dataclasses import replace

from flowshap.core.types import FloatArray
from flowshap.flow.ledger import FlowEstimate
from flowshap.flow.pairs import PairMean
from flowshap.flow.sampled import WholeOrderings
from flowshap.flow.setting import Setting
from flowshap.flow.trees.work import Part, TreeWork


class Mixture:
    def __init__(self, setting: Setting, exact: list[Part]) -> None:
        from flowshap.trees.evaluator import Evaluator

        leaves, predictor = exact[0].leaves, setting.problem.predictor
        assert predictor.trees is not None
        value = leaves.ensemble.value.copy()
        for part in exact:
            value[leaves.nodes[part.chosen]] = 0
        rest = replace(
            predictor.trees, evaluator=Evaluator.of(replace(leaves.ensemble, value=value))
        )
        problem = replace(setting.problem, predictor=replace(predictor, trees=rest))
        self._sampled = WholeOrderings(replace(setting, problem=problem))
        self._exact = PairMean(setting, TreeWork(setting, exact, list(setting.network.paths())))
        self.chunk_rows = min(self._sampled.chunk_rows, self._exact.chunk_rows)
        n_exact = sum(int(part.chosen.sum()) for part in exact)
        self.method = (
            f"mixed (exact for {n_exact:,} of {len(leaves.nodes):,} leaves, "
            "sampled orderings for the rest; trees)"
        )

    def solve(self, records: FloatArray) -> FlowEstimate:
        return self._sampled.solve(records, self._exact.estimate(records).values)
