"""`flowshap report`: a saved result as a report, a picture or a table."""

from collections.abc import Sequence
from pathlib import Path

import flowshap as fs
from flowshap.cli import requests
from flowshap.cli.arguments import listed, row_range
from flowshap.cli.console import Console
from flowshap.cli.outputs import Outputs, protect
from flowshap.cli.pictures import picture_settings
from flowshap.cli.requests import View
from flowshap.cli.saved import holding
from flowshap.cli.text import report_texts
from flowshap.errors import FlowshapError
from flowshap.files.saved import load_result


def run_report(request: requests.Report, paths: Sequence[Path], console: Console) -> None:
    protect([request.result], paths)
    picture = picture_settings(request, paths)
    result = load_result(holding(request.result, "result"))
    if request.view is not View.edges and not isinstance(result, fs.FlowExplanation):
        raise FlowshapError(f"--view is for flows, and {request.result} credits features.")
    extras = {
        "reasons": request.reasons and request.reasons.value,
        "output_names": listed(request.output_names) or None,
    }
    is_text = isinstance(result, fs.TextExplanation | fs.TextExplanations)
    if any(extras.values()) and (is_text or all(p.suffix.lower() != ".html" for p in paths)):
        raise FlowshapError("--reasons and --output-names are for a table's report: -o FILE.html.")
    if is_text:
        report_texts(request, result, paths, console)
        return
    rows = row_range(request.rows, result.n_rows, request.result)
    if len(rows) < result.n_rows:
        result = result.rows(slice(rows.start, rows.stop))
    settings = {"title": request.title, "max_rows": request.max_rows, **extras}
    outputs = Outputs(paths, request.view, request.layout, console, settings, picture)
    outputs.show(result, request.top)
