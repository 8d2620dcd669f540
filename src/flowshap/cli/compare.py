"""`flowshap compare`: approaches ranked on rows that the background lacks."""

from collections.abc import Sequence
from pathlib import Path

import flowshap as fs
from flowshap.cli import requests
from flowshap.cli.approaches import chosen_players, order_file, typed_approaches
from flowshap.cli.arguments import row_range
from flowshap.cli.cluster import connected
from flowshap.cli.console import Console
from flowshap.cli.opening import open_inputs
from flowshap.cli.outputs import write_each
from flowshap.cli.tables import as_text
from flowshap.errors import FlowshapError


def run_compare(request: requests.Compare, paths: Sequence[Path], console: Console) -> None:
    inputs, _ = open_inputs(request, paths, order_file(request))
    players = chosen_players(request, inputs)
    scored, approaches = inputs.rows, typed_approaches(request.approach, request) or None
    if inputs.shares_file:
        held = row_range(request.background_rows, inputs.data.n_rows, request.data)
        if max(scored.start, held.start) < min(scored.stop, held.stop):
            raise FlowshapError(
                "Rows that are in the background would flatter the approaches that memorise. Give "
                "another --background, or split the file: --rows :200 --background-rows 200:"
            )
    with connected(request.scheduler) as on_cluster:
        background, options = inputs.background()
        rows = inputs.labelled(inputs.data.cursor().take(scored))
        console.say(f"Scoring on {len(rows):,} rows")
        options["progress"] = console.progress
        with on_cluster():
            table = fs.compare(inputs.model, rows, background, approaches, **players, **options)
    print(as_text(table, index=False))
    write_each(paths, table, lambda path: fs.plots.save_picture(table, path), console)
