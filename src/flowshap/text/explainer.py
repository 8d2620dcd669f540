"""`explain_text`: credit on the words or sentences of each text."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from flowshap import limits
from flowshap.data.table import Table
from flowshap.engine.explainer import versions
from flowshap.errors import FlowshapError, warn
from flowshap.models.outputs import Scale
from flowshap.options import Method, Options
from flowshap.results.texts import TextExplanation, TextExplanations, cells_of
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.parallel import count_workers, map_chunks, progress_bar
from flowshap.text.fill import Filler
from flowshap.text.games import FilledGame, MaskedGame
from flowshap.text.model import TextModel, is_pipeline, require_readable
from flowshap.text.splitting import Span, Splitting, splitter
from flowshap.types import AnyArray
from flowshap.values import kriging
from flowshap.values.estimator import CoalitionCosts, CoalitionEstimator
from flowshap.values.orderings import Nested

_EXACT_UP_TO = 1 << 12
_BUDGET, _BUDGET_WITH_FILL, _BUDGET_PER_PLAYER = 4096, 1024, 32
_TOL_WITH_FILL = 0.2
_LONGEST_PLAN_KEPT = 64
_DRAWS_PER_BASE_DRAW, _FEWEST_BASE_DRAWS = 16, 32


def explain_text(
    model: Any,
    texts: Iterable[str] | str,
    *,
    players: Splitting = "words",
    mask: str | None = None,
    fill: Any = None,
    output: Scale | None = None,
    method: Method = "auto",
    tol: float | None = None,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> TextExplanations:
    """Share each text's prediction, less that with all its words absent, among its words.

    Args:
        model: A function from a list of texts to a number, or one per class, for each; a
            transformers pipeline; or a scikit-learn Pipeline that was fitted on texts.
        players: "words", "sentences", or a compiled regular expression that matches each player.
        mask: What stands in for an absent player; "" drops it. By default it is a pipeline's own
            mask token, and for other models "".
        fill: A masked language model, by name, by folder or loaded. Absent words are then drawn
            from it, given the rest of the text.
        output: "raw" for a classifier's logits.
        budget: The most texts that the model gets for each explained one, besides the text itself
            and those for its base.
    """
    asked: Any = {"method": method, "tol": tol, "budget": budget, "seed": seed}
    options = Options.of(asked | {"n_jobs": n_jobs, "progress": progress})
    options.refuse_unused_tol()
    if fill is not None and (mask is not None or method == "exact"):
        other = 'method="exact"' if mask is None else "`mask`"
        raise FlowshapError(f"`fill` draws absent words at random, so leave out {other}.")
    if not isinstance(mask, str | None):
        raise FlowshapError(f'`mask` is the text that stands in for a word, or "", not {mask!r}.')
    listed, index = _read(texts)
    spans = list(map(splitter(players), listed))
    for position, own in enumerate(spans):
        limits.WORDS.check(len(own), f"Text {position}")
    require_readable(model, listed)
    filler = None if fill is None else Filler(fill)
    if filler:
        filler.require_readable(listed)
    info = {"players": players if isinstance(players, str) else "matches"}
    solver = _TextSolver(model, output, listed[:2], mask, filler, options, info)
    solver.estimator(max(map(len, spans)))  # a budget that is too small is refused now
    jobs, parts = [(listed[i], spans[i], index[[i]]) for i in range(len(listed))], []
    with progress_bar(len(jobs), progress) as bar:
        for part in map_chunks(solver.solve, jobs, count_workers(n_jobs, False), False):
            parts.append(part)
            bar.update()
    result = TextExplanations(tuple(parts))
    if unfinished := np.count_nonzero(~result.converged):
        warn(
            f"{unfinished:,} of {len(parts):,} texts used up their budget before reaching "
            "`tol`; `converged` marks them and `error_std` still holds. Raise `budget` or `tol`."
        )
    return result


class _TextSolver:
    def __init__(
        self,
        source: Any,
        scale: str | None,
        trial: list[str],
        mask: str | None,
        filler: Filler | None,
        options: Options,
        info: Mapping[str, Any],
    ) -> None:
        self._model, self._filler = TextModel.of(source, scale, trial), filler
        own_mask = source.tokenizer.mask_token if is_pipeline(source) else None
        self._mask = (own_mask or "") if mask is None else mask
        if filler and not options.tol_given:
            options = replace(options, tol=_TOL_WITH_FILL)
        self._options, self._estimators = options, dict[int, CoalitionEstimator]()
        # A transformer is too slow to go through coalitions that a sample would not need.
        self._exact_up_to = 0 if is_pipeline(source) or options.method != "auto" else _EXACT_UP_TO
        absent = {"fill": filler.name} if filler else {"mask": self._mask}
        named = {"model": type(source).__name__, "seed": options.seed, "tol": options.tol}
        self._info = {**info, **absent, **named, "versions": dict(versions())}

    def estimator(self, n_players: int) -> CoalitionEstimator:
        n = max(n_players, 1)
        if n not in self._estimators:
            budget, drawn = self._budget(n), self._filler is not None
            kriged = not drawn and n <= kriging.MOST_PLAYERS and budget <= kriging.MOST_COALITIONS
            costs = CoalitionCosts(drawn, 0 if drawn else self._exact_up_to, budget, kriged=kriged)
            options = replace(self._options, budget=budget)
            if n > _LONGEST_PLAN_KEPT:
                return CoalitionEstimator(Nested.flat(n), costs, options)
            self._estimators[n] = CoalitionEstimator(Nested.flat(n), costs, options)
        return self._estimators[n]

    def solve(self, job: tuple[str, list[Span], AnyArray]) -> TextExplanation:
        (text, spans, index), model = job, self._model
        n, estimator = len(spans), self.estimator(len(spans))
        game: MaskedGame | FilledGame
        if self._filler and n:
            n_base = max(_FEWEST_BASE_DRAWS, self._budget(n) // _DRAWS_PER_BASE_DRAW)
            game = FilledGame(model, text, spans, self._filler, n_base, self._options.seed)
        else:
            game = MaskedGame(model, text, spans, self._mask)
        estimate = Estimate.exact(np.zeros((1, 0, model.n_outputs)))
        estimate = estimator.estimate(game) if n else estimate
        every = estimator.complete or (not self._filler and not estimate.error.any())
        kind = "sampled" if n and (self._filler or not every) else "exact"
        how = "filled" if self._filler else "masked" if self._mask else "dropped"
        return TextExplanation(
            credit=estimate.values,
            # The base has the coefficient -1 / n in every player's value.
            error=np.hypot(estimate.error, game.base_error / max(n, 1)),
            base=game.base,
            output=game.output,
            row_converged=estimate.converged,
            row_cost=np.array([game.n_calls]),
            index=index,
            cells=cells_of(text, spans),
            method=f"{kind} ({'every coalition' if every else 'sampled coalitions'}, {how})",
            scale=model.output.scale,
            classes=model.classes,
            info=self._info | {"budget": self._budget(n)},
            text=text,
            spans=tuple(spans),
        )

    def _budget(self, n_players: int) -> int:
        if self._options.budget_given or self._options.method == "exact":
            return self._options.budget
        return max(_BUDGET_WITH_FILL if self._filler else _BUDGET, _BUDGET_PER_PLAYER * n_players)


def _read(texts: Any) -> tuple[list[str], AnyArray]:
    """The texts, and a label for each: a pandas index, or its position."""
    flat = len(getattr(texts, "shape", (0,))) == 1 and not isinstance(texts, Mapping | set | bytes)
    if not (flat and hasattr(texts, "__iter__")):
        raise FlowshapError(
            f"`texts` is a list of texts or one column of them, not a {type(texts).__name__}."
        )
    given = texts.to_pylist() if hasattr(texts, "to_pylist") else texts
    listed = [given] if isinstance(given, str) else list(given)
    if not listed:
        raise FlowshapError("There are no texts in `texts`.")
    for position, text in enumerate(listed):
        if not isinstance(text, str):
            raise FlowshapError(
                f'Text {position} is {repr(text)[:60]}, not a string. For a missing text, give "".'
            )
    labelled = isinstance(texts, pd.Series)
    index = Table(texts.to_frame(0), "texts").index if labelled else np.arange(len(listed))
    return [str(text) for text in listed], index
