"""The report of explained texts."""

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.plots import words
from flowshap.plots.amounts import require_count
from flowshap.plots.text import coloured_texts
from flowshap.reporting.payload import FEWEST_SUMMARISED
from flowshap.reporting.statement import settings
from flowshap.reporting.templates import assets, filled
from flowshap.reporting.views import without_rounding
from flowshap.results.texts import TextExplanations

_MOST_CREDITS, _MOST_TEXTS = 60_000, 5_000
"""By default, which keeps the page under 10 MB."""
_WORDS_IN_SUMMARY = 20


def render_texts(result: TextExplanations, title: str | None, max_rows: int | None) -> str:
    """Where texts are left out, the summary names only words that many texts share."""
    require_count(max_rows, "max_rows", least=0)
    if not len(result):
        raise FlowshapError("report has nothing to show: the result is empty.")
    if max_rows is None:
        sizes = np.cumsum([part.credit.size + len(part.text) // 100 for part in result.parts])
        max_rows = int(np.clip(sizes.searchsorted(_MOST_CREDITS), 1, _MOST_TEXTS))
    shown, summary = result.parts[:max_rows], result.by_word()
    if len(shown) < len(result):
        summary = summary[summary.texts >= FEWEST_SUMMARISED]
    means = without_rounding(summary["credit"].to_numpy(), summary["credit"].abs().max())
    summary = summary.assign(high=summary["high"] - summary["credit"] + means, credit=means)
    lines = [
        (line["word"], line.get("class"), line["texts"], words.amount(mean, line["high"] - mean))
        for line in summary.head(_WORDS_IN_SUMMARY).to_dict("records")
        for mean in [line["credit"]]
    ]
    first = result.parts[0]
    return filled(
        "texts.html",
        title=title or "Shapley value report",
        n_texts=len(result),
        n_shown=len(shown),
        fewest=FEWEST_SUMMARISED,
        player={"words": "word", "sentences": "sentence"}.get(first.info["players"], "match"),
        scale=words.scale_name(first) if len(first.base) == 1 else f"{first.scale} of each class",
        several=len(first.base) > 1,
        lines=lines,
        texts=coloured_texts(shown) if shown else "",
        info=first.info,
        n_sampled=sum(part.coverage.sampling for part in result.parts),
        n_unfinished=np.count_nonzero(~result.converged),
        settings={key: value for key, value in settings(first).items() if key != "budget"},
        style=assets("page.css"),
    )
