"""What a flow's method does: sum the credit over some samples, under the fit or its refits."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from flowshap.flow.context import FlowContext
from flowshap.graph.completion import Completions
from flowshap.sampling.strata import Samples
from flowshap.types import FloatArray, IntArray


class SampleRun(NamedTuple):
    samples: Samples
    refit: int | None = None
    """None is the fit."""


Summed = tuple[Iterable[FloatArray], IntArray | int]
"""For each run, the weighted sums of credit: rows x (1 + contrasts) x terms x outputs. And the
model rows spent on them all."""
Sums = Callable[[Completions, Sequence[SampleRun], Hashable], Summed]
"""The runs are all under the fit, or all under refits. The last argument tells calls apart."""


def in_turn(
    context: FlowContext,
    sums: Callable[[FlowContext, Completions, Samples], tuple[FloatArray, IntArray | int]],
) -> Sums:
    """For a method that takes one run at a time."""

    def all_runs(rows: Completions, runs: Sequence[SampleRun], _: Hashable) -> Summed:
        parts = [
            sums(context if refit is None else context.refits[refit], rows, samples)
            for samples, refit in runs
        ]
        return [summed for summed, _ in parts], sum(cost for _, cost in parts)

    return all_runs
