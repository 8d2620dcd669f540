"""Reading what is typed after an option: lists of names, names with values, and ranges of rows."""

import csv
import re
from collections.abc import Iterable

from flowshap.errors import FlowshapError, require_distinct


def listed(texts: Iterable[str] | None) -> list[str]:
    """Names from a repeatable option, each a list with commas and, if need be, quotes."""
    rows = csv.reader(texts or (), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def assignments(texts: Iterable[str] | None, flag: str, needs: str) -> dict[str, str]:
    """From a repeatable option of the form NAME=VALUE. `needs` says what those two are."""
    pairs = [[part.strip() for part in text.partition("=")[::2]] for text in texts or ()]
    if not all(name and value for name, value in pairs):
        raise FlowshapError(f"{flag} needs {needs}.")
    require_distinct((name for name, _ in pairs), flag)
    return dict(pairs)


def row_range(text: str | None, n_rows: int, title: object) -> range:
    if text is None:
        return range(n_rows)
    match = re.fullmatch(r"([0-9]+)|([0-9]*):([0-9]*)", text.strip())
    if not match:
        raise FlowshapError(f"{text!r} names no rows. Write one, as 38, or a range, as 0:100.")
    single, start, stop = match.groups()
    rows = range(n_rows)[
        int(single or start or 0) : int(single) + 1 if single else int(stop or n_rows)
    ]
    if not rows:
        raise FlowshapError(f"{title} has rows 0 to {n_rows - 1}, so {text} names none.")
    return rows


def flag_of(option: str) -> str:
    """As it is typed: "--max-edges" for `max_edges`."""
    return "--" + option.replace("_", "-")
