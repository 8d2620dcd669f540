"""Fitting a formula's weighted sums to all but a few rows."""

from dataclasses import replace

import numpy as np

from flowshap.graph.derived.formula import Formula, product_of, terms_of
from flowshap.graph.learners import Task
from flowshap.types import BoolArray, FloatArray, IntArray

TRIMMED = 0.05
_SPARE_ROWS = 4
_MOST_ROUNDS, _LEAST_PROGRESS = 20, 0.9


def fit_sums(
    design: FloatArray, target: FloatArray, owners: IntArray | None = None, trimmed: float = TRIMMED
) -> tuple[FloatArray, bool, FloatArray]:
    """The sums, whether the largest counts, and the residuals. Each round fits a sum to its rows
    but the worst, and then lets the sums take rows from each other (Breiman's hinge finding).
    `owners` guess which sum each row follows. Without them there is one."""
    owners = np.zeros(len(target), dtype=np.intp) if owners is None else owners
    sizes = np.linalg.norm(design, axis=0)
    sizes[sizes == 0] = 1
    scaled, kept, last = design / sizes, np.ones(len(target), dtype=bool), np.inf
    for _ in range(_MOST_ROUNDS):
        counts = np.bincount(owners[kept])
        # A sum with hardly more rows than terms would fit any exceptions.
        enough = np.flatnonzero(counts >= min(len(sizes) + _SPARE_ROWS, counts.max()))
        parts = (kept & (owners == owner) for owner in enough)
        sums = np.array([np.linalg.lstsq(scaled[own], target[own], 1e-10)[0] for own in parts])
        heights = sums @ scaled.T
        over, under = target - heights.max(axis=0), target - heights.min(axis=0)
        takes_largest = bool(np.abs(over).sum() <= np.abs(under).sum())
        gaps, owners = over if takes_largest else under, _owners(heights, takes_largest)
        kept = np.abs(gaps) <= _widest_ordinary(gaps, trimmed)
        error = np.abs(gaps[kept]).mean()
        if error >= _LEAST_PROGRESS * last:
            break
        last = error
    return (sums / sizes).T, takes_largest, gaps


def _owners(heights: FloatArray, takes_largest: bool) -> IntArray:
    return np.asarray((heights if takes_largest else -heights).argmax(axis=0))


def _widest_ordinary(gaps: FloatArray, trimmed: float) -> float:
    """Rounding errors stay under it, so that once the exceptions are out, no other row is."""
    place = int((1 - trimmed) * (len(gaps) - 1))
    return 1.2 * float(np.partition(np.abs(gaps), place)[place])


def pruned(formula: Formula, task: Task) -> Formula:
    """Fitted anew, without the terms that it can do without. The weakest go first."""
    terms = terms_of(formula.encoder, task.parents, task.cells)
    design = terms * product_of(formula.encoder.fill(task.cells), formula.powers)[:, None]
    owners = _owners(formula.sums.T @ design.T, formula.takes_largest)
    slack, used = formula.rounding.slack(task.target), np.ones(design.shape[1], dtype=bool)

    def fit(chosen: BoolArray) -> tuple[Formula, int]:
        found, takes_largest, gaps = fit_sums(design[:, chosen], task.target, owners)
        sums = np.zeros((len(chosen), found.shape[1]))
        sums[chosen] = found
        n_exceptions = int(np.sum(np.abs(gaps) > slack))
        return replace(formula, sums=sums, takes_largest=takes_largest), n_exceptions

    best, fewest = fit(used)
    strengths = np.abs(best.sums).max(axis=1) * np.linalg.norm(design, axis=0)
    for term in strengths[:-1].argsort(kind="stable"):  # the constant stays
        used[term] = False
        smaller, n_exceptions = fit(used)
        if n_exceptions <= fewest:
            best = smaller
        else:
            used[term] = True
    return best
