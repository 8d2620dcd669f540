"""Excel workbooks."""

import datetime as dt
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from flowshap.errors import FlowshapError, listing, require_known
from flowshap.files import limits
from flowshap.files.data.source import Grid, RawRows
from flowshap.files.header import HEAD_ROWS
from flowshap.types import Name

_THREE_DECIMALS = re.compile(r"-?[0-9]+\.[0-9]{3}")


class Workbook(Grid):
    def __init__(self, path: Path, sheet: str | None, names: Collection[Name]) -> None:
        self.path, self.title = path, str(path)
        with self._opened(values=True) as book:
            if sheet is not None:
                require_known([sheet], book.sheetnames, f"a sheet of {path}")
            visible = [page.title for page in book.worksheets if page.sheet_state == "visible"]
            readings = {
                title: [_texts(row) for row in islice(_rows(book[title]), HEAD_ROWS)]
                for title in (visible if sheet is None else [sheet])
            }
        best, *others = self._headers(readings, names)
        if rivals := [header.reading for header in others if header.matches == best.matches]:
            raise FlowshapError(
                f"The data in {path} could be on any of the sheets "
                f"{listing([best.reading, *rivals])}. Name one, as in '{path}#{best.reading}'."
            )
        self.sheet, self.title = best.reading, f"{path}#{best.reading}"
        self._read: list[RawRows] | None = None

    def _all_columns(self) -> Iterator[RawRows]:
        if self._read is None:  # parsing is slow, and a workbook is small
            self._read = list(self._from_records(self._records()))
        return iter(self._read)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """A formula that was never calculated reads as an empty cell. Its text is given instead,
        so that it is not taken for a missing value."""
        width = len(self.header)
        with ExitStack() as stack:
            written = _rows(stack.enter_context(self._opened(values=False))[self.sheet])
            computed = None
            for number, row in islice(enumerate(written, 1), self.header_row + 1, None):
                if computed is None and any(cell.data_type == "f" for cell in row):
                    book = stack.enter_context(self._opened(values=True))
                    computed = islice(_rows(book[self.sheet]), number - 1, None)
                if computed is not None:
                    row = [
                        cell if result.value is None and result.data_type == "n" else result
                        for cell, result in zip(row, next(computed), strict=True)
                    ]
                yield number, (_texts(row) + [""] * width)[:width]

    @contextmanager
    def _opened(self, values: bool) -> Iterator[Any]:
        import openpyxl

        with self.path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            try:
                with zipfile.ZipFile(file) as archive:
                    unpacked = sum(entry.file_size for entry in archive.infolist())
                limits.WORKBOOK.check(unpacked, self.title)
                with closing(
                    openpyxl.load_workbook(file, read_only=True, data_only=values)
                ) as book:
                    yield book
            except FlowshapError:
                raise
            except Exception as error:  # openpyxl has no error class of its own
                raise FlowshapError(
                    f"{self.path} is damaged or is not an xlsx workbook ({error}). "
                    "Save it again as xlsx or CSV."
                ) from error


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs state too few rows
    return sheet.iter_rows()  # type: ignore[no-any-return]


def _texts(row: Any) -> list[str]:
    return [_text(cell.value) for cell in row]


def _text(value: Any) -> str:
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        value = value.date()
    text = "" if value is None else str(value)
    # A fourth decimal keeps a true number from being read as thousands, as the text 1.234 may be.
    return text + "0" if isinstance(value, float) and _THREE_DECIMALS.fullmatch(text) else text
