"""Choosing how to compute a flow, by the estimated cost of one row.

The choice never looks at the rows or at a clock, so a row gets the same values in any batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from flowshap.errors import BudgetError, FlowshapError
from flowshap.flow.context import FlowContext
from flowshap.flow.dense.descent import PartialOrderings, walk_costs
from flowshap.flow.enumeration import MOST_EVENTS, Enumeration, count_events
from flowshap.flow.incidence import MOST_PATHS, FlowEstimate
from flowshap.flow.linear import ClosedForm, is_linear
from flowshap.flow.network import ROOT
from flowshap.flow.pairs import ExactOrderings, PathWork
from flowshap.flow.sampled import WholeOrderings
from flowshap.flow.solver import Method
from flowshap.flow.trees.leaves import Leaves
from flowshap.flow.trees.work import TreeWork, divide, price
from flowshap.options import DEFAULT_TOL

_USUAL_SAMPLES = 768
"""About what sampling takes to reach the default `tol`."""
_PRECISE_SAMPLES = 2_048
"""And a tighter one, against a large background."""
_WORTH_OF_EXACTNESS = 4
"""An exact result is preferred until it costs this many times a sampled one."""
_LONGEST_EXACT_NANOSECONDS = 120e9


@dataclass(frozen=True)
class _Offer:
    """An exact way to credit one pair of rows."""

    nanoseconds: float
    model_rows: int
    build: Callable[[], PathWork]


def choose_method(context: FlowContext, linear: bool) -> Method[FlowEstimate]:
    """`linear` says whether the explained rows allow the closed form."""
    options = context.problem.options
    if options.method == "sampled":
        return _sampler(context)
    if linear and is_linear(context):
        options.refuse_unused_tol()
        return ClosedForm(context)
    if options.method == "exact":
        return _insist_on_exact(context, _best_offer(context))

    n_background, drawn = context.n_background, bool(context.n_uniforms)
    most = _PRECISE_SAMPLES if options.tol < DEFAULT_TOL else _USUAL_SAMPLES
    n_samples = max(_USUAL_SAMPLES, min(2 * n_background, most))
    per_sample = 2 * min(context.network.path_counts[ROOT], MOST_PATHS)
    sampling = min(n_samples * per_sample, options.budget) * context.row_nanoseconds
    n_pairs = max(_USUAL_SAMPLES, 2 * n_background) if drawn else n_background
    for_all, for_some = (
        sampling * (1 if drawn else _WORTH_OF_EXACTNESS) / n_pairs,
        sampling / n_samples,
    )
    offer = _best_offer(context, max(for_all, for_some))
    if n_pairs * offer.model_rows <= options.budget and offer.nanoseconds <= for_all:
        return ExactOrderings(context, offer.build())
    if n_samples * offer.model_rows <= options.budget and offer.nanoseconds <= for_some:
        return ExactOrderings(context, offer.build(), sample_background=True)
    return _sampler(context)


def _sampler(context: FlowContext) -> Method[FlowEstimate]:
    return WholeOrderings(context) if _can_walk(context) else PartialOrderings(context)


def _can_walk(context: FlowContext) -> bool:
    """Whether the budget allows enough whole orderings, or as many as of anything cheaper."""
    network, budget = context.network, context.problem.options.budget
    per_sample = 2 * network.path_counts[ROOT]
    descent = sum(walk_costs(network))
    n_samples = budget // per_sample
    if per_sample > 2 * MOST_PATHS or (n_samples < 2 + context.n_outputs and descent < per_sample):
        return False
    return n_samples >= 48 or per_sample <= 16 * descent


def _best_offer(context: FlowContext, ceiling: float = np.inf) -> _Offer:
    """None is sought that costs more nanoseconds a pair than the `ceiling`."""
    events = count_events(context.network)
    # Most of the sink's states turn up on several paths.
    model_rows = min(events, MOST_EVENTS) + 1
    cost = events / 2 * context.row_nanoseconds if events <= MOST_EVENTS else np.inf
    enumeration = _Offer(cost, model_rows, partial(Enumeration, context))
    if ensemble := context.problem.predictor.ensemble:
        leaves = Leaves(ensemble, len(context.problem.schema.columns))
        parts = divide(context.network, leaves, ceiling)
        if parts and price(parts) < cost:
            return _Offer(price(parts), 0, partial(TreeWork, context, parts))
    return enumeration


def _insist_on_exact(context: FlowContext, offer: _Offer) -> Method[FlowEstimate]:
    options, n_background = context.problem.options, context.n_background
    way_out = 'Use method="auto", which samples and reports its error.'
    if np.isinf(offer.nanoseconds):
        events = count_events(context.network)
        raise FlowshapError(
            f'method="exact" is out of reach: this graph would take about {_rounded(events)} model '
            f"rows for each pair of an explained and a background row, and the limit is "
            f"{MOST_EVENTS:,}. {way_out}"
        )
    if n_background * offer.nanoseconds > _LONGEST_EXACT_NANOSECONDS and not options.budget_given:
        raise FlowshapError(
            f'method="exact" is out of reach: against {n_background:,} background rows it would '
            f"take about {n_background * offer.nanoseconds / 1e9:,.0f} s for each row. {way_out}"
        )
    if not context.n_uniforms:
        options.refuse_unused_tol()
    work = offer.build()
    if options.budget_given and n_background * work.model_rows > options.budget:
        raise BudgetError(
            f'method="exact" takes {n_background * work.model_rows:,} model rows for each '
            f"explained row, which is over budget={options.budget:,}. {way_out}"
        )
    return ExactOrderings(context, work)


def _rounded(count: int) -> str:
    digits = len(str(count >> max(0, count.bit_length() - 10_000)))
    return f"{count:,}" if digits <= 12 else f"10^{int(count.bit_length() * np.log10(2))}"
