"""The HTML report: one file that needs no network."""

import os
from collections.abc import Sequence
from pathlib import Path

from flowshap.errors import FlowshapError
from flowshap.files.atomic import replacing
from flowshap.graph.check import GraphCheck
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.results.reasons import Direction
from flowshap.results.texts import TextExplanation, TextExplanations
from flowshap.types import Frame


def report(
    result: Explanation | FlowExplanation | TextExplanations,
    path: str | os.PathLike[str],
    check: GraphCheck | None = None,
    *,
    title: str | None = None,
    max_rows: int | None = None,
    reasons: Direction | Frame | None = None,
    output_names: Sequence[str] | None = None,
) -> Path:
    """Write a page on which a reviewer can explore `result`, and return its path.

    The summary holds means and standard deviations over all rows. The first `max_rows` can also
    be opened one by one, **so the file holds their data**. By default that is as many as keep it
    under 10 MB, up to 5,000; `max_rows=0` gives the summary alone.

    Args:
        check: What `graph.check(data)` returned.
        reasons: Each row's adverse reasons: the table from `flowshap.reasons` or, for marginal
            values, whether "higher" or "lower" outputs are adverse.
        output_names: What to call the model's targets or classes, in its order.
    """
    from flowshap.reporting.page import render, require_inputs, require_page
    from flowshap.reporting.texts import render_texts

    require_page(path)
    if isinstance(result, TextExplanation | TextExplanations):
        if check is not None:
            raise FlowshapError("`check` is about a graph, and texts have none. Leave it out.")
        if reasons is not None or output_names is not None:
            raise FlowshapError("A report of texts takes no `reasons` or `output_names`.")
        page = render_texts(TextExplanations.joined([result]), title, max_rows)
    else:
        require_inputs(result, check, max_rows)
        page = render(result, check, title, max_rows, reasons, output_names)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return Path(path).expanduser()
