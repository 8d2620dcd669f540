"""All the refits of a mechanism as one rule, whose last parent is the number of the refit."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from flowshap.graph.mechanism import Mechanism, Rule
from flowshap.graph.noise import Law, NoiseLaw
from flowshap.graph.rank_noise import RankNoise, RefittedRanks
from flowshap.graph.smooth import NearlyLinear, SmoothMechanism
from flowshap.learn.smooth.distributions import Distributions
from flowshap.types import FloatArray, IntArray


class JointRule(NamedTuple):
    predict: Callable[[FloatArray], FloatArray]
    law: "NoiseLaw | _LawsInTurn"


def joint_rule(
    refits: Sequence[Mechanism], bind: Callable[[int], Rule], sample: FloatArray
) -> JointRule:
    """`bind` gives one refit's rule, and `sample` holds some real rows of the parents."""
    unwrapped = (own.smooth if isinstance(own, NearlyLinear) else own for own in refits)
    smooth = [own for own in unwrapped if isinstance(own, SmoothMechanism)]
    if len(smooth) < len(refits):
        rules = [bind(refit) for refit in range(len(refits))]
        widths = [rule.predict(sample).shape[1] for rule in rules]
        return JointRule(
            partial(_in_turn, rules, widths), _LawsInTurn([r.law for r in rules], widths)
        )
    ranks = [own.law for own in smooth if isinstance(own.law, RankNoise)]
    distributions = Distributions([own.parts for own in smooth], tagged=bool(ranks))
    return JointRule(distributions.predict, RefittedRanks(ranks) if ranks else smooth[0].law)


def _by_refit(rows: FloatArray) -> Iterator[tuple[int, IntArray]]:
    """Each refit that the last column names, and the positions of its rows."""
    order = np.argsort(rows[:, -1], kind="stable")
    refits, starts = np.unique(rows[order, -1].astype(int), return_index=True)
    for refit, (start, stop) in zip(refits, pairwise([*starts, len(rows)]), strict=True):
        yield int(refit), order[start:stop]


def _in_turn(rules: Sequence[Rule], widths: Sequence[int], cells: FloatArray) -> FloatArray:
    """The outputs end in the number of the refit."""
    fitted = np.repeat(cells[:, -1:], max(widths) + 1, axis=1)
    for refit, rows in _by_refit(cells):
        fitted[rows, : widths[refit]] = rules[refit].predict(cells[rows, :-1])
    return fitted


class _LawsInTurn(Law):
    def __init__(self, laws: Sequence[NoiseLaw], widths: Sequence[int]) -> None:
        self._laws, self._widths, self.n_uniforms = laws, widths, laws[0].n_uniforms

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        parts = [
            (rows, law.estimate_noise(observed[rows], own, uniforms[rows]))
            for rows, law, own in self._in_turn(fitted)
        ]
        noise = np.empty((len(observed), parts[0][1].shape[1]))
        for rows, part in parts:
            noise[rows] = part
        return noise

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        values = np.empty(len(fitted))
        for rows, law, own in self._in_turn(fitted):
            values[rows] = law.apply(own, noise[rows])
        return values

    def _in_turn(self, fitted: FloatArray) -> Iterator[tuple[IntArray, NoiseLaw, FloatArray]]:
        for refit, rows in _by_refit(fitted):
            yield rows, self._laws[refit], fitted[rows, : self._widths[refit]]
