"""Labels, flags and bands that follow from their causes by a few cuts: a small decision tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from flowshap.data.background import evenly_spaced
from flowshap.data.encoding import Encoder
from flowshap.data.schema import Column
from flowshap.graph.derived.calendar import calendar_parts
from flowshap.graph.learners import Task
from flowshap.graph.mechanism import Rule
from flowshap.graph.noise import LabelOverride
from flowshap.types import FloatArray, IntArray

_MOST_EXCEPTIONS = 0.005
"""Of the rows without the commonest value. With more, they may be noise about a cut."""
_MOST_VALUES, _MOST_DEPTH, _SPARE_CUTS = 64, 12, 6
_FEWEST_ROWS, _ROWS_PER_CUT, _ROWS_PER_LEVEL, _SEARCH_ROWS = 30, 10, 4, 500


class Cut(NamedTuple):
    term: int
    at: float
    below: "Cut | float"
    above: "Cut | float"
    """For a term of `at` or more."""


@dataclass(frozen=True, eq=False)
class DecisionRule:
    encoder: Encoder
    level_scores: dict[int, FloatArray]
    """By unordered parent: a number for each level, and last one for any other cell."""
    tree: Cut

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        return Rule(partial(self.predict, parents), LabelOverride())

    def predict(self, parents: Sequence[Column], cells: FloatArray) -> FloatArray:
        terms = _terms(self.encoder, self.level_scores, parents, cells)
        return np.asarray(_decide(self.tree, terms))[:, None]


def find_rule(
    task: Task, may_list: bool, most_exceptions: float = _MOST_EXCEPTIONS
) -> DecisionRule | None:
    """Unless it `may_list` a count's values, a rule has to cut among many more."""
    values, labels, counts = np.unique(task.values, return_inverse=True, return_counts=True)
    n_uncommon = len(labels) - counts.max()
    if len(values) > _MOST_VALUES or n_uncommon < _FEWEST_ROWS:
        return None
    encoder = Encoder.fit(task.parents, task.cells, task.weights)
    scores = _level_scores(encoder, task.cells, labels)
    terms = _terms(encoder, scores, task.parents, task.cells)
    most_cuts = min(len(values) - 1 + _SPARE_CUTS, n_uncommon // _ROWS_PER_CUT)
    allowed, sample = most_exceptions * n_uncommon, evenly_spaced(labels.argsort(), _SEARCH_ROWS)
    usable = list(range(len(terms)))
    # Most columns have noise, which a sample shows quickly. It may hold too few of a rare value.
    in_sample = len(values) + 2 + int(allowed * len(sample) / len(labels))
    if not _Growth(terms, labels, values, most_cuts, in_sample).tree(usable, sample):
        return None
    every = np.arange(len(labels))
    if not (tree := _Growth(terms, labels, values, most_cuts, allowed).tree(usable, every)):
        return None
    for term in set(_used(tree)):  # the best first cut may be on a cause that only stands in
        others = [other for other in set(_used(tree)) if other != term]
        tree = _Growth(terms, labels, values, len(_used(tree)), allowed).tree(others, every) or tree
    # A table of a count's values, such as of its logarithm, would not reach past the largest.
    n_cases = np.unique(terms[sorted(set(_used(tree)))], axis=1).shape[1]
    if not may_list and n_cases <= 2 * (len(_used(tree)) + 1):
        return None
    return DecisionRule(encoder, scores, tree)


def _level_scores(encoder: Encoder, cells: FloatArray, labels: IntArray) -> dict[int, FloatArray]:
    """A level's mean label, so that levels which decide alike lie together. Levels that have too
    few rows each would explain anything."""
    scores, classes = {}, encoder.classes(cells)
    for parent, n_levels in encoder.level_counts.items():
        sums, sizes = (np.bincount(classes[parent], w, n_levels + 1) for w in (labels, None))
        known = (sizes > 0) & (n_levels * _ROWS_PER_LEVEL <= len(labels))
        scores[parent] = np.where(known, sums / np.maximum(sizes, 1), labels.mean())
    return scores


def _terms(
    encoder: Encoder, scores: dict[int, FloatArray], parents: Sequence[Column], cells: FloatArray
) -> FloatArray:
    """Terms x rows."""
    filled, codes = encoder.fill(cells), encoder.codes(cells)
    terms = np.array([*filled.T, *calendar_parts(parents, filled)])
    for parent, own in scores.items():
        terms[parent] = own[np.nan_to_num(codes[:, parent], nan=-1).astype(np.intp)]
    return terms


def _decide(tree: Cut | float, terms: FloatArray) -> FloatArray | float:
    if not isinstance(tree, Cut):
        return tree
    above, below = _decide(tree.above, terms), _decide(tree.below, terms)
    return np.where(terms[tree.term] >= tree.at, above, below)


def _used(tree: Cut | float) -> list[int]:
    """The term of each cut."""
    return [tree.term, *_used(tree.below), *_used(tree.above)] if isinstance(tree, Cut) else []


@dataclass
class _Growth:
    """Grows one tree, and gives up as soon as it has run out of cuts or of exceptions."""

    terms: FloatArray
    labels: IntArray
    values: FloatArray
    cuts_left: int
    exceptions_left: float

    def tree(self, usable: list[int], rows: IntArray) -> Cut | None:
        tree = self._grow(usable, rows, 0) if usable else None
        return tree if isinstance(tree, Cut) and self.exceptions_left >= 0 else None

    def _grow(self, usable: list[int], rows: IntArray, depth: int) -> Cut | float:
        counts = np.bincount(self.labels[rows])
        may_cut = self.cuts_left and self.exceptions_left >= 0 and depth < _MOST_DEPTH
        if may_cut and counts.max() < len(rows):
            cuts = [best_cut(self.terms[term, rows], self.labels[rows]) for term in usable]
            best = int(np.argmax([gain for gain, *_ in cuts]))
            term, (gain, low, high) = usable[best], cuts[best]
            if gain > np.log(len(rows) * len(usable)):  # what it takes to name the cut
                self.cuts_left -= 1
                above = self.terms[term, rows] >= high
                sides = (self._grow(usable, rows[side], depth + 1) for side in (~above, above))
                return Cut(term, _roundest(low, high), *sides)
        self.exceptions_left -= len(rows) - counts.max()
        return float(self.values[counts.argmax()])


def best_cut(term: FloatArray, labels: IntArray) -> tuple[float, float, float]:
    """The log likelihood that it gains, and the values on either side of it."""
    order = term.argsort(kind="stable")
    term, below, above = term[order], _costs(labels[order]), _costs(labels[order][::-1])[::-1]
    gains = np.where(term[1:] > term[:-1], below[-1] - below[:-1] - above[1:], 0)
    place = gains.argmax()
    return round(float(gains[place]), 6), float(term[place]), float(term[place + 1])


def _costs(labels: IntArray) -> FloatArray:
    """The entropy of the first label, of the first two, and so on, times their number."""
    counts, order = np.arange(len(labels) + 1), labels.argsort(kind="stable")
    rises = np.diff(counts * np.log(np.maximum(counts, 1)))
    earlier = np.empty_like(order)  # how many rows before each have its label
    earlier[order] = counts[:-1] - labels[order].searchsorted(labels[order])
    return np.cumsum(rises - rises[earlier])


def _roundest(low: float, high: float) -> float:
    """A cut between the two, where a person would have put it."""
    size = int(np.log10(max(abs(low), abs(high))))
    middles = (round((low + high) / 2, places) for places in range(-size - 1, 17 - size))
    cut = next((middle for middle in middles if low <= middle <= high), high)
    return max(cut, float(np.nextafter(low, np.inf)))
