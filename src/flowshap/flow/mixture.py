"""Exact flow for the leaves that allow it, and sampled orderings for the rest."""

from dataclasses import replace

from flowshap.flow.context import FlowContext
from flowshap.flow.incidence import FlowEstimate
from flowshap.flow.pairs import PairMean
from flowshap.flow.sampled import WholeOrderings
from flowshap.flow.trees.work import Part, TreeWork
from flowshap.types import FloatArray


class Mixture:
    def __init__(self, context: FlowContext, exact: list[Part]) -> None:
        from flowshap.models.trees.evaluator import Evaluator

        leaves, predictor = exact[0].leaves, context.problem.predictor
        assert predictor.trees is not None
        value = leaves.ensemble.value.copy()
        for part in exact:
            value[leaves.nodes[part.chosen]] = 0
        rest = replace(
            predictor.trees, evaluator=Evaluator.of(replace(leaves.ensemble, value=value))
        )
        problem = replace(context.problem, predictor=replace(predictor, trees=rest))
        self._sampled = WholeOrderings(replace(context, problem=problem))
        self._exact = PairMean(context, TreeWork(context, exact, list(context.network.paths())))
        self.chunk_rows = min(self._sampled.chunk_rows, self._exact.chunk_rows)
        n_exact = sum(int(part.chosen.sum()) for part in exact)
        self.method = (
            f"mixed (exact for {n_exact:,} of {len(leaves.nodes):,} leaves, "
            "sampled orderings for the rest; trees)"
        )

    def solve(self, records: FloatArray) -> FlowEstimate:
        return self._sampled.solve(records, self._exact.estimate(records).values)
