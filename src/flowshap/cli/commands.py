"""Which function runs each command. Each checks what is cheap to check before any long work."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flowshap.cli import requests
from flowshap.cli.compare import run_compare
from flowshap.cli.console import Console
from flowshap.cli.demo import run_demo
from flowshap.cli.explaining import run_apply, run_explain, run_fit_explainer, run_flow
from flowshap.cli.forecast import run_forecast
from flowshap.cli.gap import run_gap
from flowshap.cli.graphs import run_check, run_fit_graph
from flowshap.cli.outputs import RESULTS, TABLES, claimed
from flowshap.cli.pictures import PICTURES
from flowshap.cli.reasons import run_reasons
from flowshap.cli.report import run_report
from flowshap.cli.text import TEXT_RESULTS, run_text
from flowshap.files.saved import SUFFIX


def run(request: Any) -> None:
    if isinstance(request, requests.Demo):
        run_demo(Path("flowshap-demo"))
        return
    # The frames carry names for our own matching; such a model takes them in --features' order.
    warnings.filterwarnings("ignore", "X has feature names, but")
    perform, suffixes = _COMMANDS[type(request)]
    out = request.out
    if isinstance(request, requests.Report):
        out = out or [request.result.with_suffix(".html")]
    with claimed(out, suffixes) as paths:
        perform(request, paths, Console(request.quiet))


_COMMANDS: dict[type, tuple[Callable[..., None], Sequence[str]]] = {
    requests.Flow: (run_flow, RESULTS),
    requests.Explain: (run_explain, RESULTS),
    requests.Gap: (run_gap, RESULTS),
    requests.Reasons: (run_reasons, TABLES),
    requests.Forecast: (run_forecast, RESULTS),
    requests.Text: (run_text, TEXT_RESULTS),
    requests.Compare: (run_compare, TABLES + PICTURES),
    requests.Check: (run_check, TABLES + PICTURES),
    requests.Report: (run_report, RESULTS),
    requests.FitGraph: (run_fit_graph, (SUFFIX,)),
    requests.FitFlow: (run_fit_explainer, (SUFFIX,)),
    requests.FitExplain: (run_fit_explainer, (SUFFIX,)),
    requests.Apply: (run_apply, RESULTS),
}
"""Each with the files that it can write."""
