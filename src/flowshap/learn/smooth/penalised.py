"""Fitting a likelihood under normal priors whose variances are learnt, and may be 0.

Newton steps alternate with a choice of each prior's variance by the evidence (the marginal
likelihood) in Laplace's approximation, as in Tipping and Faul's sparse Bayesian learning (2003).
An optional effect is in the model only while it raises the evidence clearly.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Protocol, Self

import numpy as np

from flowshap.learn.smooth.bootstrap import Bootstrap
from flowshap.learn.smooth.priors import PARTS, Causes, Effect
from flowshap.learn.smooth.screening import suggest
from flowshap.learn.smooth.tables import Tables, Term
from flowshap.types import FloatArray, IntArray

_PRICE, _HYSTERESIS = 2.5, 0.5
"""The log evidence that an optional effect must add. Chance gives that about 1 time in 200."""
_MOST_STEPS, _ATTEMPTS, _LEAST_DAMPING = 40, 12, 1.0
_MOST_HALVINGS, _MOST_DAMPING = 40, 1e12
"""Where a logit has overshot, the likelihood is all but straight, and Newton's step is vast."""
_WORST_MISS = 8.0
"""A refit may lose so many times the likelihood that the quadratic foretold."""
_CHOICES_PER_STEP = 4
_SETTLED, _PATIENCE = 0.2, 3
_SCREENINGS = 5
_LARGE = 100
"""An effect with more coefficients is too dear to decompose at every step."""
_VARIANCES = 10.0 ** np.arange(-1, 9, 0.25)
"""In units of the sampling variance of an effect's best-known coefficient."""
_DOUBTFUL = slice(4, 10)
"""The variances at which an effect may or may not show."""
_DOUBT = 1.25
"""The prior log odds against an optional effect. More would narrow the intervals of a truth with
slight bends too far, and less would widen those of a straight one."""
_LARGEST_VARIANCE = 1e4
_JITTERS = 10.0 ** np.arange(-12, 1, 2)

Layout = dict[tuple[str, Term], slice]
"""Where each table lies among a likelihood's parameters."""


class Likelihood(Protocol):
    rows: FloatArray
    by_row: FloatArray
    """Each row's score for its location, as last derived."""

    def arrange(self, layout: Layout) -> None: ...

    def value(self, theta: FloatArray) -> float: ...

    def derivatives(
        self, theta: FloatArray, multipliers: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        """The value, the score under each column of the rows' `multipliers`, and the
        information."""


@dataclass
class Posterior:
    """Its dicts are by `Effect.key`, for the effects in the model."""

    effects: list[Effect]
    coefficients: dict[Hashable, FloatArray] = field(default_factory=dict)
    variances: dict[Hashable, float] = field(default_factory=dict)
    evidence: float = -np.inf

    @classmethod
    def of(cls, effects: list[Effect], beta: FloatArray, variances: dict[Hashable, float]) -> Self:
        spans = zip(effects, _spans(effects), strict=True)
        return cls(effects, {effect.key: beta[own] for effect, own in spans}, variances)

    @property
    def chosen(self) -> list[Effect]:
        return [effect for effect in self.effects if effect.key in self.variances]

    @property
    def fair_evidence(self) -> float:
        """To compare with a model of another form. The wide priors are meant to leave the fit to
        the data, not to count against a model that has more of them, so here they count as 1."""
        wide = (e for e in self.effects if isinstance(e.variance, float))
        return self.evidence + sum(e.basis.shape[1] * float(np.log(e.variance)) for e in wide) / 2

    def tables(self, part: str) -> dict[Term, FloatArray]:
        tables: dict[Term, FloatArray] = {}
        for effect in self.chosen:
            if effect.part == part:
                table = effect.basis @ self.coefficients[effect.key]
                tables[effect.term] = tables.get(effect.term, 0) + table
        return tables


def fit(likelihood: Likelihood, causes: Causes, start: Posterior) -> Posterior:
    """Interactions and jumps are too many to try all, so the scores say which to try next."""
    # The first look is before a missing interaction can bend the other effects.
    posterior, tried = maximise(likelihood, start, 2), set[Hashable]()
    for screening in range(_SCREENINGS):
        location = Tables.join(causes.axes, [posterior.tables("location")]).predict(likelihood.rows)
        offered = suggest(causes, likelihood.rows, likelihood.by_row, location[:, 0], not screening)
        new = [effect for effect in offered if effect.key not in tried]
        if screening and not new:
            break
        tried |= {effect.key for effect in new}
        kept = [e for e in posterior.effects if e.stays or e.key in posterior.variances]
        posterior = maximise(likelihood, replace(posterior, effects=kept + new))
        if screening and posterior.variances.keys().isdisjoint(effect.key for effect in new):
            break
    return posterior


def refits(likelihood: Likelihood, posterior: Posterior, bootstrap: Bootstrap) -> list[Posterior]:
    """The fit, then each refit, by one Newton step from it. A refit that draws its priors draws
    which effects are in the model too, so those that the data leave in doubt widen the spread."""
    effects, spans = posterior.effects, _spans(posterior.effects)
    basis, found = _arranged(likelihood, effects), [posterior]
    beta = np.concatenate([posterior.coefficients[effect.key] for effect in effects])
    multipliers = np.column_stack([np.ones(len(likelihood.rows)), bootstrap.multipliers])
    value, scores, information = likelihood.derivatives(basis @ beta, multipliers)
    scores, information = basis.T @ scores, basis.T @ information @ basis
    target = scores[:, 0] + information @ beta
    mode = _Quadratic(effects, spans, information, target, posterior.variances)
    drawn = mode.drawn_variances(len(bootstrap.draws_prior), bootstrap.random)
    metric = _metric_of_logs(effects, spans)

    def holds(step: FloatArray) -> bool:
        """The quadratic fails along a ridge, as where most rows are cut off at zero. And it makes
        light of an effect that parts two levels cleanly."""
        miss = value + scores[:, 0] @ step - likelihood.value(basis @ (beta + step))
        return bool(miss <= _WORST_MISS * (1 + step @ information @ step / 2))

    def trials(
        choices: list[dict[Hashable, float]], score: FloatArray, normals: FloatArray
    ) -> Iterator[tuple[FloatArray, dict[Hashable, float]]]:
        """Ever safer steps, each with its priors."""
        for variances in choices:
            precision = _precision(effects, {e.key: np.inf for e in effects} | variances)
            own = target + score + np.sqrt(precision) * normals
            refit = _Quadratic(effects, spans, information, own, variances)
            for damping in np.r_[0, _LEAST_DAMPING * 8.0 ** np.arange(_ATTEMPTS * metric.any())]:
                yield (step := refit.damped(beta, damping * metric)), variances
        yield from ((step / 2**halvings, variances) for halvings in range(1, _ATTEMPTS))

    for draws, variances, score in zip(bootstrap.draws_prior, drawn, scores.T[1:], strict=True):
        normals = draws * bootstrap.random.standard_normal(len(beta))
        tried = trials([*[variances] * int(draws), posterior.variances], score, normals)
        step, variances = next((t for t in tried if holds(t[0])), (0 * beta, posterior.variances))
        found.append(Posterior.of(effects, beta + step, variances))
    return found


def maximise(likelihood: Likelihood, start: Posterior, n_steps: int = _MOST_STEPS) -> Posterior:
    """Levenberg and Marquardt's method. All tables but the location's are logs, and the damping
    holds back just those: the quadratic fails along them, and they can stand in for each other."""
    effects, spans = start.effects, _spans(start.effects)
    basis = _arranged(likelihood, effects)
    beta = np.concatenate(
        [start.coefficients.get(e.key, np.zeros(e.basis.shape[1])) for e in effects]
    )
    fixed = {e.key: e.variance for e in effects if isinstance(e.variance, float)}
    variances = {e.key: 1.0 for e in effects if e.variance == "learnt"} | fixed | start.variances
    metric = _metric_of_logs(effects, spans)
    ones, evidences, damping = np.ones((len(likelihood.rows), 1)), [], _LEAST_DAMPING
    for number in range(n_steps):
        value, score, information = likelihood.derivatives(basis @ beta, ones)
        score, information = basis.T @ score[:, 0], basis.T @ information @ basis
        quadratic = _Quadratic(effects, spans, information, score + information @ beta, variances)
        if number or start.evidence > -np.inf:
            quadratic.choose_variances()
        variances, before = quadratic.variances, value + quadratic.log_occam(beta)
        for attempt in range(_MOST_HALVINGS):
            step = quadratic.damped(beta, damping * metric) / 2 ** max(0, attempt - 2)
            curvature = step @ information @ step
            gained = likelihood.value(basis @ (beta + step)) - value
            if gained >= score @ step - 0.9 * curvature - _SETTLED:
                break
            damping = min(8 * damping, _MOST_DAMPING)
        else:
            step, gained = np.zeros_like(beta), 0.0
        beta, damping = beta + step, max(damping / 3, _LEAST_DAMPING)
        evidences.append(value + gained + quadratic.log_occam(beta))
        still = curvature < 4 * _SETTLED or 0 <= evidences[-1] - before < _SETTLED / 2
        stalled = number >= 2 * _PATIENCE and evidences[-1] < evidences[-1 - _PATIENCE] + 1
        if (still and not attempt and (number or start.evidence > -np.inf)) or stalled:
            break
    return replace(Posterior.of(effects, beta, variances), evidence=evidences[-1])


class _Quadratic:
    """The posterior if the log-likelihood were `target @ β - β @ information @ β / 2`."""

    def __init__(
        self,
        effects: list[Effect],
        spans: list[IntArray],
        information: FloatArray,
        target: FloatArray,
        variances: dict[Hashable, float],
    ) -> None:
        self._effects, self._spans = effects, dict(zip(effects, spans, strict=True))
        self._information, self._target, self.variances = information, target, dict(variances)
        self._solve()

    def choose_variances(self) -> None:
        """Each round sets the variances in the model anew, and adds or drops one effect."""
        free = [effect for effect in self._effects if isinstance(effect.variance, str)]
        for _ in range(_CHOICES_PER_STEP if free else 0):
            offers = {effect: self._best_variance(effect) for effect in free}
            change, most = None, _HYSTERESIS
            for effect, (variance, gain) in offers.items():
                inside, surplus = effect.key in self.variances, gain - _PRICE - effect.price
                if inside:  # halfway, as rivals that all moved at once would overshoot
                    self.variances[effect.key] = float(
                        np.sqrt(variance * self.variances[effect.key])
                    )
                if effect.variance == "optional" and (-surplus if inside else surplus) > most:
                    change, most = effect, abs(surplus)
            if change and self.variances.pop(change.key, None) is None:
                self.variances[change.key] = offers[change][0]
            self._solve()
            if not change:
                break

    def _solve(self) -> None:
        chosen = [effect for effect in self._effects if effect.key in self.variances]
        self._own = dict(zip(chosen, _spans(chosen), strict=True))
        self._inside = inside = np.concatenate([self._spans[effect] for effect in chosen])
        self._precision = precision = _precision(chosen, self.variances)
        self._joint = _Cholesky(self._information[inside][:, inside] + np.diag(precision))
        self.mean = np.zeros(len(self._target))
        self.mean[inside] = self._joint.solve(self._target[inside])
        prices = sum(_PRICE + effect.price for effect in chosen if effect.variance == "optional")
        self._complexity = (self._joint.log_determinant - np.log(precision).sum()) / 2 + prices

    def log_occam(self, beta: FloatArray) -> float:
        """What the priors add to the log-likelihood at `beta` to make the log evidence."""
        return float(-self._precision @ beta[self._inside] ** 2 / 2 - self._complexity)

    def damped(self, beta: FloatArray, damping: FloatArray) -> FloatArray:
        """The step from `beta` toward the mean, with `damping` as a further precision about it."""
        if not damping.any():
            return self.mean - beta
        inside, pull = np.ix_(self._inside, self._inside), self._target + damping @ beta
        found = np.zeros(len(beta))
        precision = (self._information + damping)[inside] + np.diag(self._precision)
        found[self._inside] = _Cholesky(precision).solve(pull[self._inside])
        return found - beta

    def drawn_variances(self, n: int, random: np.random.Generator) -> list[dict[Hashable, float]]:
        """Sets of variances, with each optional effect's from its posterior. Beforehand, one that
        is in the model is as likely to be of any size that could show."""
        sets = [dict(self.variances) for _ in range(n)]
        for effect in (effect for effect in self._effects if effect.variance == "optional"):
            variances, gains = self._gains(effect)
            if effect.key not in self.variances:
                variances, gains = variances[_DOUBTFUL], gains[_DOUBTFUL]
            logs = np.r_[effect.price + _DOUBT, gains - np.log(_DOUBTFUL.stop - _DOUBTFUL.start)]
            bounds = np.cumsum(np.exp(logs - logs.max()))
            ranks = (random.permutation(n) + random.random()) / n
            for own, choice in zip(sets, bounds.searchsorted(ranks * bounds[-1]), strict=True):
                own[effect.key] = float(variances[choice - 1])
                if not choice:
                    del own[effect.key]
        return sets

    def _best_variance(self, effect: Effect) -> tuple[float, float]:
        span = self._spans[effect]
        if len(span) > _LARGE and effect.variance == "learnt":  # MacKay's fixed point
            own, least = self._own[effect], 1 / self._information[span, span].max()
            freedom = len(own) - self._joint.inverse[own, own].sum() / self.variances[effect.key]
            return max(self.mean[span] @ self.mean[span] / freedom, least), 0.0
        # A label's levels keep a variance under which they could show, so their intervals hold.
        variances, gains = (
            a[_DOUBTFUL.start * (effect.variance == "learnt") :] for a in self._gains(effect)
        )
        return float(variances[gains.argmax()]), float(gains.max())

    def _gains(self, effect: Effect) -> tuple[FloatArray, FloatArray]:
        """A range of variances, and the log evidence that the effect adds under each, with all
        other priors as they are."""
        span = self._spans[effect]
        if effect in self._own:
            own = self._own[effect]
            spreads, axes = _eigh(self._joint.inverse[own][:, own])
            known = 1 / np.maximum(spreads, 1e-15 * spreads[-1])
            known, pull = known - 1 / self.variances[effect.key], known * (self.mean[span] @ axes)
        else:
            lines = self._information[span]
            shared = lines[:, self._inside]
            known, axes = _eigh(lines[:, span] - shared @ self._joint.inverse @ shared.T)
            pull = (self._target[span] - shared @ self.mean[self._inside]) @ axes
        # What the other effects already span is no more than rounding.
        real = known > 1e-9 * self._information[span, span].max() + 1e-12
        known, pull = known[real], pull[real]
        variances = np.minimum(_VARIANCES / known.max(initial=1e-12), _LARGEST_VARIANCE)
        grown = variances[:, None] * known
        gains = variances[:, None] * pull**2 / (1 + grown) - np.log1p(grown)
        return variances, gains.sum(axis=1) / 2


def _arranged(likelihood: Likelihood, effects: Sequence[Effect]) -> Any:
    """Lay the effects' tables out for the likelihood. Returns parameters x coefficients."""
    from scipy.sparse import csr_array

    sizes = {(effect.part, effect.term): len(effect.basis) for effect in effects}
    order = sorted(sizes, key=lambda key: PARTS.index(key[0]))
    stops = np.cumsum([sizes[key] for key in order]).tolist()
    layout: Layout = {k: slice(stop - sizes[k], stop) for k, stop in zip(order, stops, strict=True)}
    likelihood.arrange(layout)
    basis = np.zeros((stops[-1], sum(effect.basis.shape[1] for effect in effects)))
    for effect, span in zip(effects, _spans(effects), strict=True):
        basis[layout[effect.part, effect.term], span] = effect.basis
    return csr_array(basis) if max(sizes.values()) > 3 * _LARGE else basis


def _metric_of_logs(effects: Sequence[Effect], spans: Sequence[IntArray]) -> FloatArray:
    """Gives the mean square by which a step moves the tables, but for the location's."""
    metric = np.zeros((spans[-1][-1] + 1,) * 2)
    for effect, own in zip(effects, spans, strict=True):
        if effect.part != "location":
            metric[np.ix_(own, own)] = effect.basis.T @ effect.basis / len(effect.basis)
    return metric


def _spans(effects: Sequence[Effect]) -> list[IntArray]:
    bounds = accumulate((effect.basis.shape[1] for effect in effects), initial=0)
    return [np.arange(*ends) for ends in pairwise(bounds)]


def _precision(effects: Sequence[Effect], variances: dict[Hashable, float]) -> FloatArray:
    return np.repeat([1 / variances[e.key] for e in effects], [e.basis.shape[1] for e in effects])


def _eigh(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Most effects have one coefficient."""
    return (matrix[0], np.ones((1, 1))) if len(matrix) == 1 else np.linalg.eigh(matrix)


class _Cholesky:
    """Of a positive matrix. Most are only solved with, which costs a third of inverting."""

    def __init__(self, matrix: FloatArray) -> None:
        from scipy.linalg.lapack import dpotrf

        self._size = size = np.sqrt(np.abs(matrix.diagonal()))
        for jitter in _JITTERS:
            scaled = matrix / size / size[:, None]
            scaled.flat[:: len(size) + 1] += jitter
            self._factor, failed = dpotrf(scaled)
            if not failed:
                break
        self.log_determinant = 2 * float(np.log(self._factor.diagonal() * size).sum())

    def solve(self, vector: FloatArray) -> FloatArray:
        from scipy.linalg.lapack import dpotrs

        return np.asarray(dpotrs(self._factor, vector / self._size)[0] / self._size)

    @cached_property
    def inverse(self) -> FloatArray:
        from scipy.linalg.lapack import dpotri

        upper = dpotri(self._factor)[0]
        return np.asarray((upper + np.triu(upper, 1).T) / np.outer(self._size, self._size))
