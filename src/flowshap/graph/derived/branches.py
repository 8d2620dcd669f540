"""Looking for a formula with branches, such as an amount times a rate for each band of age.

Most rows at one end of some cause lie in a single branch. Its sum is fitted on them, the rows that
follow it are set aside, and so on. Last, a rule has to tell the branches apart.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from flowshap.data.background import evenly_spaced
from flowshap.data.encoding import Encoder, commonest
from flowshap.graph.derived.formula import Formula, Rounding, product_of, terms_of
from flowshap.graph.derived.rules import find_rule
from flowshap.graph.derived.sums import fit_sums, pruned
from flowshap.graph.learners import Task
from flowshap.types import BoolArray, FloatArray, IntArray

MOST_OVERRIDES = 0.1
"""The share of the rows that a formula with branches or caps may miss. It is higher than for a
plain one, as the smooth model is a poor second at steps and corners."""
_MOST_BRANCHES, _MOST_TERMS = 24, 24
_FEWEST_ROWS, _ROWS_PER_TERM = 30, 6
_TRIMMED, _MAJORITY = 0.45, 0.6
_FIRST_ENDS = 4
_MOST_UNEXPLAINED = 0.4
"""By a line, of the variance at an end. Past it no powers are tried, which spares noisy columns."""


def find_branches(
    encoder: Encoder, choices: Iterable[FloatArray], rounding: Rounding, task: Task
) -> Iterator[Formula]:
    """`choices` are the powers to try. All the branches share them."""
    terms, target = terms_of(encoder, task.parents, task.cells), task.target
    varied = np.flatnonzero(target != commonest(target, 1)[0])
    if terms.shape[1] > _MOST_TERMS or len(varied) < _FEWEST_ROWS:
        return
    ends = list(_ends(terms, varied))
    shares = np.array([_unexplained(terms[rows], target[rows]) for rows in ends])
    best = shares.argsort(kind="stable")[:_FIRST_ENDS]
    firsts = [ends[end] for end in best if shares[end] <= _MOST_UNEXPLAINED]
    for powers in choices if firsts else ():
        blank = Formula(encoder, powers, np.empty(0), True, rounding)
        if formula := _Peeling(blank, terms, task).formula(firsts):
            yield formula


class _Peeling:
    def __init__(self, blank: Formula, terms: FloatArray, task: Task) -> None:
        self._blank, self._terms, self._task = blank, terms, task
        self._design = terms * product_of(blank.encoder.fill(task.cells), blank.powers)[:, None]
        self._slack = blank.rounding.slack(task.target)

    def formula(self, ends: Iterable[IntArray]) -> Formula | None:
        left, sums = np.ones(len(self._terms), dtype=bool), list[FloatArray]()
        while left.sum() >= _FEWEST_ROWS and len(sums) < _MOST_BRANCHES:
            found = (self._sum_from(rows, left) for rows in ends)
            if (weights := next((own for own in found if own is not None), None)) is None:
                break
            sums.append(weights)
            left &= ~self._follow(weights)
            ends = _ends(self._terms, np.flatnonzero(left))
        if not sums or left.mean() > MOST_OVERRIDES:
            return None
        formula = replace(self._blank, sums=np.transpose(sums))
        if len(sums) == 1:  # its caps may be its other branches
            return formula
        # A row that follows several sums, as an amount of 0 does, says nothing of its branch.
        follow = np.array([self._follow(weights) for weights in sums])
        numbered = replace(self._task, target=1.0 * follow.argmax(axis=0))
        clear = numbered.rows(follow.sum(axis=0) == 1)
        rule = find_rule(clear, may_list=True, most_exceptions=MOST_OVERRIDES)
        return replace(formula, branch=rule) if rule else None

    def _sum_from(self, rows: IntArray, left: BoolArray) -> FloatArray | None:
        """If most of these rows follow one. It is fitted again on all that do, while they grow."""
        design, target = self._design[rows], self._task.target[rows]
        # Or a few large amounts from another branch would decide.
        sizes = np.abs(target) + np.abs(target).mean() / 4 + self._slack[rows]
        weights, _, gaps = fit_sums(design / sizes[:, None], target / sizes, trimmed=_TRIMMED)
        if (follow := np.abs(gaps) * sizes <= self._slack[rows]).mean() < _MAJORITY:
            return None
        n_rows, rows = 0, rows[follow]
        while len(rows) > n_rows:
            weights = pruned(replace(self._blank, sums=weights), self._task.rows(rows)).sums
            n_rows, rows = len(rows), np.flatnonzero(left & self._follow(weights[:, 0]))
        return weights[:, 0]

    def _follow(self, weights: FloatArray) -> BoolArray:
        return np.asarray(np.abs(self._design @ weights - self._task.target) <= self._slack)


def _ends(terms: FloatArray, rows: IntArray) -> Iterator[IntArray]:
    """Some of these rows: from all over, then with the lowest and the highest of each term."""
    size = max(_FEWEST_ROWS, _ROWS_PER_TERM * terms.shape[1])
    yield evenly_spaced(rows, size)
    for term in terms[rows].T[:-1]:
        ascending = rows[term.argsort(kind="stable")]
        yield from (ascending[:size], ascending[-size:])


def _unexplained(terms: FloatArray, target: FloatArray) -> float:
    gaps = fit_sums(terms, target)[2]
    return float(np.mean(gaps**2) / target.var()) if np.ptp(target) else 1.0
