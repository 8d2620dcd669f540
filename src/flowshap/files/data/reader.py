"""Opening data files, and reading them in chunks."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flowshap.errors import FlowshapError
from flowshap.files.data.column_spec import ColumnSpec
from flowshap.files.data.converter import Converter
from flowshap.files.data.delimited import Delimited
from flowshap.files.data.parquet import Parquet
from flowshap.files.data.source import Source
from flowshap.files.data.workbook import Workbook
from flowshap.files.paths import existing_file
from flowshap.types import Frame, IntArray, Name

_UNREAD = {b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file", b"\x1f\x8b\x08": "compressed"}


def open_source(location: str | Path, names: Collection[Name]) -> Source:
    """`names` are columns that the header should hold. A sheet is named as in `book.xlsx#Rows`.
    The content decides the format, as exports often have the wrong extension."""
    location = Path(location).expanduser()
    path, _, sheet = str(location).rpartition("#")
    whole = location.exists() or not Path(path).is_file()
    file = existing_file(location if whole else path, "data file")
    with file.open("rb") as stream:
        start = stream.read(4)
    if start == b"PK\x03\x04":
        return Workbook(file, None if whole else sheet, names)
    if not whole:
        raise FlowshapError(f"{file} is not an xlsx workbook, so it has no sheet {sheet!r}.")
    for signature, kind in _UNREAD.items():
        if start.startswith(signature):
            raise FlowshapError(f"{file} is {kind}. Save it as CSV, TSV, Parquet or xlsx.")
    return Parquet(file) if start == b"PAR1" else Delimited(file, names)


def distinct_texts(sources: Iterable[Source], names: Sequence[Name]) -> dict[Name, set[str]]:
    """What the columns hold in all of the files, for a model that cannot list its own labels."""
    found: dict[Name, set[str]] = {name: set() for name in names}
    for source in dict.fromkeys(sources) if names else ():
        as_text = Converter("text", ColumnSpec("text"), (), source.typed)
        for raw in source.raw_rows(source.locate(names)):
            for texts, cells in zip(found.values(), raw.columns, strict=True):
                texts.update(as_text.compact(cells).unique().drop_null().to_pylist())
    return found


@dataclass(frozen=True)
class Dataset:
    """A file's wanted columns, checked from the first row to the last."""

    source: Source
    converters: Mapping[Name, Converter]
    n_rows: int

    def read(self) -> Frame:
        return self.cursor().take(range(self.n_rows))

    def cursor(self) -> "Cursor":
        return Cursor(self)


class Cursor:
    """Reads forward through a dataset, holding only the rows asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self._converters = dataset.converters
        self._raw_rows = dataset.source.raw_rows(dataset.source.locate(list(dataset.converters)))
        self._title = dataset.source.title
        self._columns: list[Any] = []
        self._held = range(0)

    def take(self, rows: range, only: IntArray | None = None) -> Frame:
        """A pandas frame, indexed by position in the file. `only` picks some of the rows, by
        those positions in ascending order."""
        pieces = zip(*self._pieces(rows, only), strict=True)
        columns = {
            name: converter.finish(pa.chunked_array(arrays))
            for (name, converter), arrays in zip(self._converters.items(), pieces, strict=True)
        }
        frame = pd.DataFrame(columns, copy=False)
        frame.index = pd.Index(rows if only is None else only)
        return frame

    def _pieces(self, rows: range, only: IntArray | None) -> Iterator[list[Any]]:
        while True:
            start, stop = max(rows.start, self._held.start), min(rows.stop, self._held.stop)
            if start < stop:
                wanted = np.arange(start, stop)
                wanted = wanted if only is None else wanted[np.isin(wanted, only)]
                pairs = zip(self._converters.values(), self._columns, strict=True)
                yield [to.compact(cells.take(wanted - self._held.start)) for to, cells in pairs]
            if self._held.stop >= rows.stop:
                return
            raw = next(self._raw_rows, None)
            if raw is None:
                raise FlowshapError(f"{self._title} changed while it was being read.")
            self._columns = raw.columns
            self._held = range(self._held.stop, self._held.stop + len(raw.rows))
