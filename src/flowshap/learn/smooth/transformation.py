"""A transformation model: P(Y <= y | x) = Φ(g((h(y) - m(x)) / s(x))).

The location m and the log of the scale s are sums of tables. The transform h and the noise's shape
g rise smoothly, and each stays a straight line unless the data ask for more. So one model holds
additive noise of any shape, noise that multiplies, bounded shares, counts and ordered levels.
"""

from dataclasses import dataclass, replace

import numpy as np

from flowshap.learn.smooth import penalised
from flowshap.learn.smooth.bootstrap import Bootstrap
from flowshap.learn.smooth.packed import Edges
from flowshap.learn.smooth.penalised import Layout, Posterior
from flowshap.learn.smooth.priors import PARTS, Causes, Effect, curves
from flowshap.learn.smooth.tables import Tables, design_of
from flowshap.types import BoolArray, FloatArray

NOISE_KNOTS = np.sinh(np.linspace(-6, 6, 25)) / 2
_NOISE_GRID = np.interp(np.arange(8 * 24 + 1) / 8, range(25), NOISE_KNOTS)
_CURVES, _TRIAL_STEPS = 16, 8
_NEAR_NORMAL = 0.1
_MOST_LOG_SLOPE = 25.0


@dataclass(frozen=True, eq=False)
class Transformation:
    """Its *noise* is (h(y) - m) / s, and its *score* is g of that: a standard normal."""

    tables: Tables
    """The location and the log scale."""
    knots: FloatArray
    heights: FloatArray
    """h at its knots."""
    noise_slopes: FloatArray
    """The slope of g at `NOISE_KNOTS`."""

    @property
    def shape(self) -> tuple[FloatArray, FloatArray]:
        """g on a grid that is fine enough to be read both ways."""
        rises = np.interp(_NOISE_GRID, NOISE_KNOTS, self.noise_slopes)
        sums = np.append(0, np.cumsum(np.diff(_NOISE_GRID) * (rises[1:] + rises[:-1]) / 2))
        return _NOISE_GRID, sums - sums[len(sums) // 2]


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each row's value is known to lie between two ends, which may be infinite."""

    values: FloatArray
    ends: FloatArray
    """Rows x 2."""
    knots: FloatArray
    stepwise: bool
    """Whether the knots are the cuts between all the values, so that each may have a mass of its
    own."""


class TransformationFit:
    def __init__(self, causes: Causes, chosen: BoolArray, intervals: Intervals) -> None:
        """`intervals` are those of the `chosen` rows."""
        self._causes, self._chosen, self._knots = causes, chosen, intervals.knots
        self._values = intervals.values
        self._likelihood = likelihood = _IntervalLikelihood(causes, chosen, intervals)
        effects = [*causes.location(likelihood.rows), *causes.scale, *likelihood.effects]
        starts = likelihood.starts(effects)
        if len(starts) > 1:
            starts = [penalised.maximise(likelihood, start, _TRIAL_STEPS) for start in starts]
        best = max(starts, key=lambda start: start.evidence)
        self.posterior = penalised.fit(likelihood, causes, replace(best, effects=effects))
        widths = np.ptp(intervals.ends, axis=1)
        widths[np.isinf(widths) | intervals.stepwise] = 1
        self.evidence = self.posterior.fair_evidence - causes.weights[chosen] @ np.log(widths)
        """Of densities, but for steps and closed ends, so that it does not hang on the widths."""

    @property
    def is_linear(self) -> bool:
        """Whether the data asked for no more than least squares gives."""
        return all(isinstance(effect.variance, float) for effect in self.posterior.chosen)

    @property
    def unexplained(self) -> float:
        """The spread of h(y) about the location, over its whole spread."""
        model = self._model(self.posterior)
        heights = np.interp(self._values, model.knots, model.heights)
        gaps = heights - model.tables.predict(self._likelihood.rows)[:, 0]
        return float(gaps.std() / heights.std())

    def models(self, bootstrap: Bootstrap) -> list[Transformation]:
        """The fit, then each refit."""
        refits = penalised.refits(self._likelihood, self.posterior, bootstrap.rows(self._chosen))
        return [self._model(posterior) for posterior in refits]

    def _model(self, posterior: Posterior) -> Transformation:
        location, scale, transform, noise = map(posterior.tables, PARTS)
        return Transformation(
            Tables.join(self._causes.axes, [location, scale]),
            self._knots,
            self._likelihood.heights @ _slopes(transform.get((), np.zeros(len(self._knots) - 1))),
            _slopes(noise.get((), np.zeros(len(NOISE_KNOTS)))),
        )


class _IntervalLikelihood:
    """Its parameters are the tables of m and log s, then the log slopes of h and of g."""

    def __init__(self, causes: Causes, chosen: BoolArray, intervals: Intervals) -> None:
        from scipy.special import ndtr, ndtri

        self._causes, self.rows = causes, causes.rows[chosen]
        self._weights = weights = causes.weights[chosen]
        self.by_row: FloatArray = np.zeros(len(weights))
        knots, ends = intervals.knots, intervals.ends
        self._open = np.isinf(ends)
        self._place = np.clip(knots.searchsorted(ends, "right") - 1, 0, len(knots) - 2)
        widths = np.diff(knots)
        self._share = np.where(self._open, 0, ends - knots[self._place]) / widths[self._place]

        order = np.argsort(intervals.values, kind="stable")
        below = np.r_[0, np.cumsum(weights[order])] + weights.mean() / 2
        sides = [intervals.values[order].searchsorted(knots, side) for side in ("left", "right")]
        ranks = np.mean(below[sides], axis=0) / (below[-1] + below[0])
        rises = np.maximum(np.diff(ndtri(ranks)), 1e-3)
        self._mass = np.maximum(np.diff(ranks), 1e-9) / np.maximum(np.diff(ranks), 1e-9).sum()
        self._to_normal = np.log(rises / widths)
        unit = np.exp(-self._mass @ self._to_normal)  # a standard deviation, if they are normal
        self._to_normal += np.log(unit)
        heights = np.tri(len(knots), len(widths), -1) * (widths / unit)
        self.heights = heights - heights[np.abs(ranks - 0.5).argmin()]
        """From the slopes of h to h at its knots."""
        self._bins = np.hstack([self.heights[:-1], np.diag(widths / unit)]).reshape(-1, len(widths))

        self.effects: list[Effect] = []
        if len(widths) > 1:
            self.effects.append(Effect("transform", (), "bends", curves(self._mass, _CURVES)))
        if len(widths) > 2 and intervals.stepwise:
            self.effects.append(Effect("transform", (), "steps", np.eye(len(widths)) - self._mass))
        bell = np.diff(ndtr((NOISE_KNOTS[1:] + NOISE_KNOTS[:-1]) / 2), prepend=0, append=1)
        if len(widths) > 2:
            self.effects.append(Effect("noise", (), "bends", curves(bell, _CURVES)))

    def starts(self, effects: list[Effect]) -> list[Posterior]:
        """The likelihood may have two peaks: a skewed column can have skewed noise, or normal
        noise and a bent transform. So there is a start near each."""
        straight = [effect for effect in effects if effect.part != "transform"]
        shapes = [effect for effect in self.effects if effect.part == "transform"]
        if not shapes or (len(shapes) == 1 and self._mass @ self._to_normal**2 < _NEAR_NORMAL):
            starts = [Posterior(effects)]
        else:
            basis, weights = np.hstack([e.basis for e in shapes]), self._mass + 1 / len(self._mass)
            gram = basis.T * weights @ basis + 1e-4 * np.eye(basis.shape[1])
            found = np.linalg.solve(gram, basis.T @ (weights * self._to_normal))
            by_shape = np.split(found, [shapes[0].basis.shape[1]])
            parts = {e.key: own for e, own in zip(shapes, by_shape, strict=False)}
            variances = {key: max(float(np.mean(own**2)), 0.1) for key, own in parts.items()}
            # Steps of their own mass leave no noise to be additive.
            starts = [Posterior(effects, parts, variances), Posterior(straight)][: 3 - len(shapes)]
        for start in starts:
            heights = self.heights @ _slopes(start.tables("transform").get((), 0 * self._mass))
            ends = heights[self._place] + self._share * np.diff(heights)[self._place]
            middles = ends.mean(axis=1)
            centre = np.average(middles, weights=self._weights)
            spread = np.sqrt(np.average((middles - centre) ** 2, weights=self._weights)) or 1.0
            start.coefficients["location", (), "intercept"] = np.array([centre])
            start.coefficients["scale", (), "intercept"] = np.log([spread])
        return starts

    def arrange(self, layout: Layout) -> None:
        starts = {
            part: {term: own.start for (kind, term), own in layout.items() if kind == part}
            for part in ("location", "scale")
        }
        self._designs = [design_of(self._causes.axes, own, self.rows) for own in starts.values()]
        self._n_linear = max(own.stop for (kind, _), own in layout.items() if kind in starts)
        self._curves = layout.get(("transform", ())), layout.get(("noise", ()))
        self._edges = Edges(self._n_linear + 2 * self._place, self._share, self._open)

    def value(self, theta: FloatArray) -> float:
        return self._run(theta, np.empty((len(self.rows), 0)))[0]

    def derivatives(
        self, theta: FloatArray, multipliers: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        value, scores, half, chain = self._run(theta, multipliers)
        n = self._n_linear
        scores = np.vstack([scores[:n], chain.T @ scores[n:]])
        half = np.vstack([half[:n], chain.T @ half[n:]])
        half = np.hstack([half[:, :n], half[:, n:] @ chain])
        return value, scores, half + half.T

    def _run(
        self, theta: FloatArray, multipliers: FloatArray
    ) -> tuple[float, FloatArray, FloatArray, FloatArray]:
        """The kernel reads h and g at their knots; the last array is those by the log slopes."""
        from scipy.linalg import block_diag

        from flowshap.learn.smooth.kernels import transformation

        maps = self._bins, np.vstack([_integral(NOISE_KNOTS), np.eye(len(NOISE_KNOTS))])
        parts = [
            to_knots * (_slopes(theta[own]) if own else 1)
            for to_knots, own in zip(maps, self._curves, strict=True)
        ]
        flat = np.concatenate([theta[: self._n_linear], *(part.sum(axis=1) for part in parts)])
        size = len(flat) if multipliers.shape[1] else 0
        scores, half = np.zeros((size, multipliers.shape[1])), np.zeros((size, size))
        location, scale = self._designs
        value = transformation(
            location, scale, self._edges, NOISE_KNOTS, self._weights, flat,
            multipliers, scores, half, self.by_row,
        )  # fmt: skip
        kept = [p if own else p[:, :0] for p, own in zip(parts, self._curves, strict=True)]
        return value, scores, half, block_diag(*kept) if size else half


def _slopes(logs: FloatArray) -> FloatArray:
    return np.exp(np.clip(logs, -_MOST_LOG_SLOPE, _MOST_LOG_SLOPE))


def _integral(knots: FloatArray) -> FloatArray:
    """From slopes at the knots to the function that has them, and is 0 at the middle one."""
    steps = np.diff(knots)[:, None] / 2 * (np.eye(len(knots))[1:] + np.eye(len(knots))[:-1])
    sums = np.vstack([np.zeros(len(knots)), steps.cumsum(axis=0)])
    return np.asarray(sums - sums[len(knots) // 2])
