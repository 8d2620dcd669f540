"""Writing tables, a piece at a time, so that users' text stays text in a spreadsheet."""

import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from flowshap.files.atomic import replacing
from flowshap.types import Frame

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^[+-][0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?$"
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_table(pieces: Iterable[Frame], path: Path) -> None:
    """Write pandas tables with the same columns as one, in the format that `path` ends in."""
    tables = map(_as_arrow, pieces)
    first = next(tables)
    alike = (table.cast(first.schema) for table in itertools.chain([first], tables))
    with replacing(path) as temporary:
        WRITERS[path.suffix.lower()](alike, first.schema, temporary)


def _as_arrow(frame: Frame) -> Any:
    """A column of Python objects can mix numbers and labels, so it is written as text."""
    columns = [
        pa.array(column.astype("string"), pa.string())
        if column.dtype == object
        else pa.array(column)
        for _, column in frame.items()
    ]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _write_parquet(tables: Iterator[Any], schema: Any, path: Path) -> None:
    labelled = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, schema, use_dictionary=labelled) as writer:
        for table in tables:
            writer.write_table(table)


def _write_delimited(separator: str, tables: Iterator[Any], schema: Any, path: Path) -> None:
    names = _defused(pa.array(schema.names)).to_pylist()
    with path.open("wb") as file:
        for position, table in enumerate(tables):
            safe = pa.table([_defused(column) for column in table.columns], names=names)
            options = csv.WriteOptions(include_header=not position, delimiter=separator)
            csv.write_csv(safe, file, options)


def _defused(column: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    if column.type not in (pa.string(), pa.large_string()):
        return column
    risky = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _PLAIN_NUMBER)
    )
    return pc.if_else(risky, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _write_workbook(tables: Iterator[Any], schema: Any, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("flowshap")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if (isinstance(value, float) and not math.isfinite(value)) or (
            isinstance(value, int) and abs(value) >= 10**15
        ):
            value = str(value)
        elif getattr(value, "tzinfo", None):  # and no time zones
            value = value.isoformat()
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub(" ", value))
        text.data_type = "s"  # openpyxl takes a leading "=" for a formula
        return text

    packed = io.BytesIO()  # an archive that openpyxl leaves open would print an error of its own
    try:
        sheet.append([cell(name) for name in schema.names])
        for table in tables:
            for line in zip(*(column.to_pylist() for column in table.columns), strict=True):
                sheet.append([cell(value) for value in line])
        book.save(packed)
    except OSError:
        with suppress(Exception):  # and so would its scratch file
            sheet.close()
        raise
    path.write_bytes(packed.getbuffer())


WRITERS: dict[str, Callable[[Iterator[Any], Any, Path], None]] = {
    ".csv": partial(_write_delimited, ","),
    ".tsv": partial(_write_delimited, "\t"),
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}
