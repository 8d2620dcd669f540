"""Numbers as people write them: either decimal mark, thousands set apart, words for missing."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

MARKS = (".", ",")

Dashes = Literal["zero", "missing"]

MISSING_WORDS = (
    *("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"),
    *("?", ".", "-", "--", "\u2013", "\u2014"),
)
"""In any letter case. Among labels these are labels, unless the model's levels lack them."""

_GAPS = " '\u2019\u00a0\u2009\u202f"
_MINUS = "\u2212"
_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
_PLAIN = re.compile(r"(-?)([0-9]+)(?:[.,]([0-9]+))?")
_WITH_UNIT = r"^[-+(]?([$€£¥] ?-?[0-9][0-9.,]*|[0-9][0-9.,]* ?[%$€£¥)])\)?$"
_ACCOUNTING_ZERO = "^([$€£¥] *- *|- *[$€£¥]|- {3,})$"
_DASH = f"^[-\u2013\u2014] *$|{_ACCOUNTING_ZERO}"


def blank_missing(cells: Any, also: Collection[str]) -> Any:
    """Dashes go too, as they say nothing of a column's type."""
    words = pa.array(["", *MISSING_WORDS, *(word.lower() for word in also)])
    absent = pc.or_(pc.is_in(pc.ascii_lower(cells), words), pc.match_substring_regex(cells, _DASH))
    return blank_stated(pc.if_else(absent, None, cells), also)


def trim(cells: Any) -> Any:
    """A dash keeps the spaces after it, by which a spreadsheet's Accounting format shows a zero.
    Not so where they only line it up with the column's other cells."""
    trimmed = pc.utf8_trim_whitespace(cells)
    dashes = pc.equal(trimmed, "-")
    if not dashes.true_count or (dashes.false_count and len(pc.utf8_length(cells).unique()) == 1):
        return trimmed
    return pc.if_else(
        pc.match_substring_regex(cells, "^ *- +$"), pc.utf8_ltrim(cells, " "), trimmed
    )


def is_dash(cells: Any, missing: Collection[str], pattern: str = _DASH) -> Any:
    """Which cells are dashes, other than those that are stated to be `missing`."""
    dashes = pc.match_substring_regex(cells, pattern)
    if not dashes.true_count:
        return dashes
    stated = pa.array([word.strip() for word in missing], pa.string())
    return pc.and_not(dashes, pc.is_in(pc.utf8_trim_whitespace(cells), stated))


def write_zeros(cells: Any, missing: Collection[str], dashes: Dashes | None) -> Any:
    """With 0 for each dash that stands for it."""
    zeros = is_dash(cells, missing, _DASH if dashes == "zero" else _ACCOUNTING_ZERO)
    return pc.if_else(zeros, "0", cells) if zeros.true_count else cells


def blank_stated(cells: Any, words: Collection[str]) -> Any:
    """Nulls for those of `words` that are numbers, however the cells write or store them."""
    for word in words:
        if not (found := _PLAIN.fullmatch(word)):
            continue
        if pa.types.is_string(cells.type):
            whole, decimals = found[2], (found[3] or "").rstrip("0")
            sign = f"[-{_MINUS}]" if found[1] else "[+]?" if int(whole + decimals) else "[-+]?"
            rest = f"[.,]{decimals}0*" if decimals else "([.,]0*)?"
            # 1,000 and 1.000 may be a thousand, where -999.000 is no likely number.
            missing = pc.match_substring_regex(cells, f"^{sign}{whole}{rest}$")
            if not found[1] and not decimals and whole != "0":
                missing = pc.and_not(missing, pc.match_substring_regex(cells, "[.,]000$"))
        elif any(test(cells.type) for test in _NUMERIC):
            value = float(word.replace(",", "."))
            if pa.types.is_floating(cells.type):  # -999.9 in float32 is another number
                value = pa.scalar(value).cast(cells.type).cast(pa.float64())
            missing = pc.equal(cells.cast(pa.float64(), safe=False), value)
        else:
            break
        cells = pc.if_else(missing, None, cells)
    return cells


def names_a_number(word: str) -> bool:
    return bool(_PLAIN.fullmatch(word)) or word.lower() == "nan"


def as_integers(cells: Any) -> Any:
    """The cells as int64, to the last digit; None if they do not fit."""
    if pa.types.is_string(cells.type):
        cells = pc.utf8_ltrim(cells, "+")
    return try_cast(cells, pa.int64())


def try_cast(cells: Any, kind: Any) -> Any:
    """The cells in an Arrow type if a program could have written them all as that, else None."""
    with suppress(pa.ArrowInvalid):
        return cells.cast(kind)
    return None


def written_with(cells: Any, mark: str) -> Any:
    """Which cells are numbers if `mark` is the decimal mark."""
    gap, point = f"[{_other(mark)}{_GAPS}]", re.escape(mark)
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({gap}[0-9]{{2,3}})*{gap}[0-9]{{3}})"
    number = f"^[-+{_MINUS}]?({whole}({point}[0-9]*)?|{point}[0-9]+)([eE][-+]?[0-9]+)?$"
    return pc.match_substring_regex(cells, number)


def has_unit(cells: Any) -> Any:
    """Which cells are like 12% or $5. The model may take 12 or 0.12, so they are not read."""
    return pc.match_substring_regex(cells, _WITH_UNIT)


def is_truth(cells: Any) -> Any:
    return pc.is_in(pc.ascii_lower(cells), pa.array(["true", "false"]))


def parse(cells: Any, mark: str) -> Any:
    """Floats from cells that are all null or `written_with` the mark."""
    if mark == "." and (plain := try_cast(cells, pa.float64())) is not None:
        return plain
    bare = pc.replace_substring_regex(cells, f"[{_other(mark)}{_GAPS}]", "")
    return pc.cast(pc.replace_substring(pc.replace_substring(bare, mark, "."), _MINUS, "-"), "f8")


def _other(mark: str) -> str:
    return "," if mark == "." else "."
