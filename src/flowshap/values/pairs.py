"""The Shapley interaction index, as further terms of the shared estimator.

The terms are each player's value, then each pair's interaction, then each player's main effect:
its value less half of each of its interactions. All are linear in the coalitions' worths.
"""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import comb
from typing import Any, Self

import numpy as np

from flowshap import limits
from flowshap.errors import FlowshapError
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.replicates import combine
from flowshap.types import BoolArray, FloatArray, IntArray
from flowshap.values.coalitions import CoalitionSample, PairedKernelShap
from flowshap.values.orderings import Nested, Terms

NO_PAIRS = np.empty((0, 0), dtype=np.int64)


class WithPairs(Nested):
    """All orderings, with terms for the pairs."""

    pairs = True

    def __init__(self, n_players: int) -> None:
        super().__init__(tuple(range(n_players)))
        self.first, self.second = np.triu_indices(n_players, 1)

    @property
    def n_terms(self) -> int:
        return 2 * self.n_players + len(self.first)

    @cached_property
    def pair_terms(self) -> IntArray:
        """Players x players: each pair's term, and on the diagonal each main effect's."""
        m, n_pairs = self.n_players, len(self.first)
        terms = np.diag(m + n_pairs + np.arange(m, dtype=np.int64))
        terms[self.first, self.second] = terms[self.second, self.first] = m + np.arange(n_pairs)
        return terms

    def at_most(self, n_coalitions: int) -> bool:
        return super().at_most(min(n_coalitions, limits.COALITIONS_FOR_PAIRS.most))

    def among(self, kept: BoolArray) -> "WithPairs":
        return WithPairs(int(kept.sum()))

    def terms_of(self, kept: BoolArray) -> BoolArray:
        return np.concatenate([kept, kept[self.first] & kept[self.second], kept])

    def terms(self) -> Terms:
        masks, coefficients = super().terms()
        return masks, self.joined(coefficients, self.coefficients(masks))

    def coefficients(self, masks: BoolArray) -> FloatArray:
        """Coalitions x pairs: each worth's part in each interaction."""
        inside = masks[:, self.first].astype(np.intp) + masks[:, self.second]
        return np.asarray(_by_size(self.n_players)[masks.sum(axis=1)[:, None], inside])

    def joined(self, values: FloatArray, pairs: FloatArray) -> FloatArray:
        """The terms, along the second axis, from the values and the interactions."""
        players = np.eye(self.n_players)
        halves = np.tensordot(pairs, (players[self.first] + players[self.second]) / 2, (1, 0))
        return np.concatenate([values, pairs, values - np.moveaxis(halves, -1, 1)], axis=1)


def pairs_of(players: Sized) -> WithPairs:
    limits.EXACT_PAIRS.check(len(players), "For interactions, the model")
    return WithPairs(len(players))


def require_symmetric(interactions: bool, order: object) -> None:
    if interactions and order is not None:
        raise FlowshapError(
            "Interactions are defined over all orderings, so they do not combine with `order`. "
            "Leave one of them out. For the interactions between groups, pass `groups`."
        )


def credit_fields(estimate: Estimate, shown: IntArray) -> dict[str, Any]:
    """Those of an `InteractionExplanation`, with the players in the order `shown`."""
    values, error = estimate.values, estimate.error
    fields = {"credit": values[:, shown], "error": error[:, shown]}
    fields["pair_credit"] = _as_matrices(values, shown)
    return fields | {"pair_error": _as_matrices(error, shown)} if error.any() else fields


def _as_matrices(terms: FloatArray, shown: IntArray) -> FloatArray:
    """From rows x terms x outputs to shap's rows x players x players x outputs, with the players in
    the order `shown`. Exact terms may stop before the main effects, or if all is 0 the pairs."""
    m, index = len(shown), WithPairs(len(shown))
    places = index.pair_terms[np.ix_(shown, shown)]
    matrices: FloatArray = terms.take(places, axis=1, mode="clip")
    known = places < terms.shape[1]
    matrices *= (known * (1 + np.eye(m)) / 2)[:, :, None]
    if not known.all():
        matrices[:, range(m), range(m)] = terms[:, shown] - np.einsum("rijo->rio", matrices)
    return matrices


@dataclass(frozen=True, eq=False)
class PairSample(CoalitionSample):
    """KernelSHAP's coalitions. A coalition's worth less its complement's gives the values, and the
    sum of the two gives the interactions. Those are a weighted mean over each size, with a fitted
    game of pairs as control variate: the regression estimator of survey sampling."""

    index: WithPairs
    shapley: PairedKernelShap
    design: FloatArray
    solution: FloatArray
    """Both have a line for each coalition and complement of the sizes that are not complete."""

    @staticmethod
    def fewest(n_players: int) -> int:
        return 6 * n_players**2

    @classmethod
    def draw(cls, index: WithPairs, n_coalitions: int, seed: int, chance: FloatArray) -> Self:
        m, sizes = index.n_players, np.arange(index.n_players + 1)
        # Interactions lean on the smallest and largest coalitions more than values do.
        chance = chance / np.sqrt(np.maximum(sizes * (m - sizes), 1))
        shapley = PairedKernelShap.draw(m, n_coalitions, seed, chance)
        masks, coverage = shapley.masks[: len(shapley.coverage)], shapley.coverage
        pairs, sampled = index.coefficients(masks) / coverage[:, None], coverage < 1

        design, exact = _control(index, masks[sampled])
        weights = (1 - coverage[sampled]) * (pairs[sampled] ** 2).sum(axis=1)
        weighted = design * (weights / weights.max())[:, None]
        gram = design.T @ weighted
        # Within one size, some of the control's terms add up to others.
        solution = weighted @ np.linalg.inv(gram + 1e-9 * gram.max() * np.eye(len(gram)))
        pairs[sampled] += solution @ (exact - design.T @ pairs[sampled])

        coefficients = index.joined(shapley.coefficients, np.vstack([pairs, pairs]))
        of_total = index.joined(shapley.of_total[None], index.coefficients(np.ones((1, m), bool)))
        return cls(shapley.masks, coefficients, of_total[0], index, shapley, design, solution)

    def contrasts(
        self, worth: FloatArray, total: FloatArray, noise: FloatArray, owner: IntArray
    ) -> FloatArray:
        """They line up with those of the values, so the main effects' follow from the two."""
        coverage, m = self.shapley.coverage, self.index.n_players
        n, sampled = len(coverage), coverage < 1
        sums, residuals = (worth[:n] + worth[n:])[sampled], np.zeros((n, worth.shape[1]))
        sums -= sums.mean(axis=0)
        left = np.maximum(1 - np.einsum("cj,cj->c", self.design, self.solution), 1e-6)
        scale = np.sqrt((1 - coverage[sampled]) / left)[:, None]
        residuals[sampled] = scale * (sums - self.design @ (self.solution.T @ sums))
        errors = np.vstack([residuals, np.sqrt(coverage[owner % n])[:, None] * noise])
        pairs = combine(self.coefficients[np.r_[:n, owner], m:-m], errors)
        return self.index.joined(self.shapley.contrasts(worth, total, noise, owner), pairs)


def _by_size(n_players: int) -> FloatArray:
    """A worth's coefficient, by the coalition's size and by how many of the pair are in it."""
    chance = [1 / ((n_players - 1) * comb(n_players - 2, k)) for k in range(n_players - 1)]
    padded = np.r_[0, 0, chance, 0, 0]
    return np.column_stack([padded[2:], -padded[1:-1], padded[:-2]])


def _control(index: WithPairs, masks: BoolArray) -> tuple[FloatArray, FloatArray]:
    """The control's terms for each mask, and each term's exact interactions over all coalitions of
    the masks' sizes. With players as +1 or -1, the terms are each pair's product; each player,
    as dependent features' slopes change with the size; and a level for each size."""
    m, signs, sizes = index.n_players, 2.0 * masks - 1, masks.sum(axis=1)
    distinct, by_size = np.unique(sizes).tolist(), _by_size(m)
    products = signs[:, index.first] * signs[:, index.second]
    design = np.hstack([products, signs * (2 * sizes < m)[:, None], sizes[:, None] == distinct])

    # By symmetry, all that counts is how many players a term shares with the pair, here (a, b).
    of_products, of_players = np.zeros(3), np.zeros(2)
    for size, (a, b, c, d) in product(distinct, product((-1, 1), repeat=4)):
        if (others := size - (a + b + c + d + 4) // 2) >= 0:
            part = comb(m - 4, others) * by_size[size, (a + b + 2) // 2]
            of_products += part * np.array([c * d, a * c, a * b]) * (1 if 2 * size < m else 0.5)
            of_players += part * np.array([c, a]) * (2 * size < m)
    members = np.eye(m, dtype=np.intp)[index.first] + np.eye(m, dtype=np.intp)[index.second]
    shared = members[:, index.first] + members[:, index.second]
    levels = np.zeros((len(distinct), len(members)))
    return design, np.vstack([of_products[shared], of_players[members.T], levels])
