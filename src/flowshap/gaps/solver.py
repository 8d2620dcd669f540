"""A gap on one complete graph, or its mean over those that an open graph allows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flowshap.data.schema import Schema
from flowshap.errors import warn
from flowshap.flow.incidence import FlowEstimate
from flowshap.flow.open.solver import FlowMean
from flowshap.flow.open.union import union_of
from flowshap.gaps.estimator import GapEstimator
from flowshap.gaps.mechanisms import GapMechanisms
from flowshap.gaps.outcomes import Predictions
from flowshap.gaps.pair_flows import PairFlows
from flowshap.gaps.populations import Populations
from flowshap.gaps.selection import Selection
from flowshap.graph import CausalGraph
from flowshap.graph.fitting import Fit
from flowshap.graph.open.members import mean_scores
from flowshap.options import Options
from flowshap.results.shares import shares_for, with_shares
from flowshap.types import FloatArray, Name

_MOST_SLACK = 2.0
"""Each graph's own values are the ends of the range, so they may not be much less precise."""


class GapSolver:
    def __init__(
        self,
        graph: CausalGraph,
        n_graphs: int | None,
        schema: Schema,
        people: Populations,
        features: Sequence[Name],
        resamplings: FloatArray,
        options: Options,
        selection: Selection | None,
    ) -> None:
        """With a `selection` it learns the mechanisms, and otherwise it takes the graph's own."""
        self._schema, self._people, self._features = schema, people, features
        self._resamplings, self._options, self.n_refits = resamplings, options, 0
        if selection is None:
            self._members = graph.allowed.map(lambda own: GapMechanisms(own.model, {}))
        else:
            shared: dict[Hashable, Fit] = {}
            settings = schema, people, resamplings, options.seed, shared, selection
            # Tiers keep every edge: however weak, one from the group's own node is the question.
            kept = None if n_graphs or (graph.members and graph.members.thinned) else graph.members
            members = kept or graph.pick_members(n_graphs, options.seed)
            self._members = members.fitted(
                lambda own: GapMechanisms.fit(own, *settings), options.progress
            )
        for doubt in dict.fromkeys(text for own in self._members.graphs for text in own.doubts):
            warn(doubt)
        diagrams = self._members.map(lambda own: own.diagram(schema, features))
        self._is_mean = len(diagrams.graphs) > 1
        self.diagram = with_shares(union_of(diagrams) if self._is_mean else diagrams.graphs[0])
        self._diagrams = diagrams.map(
            lambda own: shares_for(own, self.diagram) if self._is_mean else self.diagram
        )

    @property
    def info(self) -> dict[str, Any]:
        """Once it has solved."""
        records = self._members.map(lambda own: own.model.score_records())
        scores = mean_scores(records) if self._is_mean else records.graphs[0]
        return {"mechanisms": scores, "refits": self.n_refits, **self._members.info}

    def solve(self, outcome: Predictions) -> FlowEstimate:
        members, people, options = self._members, self._people, self._options
        slack = min(1 / float(np.linalg.norm(members.weights)), _MOST_SLACK)
        budget, parts = options.budget // len(members.graphs), []
        for number, (own, diagram) in enumerate(
            zip(members.graphs, self._diagrams.graphs, strict=True)
        ):
            bound = own.bind(diagram, self._schema, people, self._features, options.seed)
            flows = PairFlows.of(*bound, outcome)
            self.n_refits = max(self.n_refits, flows.n_refits)
            settings = replace(options, budget=budget, seed=options.seed + (number << 64))
            parts.append(GapEstimator(flows, people, settings, slack).estimate(self._resamplings))
        if not self._is_mean:
            return _with_people(*parts[0])
        mean, measured = FlowMean(self._diagrams, self.diagram), np.ones(len(parts), dtype=bool)
        converged = np.all([part.converged for part, _ in parts], axis=0)
        both = (mean.of(own, measured, lambda *_: converged) for own in zip(*parts, strict=True))
        return _with_people(*both)


def _with_people(with_data: FlowEstimate, with_fit: FlowEstimate) -> FlowEstimate:
    """With all the error that is not the fit's as that of sampling."""
    errors: dict[str, Any] = {}
    for prefix in ("", "node_", "share_", "path_"):
        chance, data = (getattr(with_data, prefix + name) for name in ("error", "fit_error"))
        fit = getattr(with_fit, f"{prefix}fit_error")
        errors[f"{prefix}error"] = np.sqrt(chance**2 + np.maximum(data**2 - fit**2, 0))
    return replace(with_fit, **errors)
