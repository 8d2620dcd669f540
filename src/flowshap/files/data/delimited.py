"""CSV and TSV. Arrow reads regular rows quickly; from the first odd one, Python's reader does."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from flowshap.errors import FlowshapError
from flowshap.files.data.source import BLOCK_ROWS, Grid, RawRows
from flowshap.files.header import readings_of, records
from flowshap.files.paths import open_text
from flowshap.types import Name

_BLOCK_BYTES = 1 << 21
_MOST_BLOCK_BYTES = 1 << 24


class Delimited(Grid):
    def __init__(self, path: Path, names: Collection[Name]) -> None:
        self.path, self.title = path, str(path)
        with open_text(path) as text:
            self._encoding, head = text.encoding, text.read(_BLOCK_BYTES)
        self._row_bytes = len(head) // (head.count("\n") + 1)
        readings = readings_of(head)
        self._separator = self._headers(readings, names)[0].reading
        self.usual_mark = "." if self._separator == "," else None
        top = readings[self._separator][: self.header_row + 1]
        # Arrow skips lines rather than rows, and takes a quote after a space for text.
        self._suits_arrow = f'{self._separator} "' not in head and not any(
            "\n" in cell for row in top for cell in row
        )

    def _all_columns(self) -> Iterator[RawRows]:
        done = self.header_row + 1
        if self._suits_arrow:
            with suppress(pa.ArrowInvalid, UnicodeError):
                for block in self._arrow_reader():
                    if any(map(_has_line_break, block.columns)):
                        break
                    yield RawRows(block.columns, np.arange(len(block)) + done + 1)
                    done += len(block)
                else:
                    return
        yield from self._from_records(self._records_after(done))

    def _arrow_reader(self) -> Any:
        names = [str(position) for position in range(len(self.header))]
        return pyarrow.csv.open_csv(
            pa.OSFile(str(self.path)),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=max(_BLOCK_BYTES, min(self._row_bytes * BLOCK_ROWS, _MOST_BLOCK_BYTES)),
                skip_rows=self.header_row + 1,
                column_names=names,
                encoding=self._encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _records_after(self, done: int) -> Iterator[tuple[int, Sequence[str]]]:
        number = done
        with open_text(self.path) as file:
            try:
                rows = islice(records(file, self._separator), done, None)
                for number, cells in enumerate(rows, done + 1):
                    if any(map(str.strip, cells)):
                        yield number, self._fitted(cells, number)
            except csv.Error as error:
                raise self._open_quote(number + 1) from error

    def _fitted(self, cells: list[str], number: int) -> list[str]:
        width = len(self.header)
        if "\n" in "".join(cells):
            later_lines = [line for cell in cells for line in cell.splitlines()[1:]]
            if any(line.count(self._separator) >= width - 1 for line in later_lines):
                raise self._open_quote(number)
        if len(cells) == width:
            return cells
        if any(self.header[len(cells) :]) or any(map(str.strip, cells[width:])):
            shown = self._separator.join(cells)[:80]
            raise FlowshapError(
                f"Row {number} of {self.title} has {len(cells)} cells, and its header {width}: "
                f"{shown!r}. Remove the row if it is not data; quote any cell that holds "
                f"{self._separator!r}."
            )
        return (cells + [""] * width)[:width]

    def _open_quote(self, number: int) -> FlowshapError:
        return FlowshapError(
            f"Row {number} of {self.title} has a quote that is not closed, so it takes in the rows "
            "below. Close or remove it."
        )


def _has_line_break(column: Any) -> bool:
    text = bytes(column.buffers()[2] or b"")
    return b"\n" in text or b"\r" in text
