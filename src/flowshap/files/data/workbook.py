"""Excel workbooks."""

import datetime as dt
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from flowshap import limits
from flowshap.errors import FlowshapError, listing, require_known
from flowshap.files.data.source import Grid, RawRows
from flowshap.files.header import HEAD_ROWS
from flowshap.types import Name

_PADDING = re.compile("00+")
_TO_BE_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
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
        self._uncalculated: dict[int, int] = {}
        """By column, the first row with a formula that has no result."""

    def raw_rows(self, positions: Sequence[int]) -> Iterator[RawRows]:
        self._all_columns()  # reading finds the formulas
        if uncalculated := self._uncalculated.keys() & positions:
            position = min(uncalculated)
            raise FlowshapError(
                f"Row {self._uncalculated[position]} of {self.title} has a formula in column "
                f"{self.header[position]!r} that was never calculated. Open the workbook, "
                "recalculate it and save it."
            )
        return super().raw_rows(positions)

    def _all_columns(self) -> Iterator[RawRows]:
        if self._read is None:  # parsing is slow, and a workbook is small
            self._read = list(self._from_records(self._records()))
        return iter(self._read)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        width = len(self.header)
        blanks = (None, 0) if self._awaits_calculation() else (None,)
        with ExitStack() as stack:
            written = _rows(stack.enter_context(self._opened(values=False))[self.sheet])
            computed = None
            for number, row in islice(enumerate(written, 1), self.header_row + 1, None):
                if computed is None and any(cell.data_type == "f" for cell in row):
                    book = stack.enter_context(self._opened(values=True))
                    computed = islice(_rows(book[self.sheet]), number - 1, None)
                if computed is not None:
                    formulas, row = row, next(computed)
                    for position, (cell, result) in enumerate(zip(formulas, row, strict=True)):
                        if (
                            cell.data_type == "f"
                            and result.data_type == "n"
                            and result.value in blanks
                        ):
                            for column in _filled_by(cell.value, position):
                                self._uncalculated.setdefault(column, number)
                yield number, (_texts(row) + [""] * width)[:width]

    def _awaits_calculation(self) -> bool:
        """XlsxWriter gives each formula the result 0, and asks for a calculation on opening.
        openpyxl reports that request even where there is none."""
        with zipfile.ZipFile(self.path) as archive:
            parts = [name for name in archive.namelist() if name.endswith("workbook.xml")]
            return any(_TO_BE_CALCULATED.search(archive.read(name)) for name in parts)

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


def _filled_by(formula: Any, position: int) -> range:
    """The columns that a formula fills: several if it gives an array."""
    from openpyxl.utils import range_boundaries

    last = range_boundaries(formula.ref)[2] if hasattr(formula, "ref") else position + 1
    return range(position, last)


def _texts(row: Any) -> list[str]:
    return [_text(cell) for cell in row]


def _text(cell: Any) -> str:
    value = cell.value
    if type(value) is int and _PADDING.fullmatch(cell.number_format or ""):  # a code, as 01234
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        value = value.date()
    text = "" if value is None else str(value)
    # A fourth decimal keeps a true number from being read as thousands, as the text 1.234 may be.
    return text + "0" if isinstance(value, float) and _THREE_DECIMALS.fullmatch(text) else text
