"""Values of words under a sentiment model, beside shap's text explainer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import shap
from scipy.special import expit

import flowshap as fs
from benchmarks import sentiment
from benchmarks.harness import Table, from_all_worths, ratio, rmse

_SEEDS = 10


def run(data: Path) -> list[Table]:
    table = Table(
        "Words under a sentiment model",
        f"DistilBERT tuned on SST-2, on {len(sentiment.SENTENCES)} model-written sentences of 7 to "
        "12 words, none of which a setting was tuned on. Absent words are masked. Both explainers "
        "read the model's outputs from one table of all coalitions, which also gives the true "
        "Shapley values. shap is `Explainer(model, tokenizer)` with its defaults. It computes Owen "
        "values along a tree of the words, so more calls would not bring it closer. flowshap "
        "gets no more calls than shap made for each sentence, counting its checks, and "
        f"{_SEEDS} seeds. The error is the RMSE over all words. The second line of each output has "
        "flowshap's default budget and `tol`, as for a pipeline.",
        [
            *("output", "flowshap's calls", "calls per sentence, shap", "flowshap"),
            *("error, shap", "flowshap", "lower by", "by sentence", "95% intervals hold"),
        ],
    )
    for output, link in (("probability", expit), ("log odds", np.asarray)):
        models = [_Tabled(text, link(sentiment.log_odds(text))) for text in sentiment.SENTENCES]
        truths = [from_all_worths(model.worths) for model in models]
        peer = [_shap(model) for model in models]
        peer_gaps = [values - truth for (values, _), truth in zip(peer, truths, strict=True)]
        for calls, limits in (("as shap's", [n for _, n in peer]), ("default", [None] * len(peer))):
            runs = [_ours(*job) for job in zip(models, truths, limits, strict=True)]
            gaps, held, spent = zip(*runs, strict=True)
            errors = rmse(np.hstack(peer_gaps)), rmse(np.hstack(gaps))
            each = [rmse(a) / max(rmse(b), 1e-12) for a, b in zip(peer_gaps, gaps, strict=True)]
            spread = f"{min(each):.1f}x to {max(each):.1f}x" if limits[0] else None
            table.add(
                *(output, calls, np.mean([n for _, n in peer]), np.mean(spent), *errors),
                *(ratio(*errors), spread, f"{np.concatenate(held).mean():.1%}"),
            )
    return [table]


class _Tabled:
    """The model of one sentence, which counts its calls."""

    def __init__(self, text: str, worths: np.ndarray) -> None:
        self.text, self.worths, self.n_calls = text, worths, 0

    def __call__(self, texts: Any) -> np.ndarray:
        self.n_calls += len(texts)
        written = [text.replace("]", "] ").split() for text in texts]
        return self.worths[(np.array(written) != "[MASK]") @ (1 << np.arange(len(written[0])))]

    def counted(self, work: Callable[[], Any]) -> tuple[Any, int]:
        self.n_calls = 0
        return work(), self.n_calls


def _shap(model: _Tabled) -> tuple[np.ndarray, int]:
    explainer = shap.Explainer(model, sentiment.tokenizer())
    return model.counted(lambda: explainer([model.text], silent=True).values[0][1:-1])


def _ours(model: _Tabled, truth: np.ndarray, most: int | None) -> tuple[Any, Any, float]:
    """The gaps to the truth, whether the intervals of sampled values held it, and the calls."""
    # Four calls go to two checks, the whole text and the base.
    settings: Any = {"budget": most - 4, "tol": 0} if most else {}
    settings |= {"mask": "[MASK]", "method": "sampled"}
    gaps, held, calls = [], [], []
    for seed in range(_SEEDS):
        (result,), n_calls = model.counted(
            lambda seed=seed: fs.explain_text(model, model.text, seed=seed, **settings)
        )
        assert most is None or n_calls <= most
        gaps.append(result.values - truth)
        held.extend((np.abs(gaps[-1]) <= 1.96 * result.error_std)[result.error_std > 0])
        calls.append(n_calls)
    return np.array(gaps), np.array(held, dtype=bool), float(np.mean(calls))
