"""Results as tables: for files, and in short for the terminal."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from flowshap.cli.requests import TableLayout, View
from flowshap.results.base import Result
from flowshap.results.choices import choice_notes, choice_table
from flowshap.results.concat import joined_method
from flowshap.results.coverage import Coverage
from flowshap.results.diagram import Diagram
from flowshap.results.flow import FlowExplanation
from flowshap.results.interactions import InteractionExplanation
from flowshap.results.intervals import interval_columns, printed
from flowshap.types import Frame

_CREDITS_PER_PIECE = 250_000


def viewed(result: Result, view: View) -> Result:
    """A flow's credit by node, if that is asked for; or main effects and pairs."""
    if isinstance(result, InteractionExplanation):
        return result.pairs()
    return result if view in (View.edges, View.paths) else getattr(result, view.value)()


def table_pieces(result: Result, view: View, layout: TableLayout, errors: bool) -> Iterator[Frame]:
    """A long table is many times the result's size, so it is built a few rows at a time."""
    step = max(1, _CREDITS_PER_PIECE // max(1, result.row_size))
    for start in range(0, max(result.n_rows, 1), step):
        piece = viewed(result.rows(slice(start, start + step)), view)
        if isinstance(piece, FlowExplanation) and view is View.paths:
            yield piece.paths()
        elif layout is TableLayout.long:
            yield _long(piece)
        else:
            yield _wide(piece, errors)


def _long(result: Result) -> Frame:
    table = result.to_frame()
    if "value" in table and not result.cells.all_floats:
        table["value"] = table["value"].astype(object)  # even where a piece has no label in it
    return table


def _wide(result: Result, errors: bool) -> Frame:
    """A line per row (and class) that adds up: base + credits = prediction."""
    credit = result.to_frame(wide=True).rename(columns=str)
    n_outputs = len(result.base)
    front: dict[str, Any] = {
        **credit.index.to_frame(index=False),
        "base": result.bases.ravel(),
        result.outcome: result.output.ravel(),
    }
    columns = {name: column.to_numpy() for name, column in credit.items()}
    back: dict[str, Any] = {}
    extras = interval_columns(result.credit, result.error, result.fit_error) if errors else {}
    for kind, array in (extras | result.range_columns).items():
        by_term = array.transpose(1, 0, 2).reshape(len(credit.columns), -1)
        back |= {f"{name} {kind}": own for name, own in zip(credit, by_term, strict=True)}
    if errors:
        back["converged"] = np.repeat(result.row_converged, n_outputs)
    front, back = ({_unused(k, columns): v for k, v in part.items()} for part in (front, back))
    return pd.DataFrame(front | columns | back)


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"_{name}"
    return name


class Summary:
    """Running totals over chunks."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.n_rows = self.n_unfinished = 0
        self.coverage = Coverage(sampling=False, fit=False, fit_left_out=False)
        self._sums: Any = 0.0
        self._moved: Any = 0.0
        self._diagram: Diagram | None = None
        self._bases: Any = 0.0
        self._bases_differ = False
        self._last: Result
        self._methods: dict[str, None] = {}

    def add(self, chunk: Result) -> None:
        moved = self.n_rows > 0 and not np.allclose(chunk.base, self._last.base, atol=0)
        self._bases_differ |= moved or chunk.row_base is not None
        self._bases += chunk.base * chunk.n_rows
        self._last = shown = viewed(chunk, self._view)
        summed = shown.credit, np.abs(shown.credit), shown.half_width, shown.below + shown.above
        self._sums += np.stack([array.sum(axis=0) for array in summed])
        if isinstance(chunk, FlowExplanation) and chunk.choice_credit is not None:
            self._diagram = chunk.diagram
            self._moved += chunk.choice_credit.mean(axis=2).sum(axis=0)
        self.n_rows += chunk.n_rows
        self.n_unfinished += int(np.count_nonzero(~chunk.row_converged))
        self.coverage |= chunk.coverage
        self._methods[chunk.method] = None

    def text(self, top: int) -> str:
        last = self._last
        background = last.info.get("background_rows")
        against = f", {background:,} distinct in the background" if background else ""
        start, outcome = last.printed_ends
        base = "mean base" if self._bases_differ else start
        lines = [
            f"of      {last.subject}"
            if last.compared
            else f"rows    {self.n_rows:,} explained{against}",
            f"method  {self.coverage.qualified(joined_method(self._methods))}",
            f"scale   {last.scale_label}",
            *[f"view    {last.view_name}"] * bool(last.view_name),
        ]
        for output, label in enumerate(last.output_labels):
            title = f"class {label}: " if last.classes or len(last.base) > 1 else ""
            title = f"surviving past {label}: " if last.info.get("survival") else title
            title = f"{label}: " if last.info.get("forecast") else title
            end = f", {outcome} {last.output[0, output]:.6g}" if self.n_rows == 1 else ""
            end += f", gap {last.gap_text(output)}" if last.compared else ""
            level = self._bases[output] / self.n_rows
            lines += ["", f"{title}{base} {level:.6g}{end}", *self._table(output, top)]
        notes = self.coverage.notes(bool(top and self._sums[2].any()))
        if top and self._sums[3].any():
            notes.append("The span is how far a credit differs among the graphs that are allowed.")
        if self._diagram and top:
            notes += choice_notes(choice_table(self._diagram, self._moved / self.n_rows))
        return "\n".join(lines + [""] * bool(notes) + notes)

    def _table(self, output: int, top: int) -> list[str]:
        last = self._last
        mean, size, half_width, span = self._sums[..., output] / self.n_rows
        parts, total = last.strongest_terms(size, top)
        labels, lines = last.term_labels, []
        for term in parts + total:
            # The ± is the mean of the rows' own, as their errors do not average out.
            credit, half = printed(mean[term], half_width[term])
            line = {"credit": credit}
            if self.n_rows > 1:
                amount, half = printed(size[term], half_width[term])
                credit = printed(mean[term], half_width[term], like=size[term])[0]
                line = {"mean |credit|": amount, "mean credit": credit}
            line |= {"±": half or "0"} if self._sums[2].any() else {}
            lines.append(
                line | {"graphs span": f"{span[term]:.2g}"} if self._sums[3].any() else line
            )
        table = pd.DataFrame(lines, [str(labels[term]) for term in parts + total])
        rest = [f"and {len(labels) - len(table)} more"] * (len(labels) > len(table))
        return [as_text(table), *rest] if top else []


def as_text(table: Frame, index: bool = True) -> str:
    return str(table.to_string(index=index, float_format="{:.4g}".format, col_space=11))
