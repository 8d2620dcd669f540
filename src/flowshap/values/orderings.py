"""Sets of allowed orderings of the players. A player's value is its mean contribution over them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import TypeAlias

import numpy as np

from flowshap.types import BoolArray, FloatArray, IntArray

Terms: TypeAlias = tuple[BoolArray, FloatArray]
"""Coalitions, from the empty one to the full one, and the coefficient of each one's worth in each
player's value. Both are coalitions x players."""

Tree: TypeAlias = "int | tuple[Tree, ...]"


class Orderings(ABC):
    n_players: int
    n_uniforms: int
    symmetric: bool = False
    """Whether every ordering is allowed."""
    pairs: bool = False
    """Whether the players' values are followed by terms for their interactions."""

    @property
    def n_terms(self) -> int:
        return self.n_players

    def terms_of(self, kept: BoolArray) -> BoolArray:
        """Which terms are left `among` some players."""
        return kept

    @abstractmethod
    def at_most(self, n_coalitions: int) -> bool:
        """Whether they pass through no more coalitions, besides the empty and the full one."""

    @abstractmethod
    def terms(self) -> Terms: ...

    @abstractmethod
    def places(self, uniforms: FloatArray) -> IntArray:
        """Each player's place in a uniformly drawn ordering, for each row of uniform numbers."""

    def paired_places(self, uniforms: FloatArray) -> IntArray:
        """Samples x 2 x players. The second ordering is the first reversed, as far as allowed."""
        return np.stack([self.places(uniforms), self.places(1 - uniforms)], axis=1)

    def among(self, kept: BoolArray) -> "Orderings":
        """The orderings of some players, where the others change no coalition's worth."""
        return Nested.flat(int(kept.sum())) if self.symmetric else _Among(self, kept)


class Nested(Orderings):
    """Orderings that keep each branch of a tree together. A flat tree allows them all."""

    def __init__(self, tree: tuple[Tree, ...]) -> None:
        self._tree, self._leaves = tree, _leaves(tree)
        self.n_players = len(self._leaves)
        self.n_uniforms = _count_nodes(tree)
        self.symmetric = len(tree) == self.n_players

    @classmethod
    def flat(cls, n_players: int) -> "Nested":
        return cls(tuple(range(n_players)))

    def at_most(self, n_coalitions: int) -> bool:
        return _count_coalitions(self._tree) - 2 <= n_coalitions

    def terms(self) -> Terms:
        masks, coefficients = _terms(self._tree)
        by_player = np.argsort(self._leaves)
        return masks[:, by_player], coefficients[:, by_player]

    def places(self, uniforms: FloatArray) -> IntArray:
        return _places(self._tree, uniforms)[:, np.argsort(self._leaves)]


@dataclass(frozen=True, eq=False)
class _Among(Orderings):
    whole: Orderings
    kept: BoolArray

    @cached_property
    def n_players(self) -> int:  # type: ignore[override]
        return int(self.kept.sum())

    @cached_property
    def n_uniforms(self) -> int:  # type: ignore[override]
        return self.whole.n_uniforms

    def at_most(self, n_coalitions: int) -> bool:
        return self.whole.at_most(n_coalitions)

    def terms(self) -> Terms:
        masks, coefficients = self.whole.terms()
        distinct, inverse = np.unique(masks[:, self.kept], axis=0, return_inverse=True)
        merged = np.zeros(distinct.shape)
        np.add.at(merged, inverse.ravel(), coefficients[:, self.kept])
        return distinct, merged

    def places(self, uniforms: FloatArray) -> IntArray:
        return ranks(self.whole.places(uniforms)[:, self.kept])


def ranks(keys: FloatArray | IntArray) -> IntArray:
    return np.argsort(np.argsort(keys, axis=-1, kind="stable"), axis=-1)


def _leaves(tree: Tree) -> list[int]:
    return [tree] if isinstance(tree, int) else [leaf for part in tree for leaf in _leaves(part)]


def _count_nodes(tree: Tree) -> int:
    return 0 if isinstance(tree, int) else sum(1 + _count_nodes(part) for part in tree)


def _count_coalitions(tree: Tree) -> int:
    if isinstance(tree, int):
        return 2
    split = sum(_count_coalitions(part) - 2 for part in tree)
    return (2 + split) << (len(tree) - 1)


def _terms(tree: Tree) -> Terms:
    """A coalition holds whole branches and a part of at most one more. Columns follow `_leaves`."""
    if isinstance(tree, int):
        return np.array([[False], [True]]), np.array([[-1.0], [1.0]])
    n, inner = len(tree), [_terms(part) for part in tree]
    branch = np.repeat(np.arange(n), [masks.shape[1] for masks, _ in inner])
    subsets = (np.arange(1 << n)[:, None] >> np.arange(n) & 1).astype(bool)
    sizes = subsets.sum(axis=1)
    # The chance that a given set of this many branches comes just before another.
    chance = np.array([1 / (n * comb(n - 1, size)) for size in range(n)] + [0])
    absent, present = (np.concatenate([c[end] for _, c in inner]) for end in (0, -1))
    whole = subsets[:, branch]
    weights = np.where(whole, np.outer(chance[sizes - 1], present), np.outer(chance[sizes], absent))
    blocks = [(whole[:-1], weights[:-1])]
    for position, (masks, coefficients) in enumerate(inner):
        if len(masks) > 2:
            others, own = ~subsets[:, position], branch == position
            split = np.repeat(whole[others], len(masks) - 2, axis=0)
            split[:, own] = np.tile(masks[1:-1], (others.sum(), 1))
            shares = np.zeros(split.shape)
            shares[:, own] = np.kron(chance[sizes[others], None], coefficients[1:-1])
            blocks.append((split, shares))
    blocks.append((whole[-1:], weights[-1:]))
    return np.vstack([masks for masks, _ in blocks]), np.vstack([shares for _, shares in blocks])


def _places(branches: Sequence[Tree], uniforms: FloatArray) -> IntArray:
    sizes = np.array([len(_leaves(part)) for part in branches])
    order = np.argsort(uniforms[:, : len(branches)], axis=1)
    starts = np.empty_like(order)
    np.put_along_axis(starts, order, np.cumsum(sizes[order], axis=1) - sizes[order], axis=1)
    places = np.repeat(starts, sizes, axis=1)
    used = len(branches)
    for part, stop, size in zip(branches, np.cumsum(sizes), sizes, strict=True):
        if not isinstance(part, int):
            places[:, stop - size : stop] += _places(part, uniforms[:, used:])
            used += _count_nodes(part)
    return places
