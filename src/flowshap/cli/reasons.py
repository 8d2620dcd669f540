"""`flowshap reasons`: a table of each declined row's adverse reasons."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import flowshap as fs
from flowshap.cli.approaches import chosen_players, order_file
from flowshap.cli.arguments import assignments
from flowshap.cli.cluster import connected
from flowshap.cli.console import Console
from flowshap.cli.inputs import RunInputs
from flowshap.cli.opening import open_inputs
from flowshap.cli.requests import Reasons, TableLayout
from flowshap.cli.tables import as_text
from flowshap.errors import FlowshapError
from flowshap.files.export import write_table
from flowshap.models.choice import choose_output
from flowshap.types import Frame, Name

_PRINTED_LINES = 20


def run_reasons(request: Reasons, paths: Sequence[Path], console: Console) -> None:
    inputs, _ = open_inputs(request, paths, order_file(request))
    players = chosen_players(request, inputs)
    if inputs.shares_file and request.background_rows is None and request.weights is None:
        if request.background:
            raise FlowshapError(
                "--background is the same table as --data. Give the reference group, such as the "
                "approved, in a file of its own, or choose it with --background-rows or --weights."
            )
        raise FlowshapError("Give the reference group, such as the approved, as --background FILE.")
    labels = _labels(request, inputs)
    with connected(request.scheduler) as on_cluster:
        reference, options = inputs.background()
        rows = inputs.labelled(inputs.data.cursor().take(inputs.rows))
        console.say(f"Comparing with {len(reference):,} reference rows")
        options["progress"] = console.progress
        adverse = _adverse(request.adverse, inputs, rows, options.get("times"))
        if not rows.index.is_unique:
            repeated = rows.index[rows.index.duplicated()][0]
            raise FlowshapError(f"--id {repeated!r} names several rows. Each needs its own.")
        settings = {"adverse": adverse, "labels": labels, **players, **options}
        with on_cluster():
            table = fs.reasons(inputs.model, rows, reference, request.k, **settings)
    print(_summary(table, len(rows)))
    for path in paths:
        wide = request.layout is TableLayout.wide
        write_table([_wide(table, rows.index) if wide else table], path)
        console.say(f"Wrote {path}")


def _labels(request: Reasons, inputs: RunInputs) -> dict[Name, Name]:
    typed = assignments(request.label, "--label", 'a name and its wording: "debt=Too much debt"')
    groups = {text.partition("=")[0].strip() for text in request.group or ()}
    return {name if name in groups else inputs.spell(name): text for name, text in typed.items()}


def _adverse(text: str | None, inputs: RunInputs, rows: Frame, times: Any) -> Hashable | None:
    """A class is typed as text, whatever the model holds it as."""
    output = choose_output(inputs.model, None, rows[inputs.features][:2], times)
    return next((label for label in output.classes or () if str(label) == text), text)


def _wide(table: Frame, index: Any) -> Frame:
    """A line for every row, even one with no reason, as a mail merge needs."""
    columns = {"row": index.to_numpy()}
    for rank in range(1, max(table["rank"], default=1) + 1):
        own = table[table["rank"] == rank].set_index("row").astype({"tied": "boolean"})
        own = own.reindex(index).reset_index(drop=True)
        columns |= {f"{name} {rank}": own[name] for name in ("reason", "points", "tied")}
    return pd.DataFrame(columns)


def _summary(table: Frame, n_rows: int) -> str:
    about = table.attrs
    lines = [
        f"rows    {n_rows:,}, of which {np.count_nonzero(table['rank'] == 1):,} have a reason",
        f"method  {about['method']}",
        f"scale   {about['scale']}, on which {about['adverse']} is adverse",
    ]
    if len(table):
        shown = table[["row", "rank", "reason", "value", "points", "tied"]][:_PRINTED_LINES]
        shown = shown.assign(value=shown["value"].astype(object).where(shown["value"].notna(), ""))
        lines += ["", as_text(shown, index=False)]
    if len(table) > _PRINTED_LINES:
        lines.append(f"and {len(table) - _PRINTED_LINES:,} more")
    return "\n".join(lines)
