"""The default mechanism: a node's whole distribution given its causes, fitted smoothly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from flowshap.data.schema import Column
from flowshap.graph.learners import LinearMechanism, Task
from flowshap.graph.mechanism import Mechanism, Rule, law_for, plain_column
from flowshap.graph.noise import NoiseLaw
from flowshap.graph.rank_noise import RankNoise, Stretch
from flowshap.graph.resolution import Resolution, Ties, valley
from flowshap.learn.smooth.bootstrap import Bootstrap
from flowshap.learn.smooth.dichotomies import Dichotomies, DichotomiesFit
from flowshap.learn.smooth.distributions import Distributions, Parts
from flowshap.learn.smooth.priors import Causes, far_out
from flowshap.learn.smooth.transformation import TransformationFit
from flowshap.sampling.parallel import one_blas_thread
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_SEPARATE_LEVELS = 8
_FEWEST_IN_A_STRETCH, _FEWEST_TO_CUT = 10, 200
_PRIOR_STREAM = 21
_NEGLIGIBLE_NOISE = 0.02
"""What is left under it is the curves' own error. A model in two parts would win by following one
half more closely, and carry that error from one part to the other as if it were a rank."""
_TEMPERING = 12.0
"""Each way to cut a column gets the refits by its evidence, taken this much less seriously: no way
is quite true, and one that wins by 10 nats can still be the further from the truth."""


@dataclass(frozen=True, eq=False)
class SmoothMechanism:
    segments: Dichotomies | None
    """The chances of a node's levels or segments, unless it has just one."""
    law: NoiseLaw

    def predict(self, cells: FloatArray) -> FloatArray:
        return self._distribution.predict(cells)

    @property
    def parts(self) -> Parts:
        stretches = self.law.stretches if isinstance(self.law, RankNoise) else ()
        sides, splits = self.segments.parts if self.segments else (np.empty((0, 2), np.intp), [])
        return Parts(sides, [*splits, *(stretch.model.tables for stretch in stretches)])

    @cached_property
    def _distribution(self) -> Distributions:
        return Distributions([self.parts])

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        return Rule(self.predict, self.law)

    def keeping(self, strays: tuple[float, ...]) -> "SmoothMechanism":
        law = self.law
        return (
            replace(self, law=replace(law, strays=strays)) if isinstance(law, RankNoise) else self
        )


@dataclass(frozen=True, eq=False)
class RankedMechanism:
    """An additive mechanism that keeps ranks: the node's distribution is fitted on its output."""

    mean: Mechanism
    given_mean: SmoothMechanism
    MEAN: ClassVar[Column] = plain_column("mean")

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        return Rule(
            partial(self._predict, self.mean.bind(node, parents, sample)), self.given_mean.law
        )

    def _predict(self, mean: Rule, cells: FloatArray) -> FloatArray:
        return self.given_mean.predict(mean.predict(cells))


@dataclass(frozen=True, eq=False)
class NearlyLinear:
    """A refit of a node that was found to be linear. It may bend a little, as the truth might, but
    the closed form needs a line."""

    smooth: SmoothMechanism
    line: Mechanism

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        slopes = self.line.bind(node, parents, sample).slopes
        return replace(self.smooth.bind(node, parents, sample), slopes=slopes)


@one_blas_thread()
def fit_gaps(task: Task) -> tuple[Dichotomies, ...]:
    """The chance of being missing, then its refits; nothing if the causes do not bear on it."""
    fit = DichotomiesFit(_causes_of(task), task.target.astype(int), sparing=True)
    if not fit.has_effects:
        return ()
    main, _, *refits = fit.models(_bootstrap_of(task, np.zeros(len(task.target), dtype=bool)))
    return main, *refits


def _causes_of(task: Task) -> Causes:
    return Causes(task.cells, task.weights, [p.kind == "unordered" for p in task.parents])


def _bootstrap_of(task: Task, held: BoolArray) -> Bootstrap:
    """Its first refit leaves out the `held` rows, and the others are the task's resamplings."""
    without = np.where(held, -1 / (1 - held.mean()), 0)
    multipliers = np.c_[without, task.resamplings - 1]
    return Bootstrap(
        multipliers, np.arange(multipliers.shape[1]) > 0, generator(task.seed, _PRIOR_STREAM)
    )


@one_blas_thread()
def fit_smooth(node: Column, task: Task, held: BoolArray) -> tuple[list[SmoothMechanism], bool]:
    """The fit, the fit without the `held` rows, and the refits. And whether least squares is as
    good, and gives only values that could occur."""
    causes, bootstrap = _causes_of(task), _bootstrap_of(task, held)
    if task.levels is not None and (node.kind == "unordered" or len(task.levels) == 2):
        law = law_for(node, task.levels)
        models = DichotomiesFit(causes, task.target.astype(int)).models(bootstrap)
        return [SmoothMechanism(model, law) for model in models], False

    values = task.values
    line = LinearMechanism.fit(replace(task, target=values, levels=None))
    residuals = values - line.predict(task.cells)[:, 0]
    ties = Ties.of(values, float(residuals.std()), task.levels is not None)
    fits = [
        _Segmented(causes, values, ties, points, node.step)
        for points in _segmentations(values, ties)
    ]
    smooth = not ties.stepwise and not len(ties.point_masses) and len(values) >= _FEWEST_TO_CUT
    if smooth and not fits[0].is_linear and fits[0].unexplained > _NEGLIGIBLE_NOISE:
        # Two peaks whose shares follow the causes are beyond any one transformation.
        fits.append(_Segmented(causes, values, ties, np.array([valley(values)]), node.step))
    best = max(fits, key=lambda fit: fit.evidence)
    linear = best.is_linear and _stays_in_bounds(line, task.cells, residuals, best.limits)
    versions = {best: best.mechanisms(bootstrap, task.levels is not None)}
    odds = np.cumsum(np.exp([(fit.evidence - best.evidence) / _TEMPERING for fit in fits]))
    n_refits = task.resamplings.shape[1]
    owners = [best, best, *(fits[i] for i in odds.searchsorted(odds[-1] * _midpoints(n_refits)))]
    versions |= {
        fit: fit.mechanisms(bootstrap, task.levels is not None)
        for fit in fits
        if fit in owners and fit is not best
    }
    return [versions[fit][number] for number, fit in enumerate(owners)], linear


def _segmentations(values: FloatArray, ties: Ties) -> list[FloatArray]:
    """The sets of point masses to try. A mass at an end may be the rest of a cut-off tail, or have
    causes of its own."""
    distinct = np.unique(values)
    tried = [ties.point_masses] if len(ties.point_masses) else []
    ends = distinct[[0, -1]][~far_out(distinct)[[0, -1]]]
    if len(distinct) > 2 and (ties.stepwise or np.isin(ties.point_masses, ends).all()):
        tried.append(np.empty(0))
    if (ties.stepwise and len(distinct) <= _MOST_SEPARATE_LEVELS) or not tried:
        tried.append(distinct)
    return tried


class _Segmented:
    """One way to cut a column into segments, fitted. A point that no row has is a plain cut."""

    def __init__(
        self, causes: Causes, values: FloatArray, ties: Ties, points: FloatArray, unit: float
    ) -> None:
        self._causes, self._ties = causes, ties
        place = _places(values, points)
        for stretch in np.unique(place[place % 2 == 0]):  # one that is too small for a model
            own = values[place == stretch]
            if len(own) < _FEWEST_IN_A_STRETCH or len(np.unique(own)) < 3:
                points = np.union1d(points, own)
        places, segment = np.unique(_places(values, points), return_inverse=True)
        self._points = np.where(places % 2, np.append(points, np.nan)[places // 2], np.nan)
        self._valley = float(next(iter(np.setdiff1d(points, values)), np.nan))
        self._split = DichotomiesFit(causes, segment) if len(places) > 1 else None
        self._stretches = []
        for chosen in (segment == number for number in np.flatnonzero(np.isnan(self._points))):
            own = values[chosen]
            low, high = (bool(end in ties.point_masses) for end in (own.min(), own.max()))
            resolution = Resolution.of(own, ties.stepwise, (low, high), unit)
            fit = TransformationFit(causes, chosen, resolution.intervals(own))
            self._stretches.append((chosen, resolution, fit))
        parts = [self._split, *(fit for *_, fit in self._stretches)]
        self.evidence = sum(part.evidence for part in parts if part)

    @property
    def is_linear(self) -> bool:
        if self._split or self._ties.drawn:
            return False
        ((_, resolution, fit),) = self._stretches
        return fit.is_linear and not resolution.step and not any(resolution.closed)

    @property
    def unexplained(self) -> float:
        return self._stretches[0][2].unexplained

    @property
    def limits(self) -> tuple[float, float]:
        return self._stretches[0][1].limits

    def mechanisms(self, bootstrap: Bootstrap, levels: bool) -> list[SmoothMechanism]:
        n = 1 + bootstrap.multipliers.shape[1]
        splits: Sequence[Dichotomies | None] = (
            self._split.models(bootstrap) if self._split else [None] * n
        )
        stretches = []
        for chosen, resolution, fit in self._stretches:
            models = fit.models(bootstrap)
            location = models[0].tables.predict(self._causes.rows[chosen])[:, 0]
            reach = np.array([location.min(), location.max()])
            own = resolution.within_range() if levels else resolution
            stretches.append([Stretch(model, own, reach) for model in models])
        # Where whole numbers are rounded, the middle of a tie is a guess that refits must vary.
        rounds = any(resolution.step for _, resolution, _ in self._stretches)
        positions = np.r_[0.5, 0.5, _midpoints(n - 2)] if rounds else [0.5] * n
        return [
            SmoothMechanism(
                split,
                RankNoise(self._points, tuple(own), int(self._ties.drawn), float(at), self._valley),
            )
            for split, at, *own in zip(splits, positions, *stretches, strict=True)
        ]


def _midpoints(n: int) -> FloatArray:
    return (np.arange(n) + 0.5) / max(n, 1)


def _places(values: FloatArray, points: FloatArray) -> IntArray:
    """Odd on a point, and even between two."""
    return np.asarray(points.searchsorted(values, "left") + points.searchsorted(values, "right"))


def _stays_in_bounds(
    line: LinearMechanism, cells: FloatArray, residuals: FloatArray, limits: tuple[float, float]
) -> bool:
    """Under any mix of the causes and residuals that were seen."""
    if line.slopes is None:
        return False
    effects = line.slopes * (cells - cells[0])
    centre = line.predict(cells[:1])[0, 0]
    least, most = (centre + end(effects, axis=0).sum() + end(residuals) for end in (np.min, np.max))
    return bool(limits[0] <= least and most <= limits[1])
