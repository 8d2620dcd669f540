"""The command that explains a column of texts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flowshap as fs
from flowshap.cli import requests
from flowshap.cli.arguments import row_range
from flowshap.cli.console import Console
from flowshap.cli.inputs import load_as_trusted
from flowshap.cli.outputs import TABLES, protect
from flowshap.cli.pictures import PICTURES
from flowshap.errors import FlowshapError
from flowshap.files.data import ColumnSpec, Dialect, infer_together, open_source
from flowshap.files.export import write_table
from flowshap.files.saved import SUFFIX

TEXT_RESULTS = (*TABLES, ".html", SUFFIX)


def run_text(request: requests.Text, paths: Sequence[Path], console: Console) -> None:
    if (request.model is None) == (request.pipeline is None):
        raise FlowshapError("Give either --model or --pipeline.")
    kinds: dict[Any, ColumnSpec] = {request.id: ColumnSpec("identifier")} if request.id else {}
    kinds[request.column] = ColumnSpec("text")
    source = open_source(request.data, list(kinds))
    protect([source.path], paths)
    (data,) = infer_together([(source, list(kinds))], kinds, Dialect())
    frame = data.cursor().take(row_range(request.rows, data.n_rows, source.title))
    texts = frame[request.column].fillna("").set_axis(frame.get(request.id, frame.index))
    model = _model(request, paths)
    console.say(f"Explaining {len(texts):,} texts")
    chosen: dict[str, Any] = {
        "players": request.players.value,
        "output": request.scale and request.scale.value,
        "method": request.method.value,
        "progress": console.progress,
    }
    as_given = {n: getattr(request, n) for n in ("mask", "fill", "tol", "budget", "seed", "n_jobs")}
    write_texts(fs.explain_text(model, texts, **chosen, **as_given), paths, console)


def report_texts(
    request: requests.Report, result: Any, paths: Sequence[Path], console: Console
) -> None:
    texts = fs.TextExplanations.joined([result])
    if drawn := [path for path in paths if path.suffix.lower() in PICTURES]:
        raise FlowshapError(f"Cannot write {drawn[0]}: texts are shown in a report, as .html.")
    rows = row_range(request.rows, len(texts), request.result)
    chosen = texts[rows.start : rows.stop]
    write_texts(chosen, paths, console, title=request.title, max_rows=request.max_rows)


def write_texts(
    result: fs.TextExplanations, paths: Sequence[Path], console: Console, **report: Any
) -> None:
    print(result, flush=True)
    for path in paths:
        if path.suffix.lower() in TABLES:
            write_table([result.to_frame()], path)
        elif path.suffix.lower() == SUFFIX:
            result.save(path)
        else:
            fs.report(result, path, **report)
        console.say(f"Wrote {path}")


def _model(request: requests.Text, paths: Sequence[Path]) -> Any:
    if request.model:
        loaded = load_as_trusted(request.model, request)
        protect([loaded.file, *loaded.also_read.values()], paths)
        return loaded.model
    try:
        from transformers import pipeline
    except ImportError:
        raise FlowshapError('--pipeline needs the text extra: pip install ".[text]"') from None
    return pipeline("text-classification", request.pipeline)
