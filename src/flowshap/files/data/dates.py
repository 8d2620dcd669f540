"""Dates as people write them, and which of day and month comes first."""

import datetime as dt
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, get_args

import pyarrow as pa
import pyarrow.compute as pc

from flowshap.files.data.numbers import try_cast
from flowshap.files.data.source import Cell, first_cell
from flowshap.types import IntArray

DateOrder = Literal["day-first", "month-first", "year-first"]
ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_DAY, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<y>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLEAR_LAYOUTS = [
    re.compile(r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)"),
    re.compile(rf"{_WEEKDAY}{_DAY}[-/. ]*(?P<m>[a-z]{{3,}})[-/., ]*{_YEAR}"),
    re.compile(rf"{_WEEKDAY}(?P<m>[a-z]{{3,}})[-/. ]+{_DAY}[-/, ]+{_YEAR}"),
]
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_WITH_TIME = re.compile(
    r"(.{6,30}?)(?:t|,? +|:)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?"
    r"(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?"
)
_ISO_START = r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
_EITHER_CENTURY = range(41, 69)
"""Two-digit years below these are taken as 20xx, and above as 19xx."""


def parse(text: str, order: DateOrder) -> dt.datetime | None:
    """None if the text is no date. `order` matters only to three numbers that end in the year."""
    day, time = _split(text)
    date = _date(day, order)
    if date is None or time is None:
        return None
    return dt.datetime.combine(date, time)


def as_timestamps(cells: Any, order: DateOrder, zone: str | None) -> Any:
    """Null where a cell is no date."""
    kind = pa.timestamp("us", zone)
    if (plain := _as_iso(cells, kind)) is not None:
        return plain
    distinct = pc.unique(cells).drop_null()
    moments = pa.array([parse(text, order) for text in distinct.to_pylist()], kind)
    return moments.take(pc.index_in(cells, distinct))


def readings(texts: Iterable[str]) -> dict[DateOrder, tuple[dt.datetime | None, ...]]:
    """The texts under each order that makes dates of them all."""
    texts, found = list(texts), {}
    for order in ORDERS:
        if all(parse(text, order) for text in texts):
            found[order] = tuple(parse(text, order) for text in texts)
    return found


@dataclass
class DateEvidence:
    """What a column's cells show, with the first cell that shows it."""

    n_dates: int = 0
    n_others: int = 0
    other: Cell | None = None
    against: dict[DateOrder, Cell] = field(default_factory=dict)
    """For an order, a date that only other orders read."""
    either: dict[frozenset[DateOrder], Cell] = field(default_factory=dict)
    """For two orders, a cell that they read as different dates."""
    no_century: Cell | None = None
    zones: dict[str | None, Cell] = field(default_factory=dict)

    def add(self, cells: Any, rows: IntArray) -> None:
        """`cells` are text, and null where missing."""
        if (first := first_cell(cells.is_valid(), cells, rows)) is None:
            return
        if _as_iso(cells, pa.timestamp("us")) is not None:
            self.n_dates += len(cells) - cells.null_count
            self.zones.setdefault(None, first)
        elif self.n_others > 100 + self.n_dates or not _any_could_be(cells):
            self.add_others(cells, rows)  # labels are not worth parsing to their end
        else:
            counts = pc.value_counts(cells.drop_null())
            texts = counts.field("values")
            firsts = rows[pc.index_in(texts, cells).to_numpy()].tolist()
            for row, text, count in zip(
                firsts, texts.to_pylist(), counts.field("counts").to_pylist(), strict=True
            ):
                self._add_cell(Cell(row, text), count)

    def add_others(self, cells: Any, rows: IntArray) -> None:
        self.n_others += len(cells) - cells.null_count
        self.other = self.other or first_cell(cells.is_valid(), cells, rows)

    def doubt(self, orders: Iterable[DateOrder]) -> Cell | None:
        """A cell on which some of these orders disagree."""
        among = set(orders)
        return next((cell for pair, cell in self.either.items() if pair <= among), None)

    def _add_cell(self, cell: Cell, count: int) -> None:
        day, time = _split(cell.text)
        dates = {order: date for order in ORDERS if (date := _date(day, order))}
        if not dates or time is None:
            self.n_others += count
            self.other = self.other or cell
            return
        self.n_dates += count
        self.zones.setdefault(_zone_name(time.utcoffset()), cell)
        for order in ORDERS:
            if order not in dates:
                self.against.setdefault(order, cell)
            for rival in dates:
                if order in dates and dates[order] != dates[rival]:
                    self.either.setdefault(frozenset((order, rival)), cell)
        if all(d.year % 100 in _EITHER_CENTURY and str(d.year) not in day for d in dates.values()):
            self.no_century = self.no_century or cell


def _any_could_be(cells: Any) -> bool:
    """Judged by a few cells, as most of a column of dates are dates."""
    few = cells.drop_null()[:: 1 + len(cells) // 50].to_pylist()
    return any(parse(text, order) for text in few for order in ORDERS)


def _as_iso(cells: Any, kind: Any) -> Any:
    all_iso = not pc.match_substring_regex(cells, _ISO_START).false_count
    return try_cast(cells, kind) if all_iso else None


def _zone_name(offset: dt.timedelta | None) -> str | None:
    return None if offset is None else str(dt.timezone(offset)).removeprefix("UTC") or "UTC"


def _split(text: str) -> tuple[str, dt.time | None]:
    """The text of the day, and the time: midnight if there is none, None if it is impossible."""
    text = " ".join(text.lower().split())
    found = _WITH_TIME.fullmatch(text)
    if not found:
        return text, dt.time()
    day, hour, rest, half, zone = found.groups("")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    try:
        return day, dt.time.fromisoformat(f"{hours:02}{rest}{'Z' if zone.isalpha() else zone}")
    except ValueError:
        return day, None


@lru_cache(maxsize=1 << 16)
def _date(text: str, order: DateOrder) -> dt.date | None:
    if found := _THREE_NUMBERS.fullmatch(text):
        a, mark, b, c = found.groups()
        if mark == "." and len(c) == 2 and len(a + b) < 4:  # a version or a section, as 1.2.10
            return None
        if order == "year-first" and (len(a + b + c) != 6 or len(c) != 2):
            return None
        year, month, day = {"day-first": (c, b, a), "month-first": (c, a, b)}.get(order, (a, b, c))
    elif found := next(filter(None, (layout.fullmatch(text) for layout in _CLEAR_LAYOUTS)), None):
        year, month, day = found["y"], found["m"], found["d"]
    else:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < _EITHER_CENTURY.stop else 1900
    named = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(month))
    try:
        return dt.date(
            century + int(year), int(month) if month.isdigit() else next(named, 0), int(day)
        )
    except ValueError:
        return None
