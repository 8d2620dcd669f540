"""How names, values and amounts are written in pictures and reports."""

import math
import re
import textwrap
from collections.abc import Sequence

import numpy as np

from flowshap.results.base import Result
from flowshap.results.cells import Cells
from flowshap.results.intervals import last_place, power_of, rounded_at
from flowshap.types import FloatArray, Name

MINUS = "\N{MINUS SIGN}"
ARROW = "\N{RIGHTWARDS ARROW}"
MISSING = "missing"
VALUE_DIGITS = 5
WIDE_SIDE = "The interval of a sum or a mean errs on the wide side."

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_LONGEST_WORD = 64
_MOST_DIGITS = 14
_SCALES = {"prediction": "prediction", "probability": "probability", "raw": "raw output"}
_VIEWS = {
    "direct": "direct credit",
    "total": "total credit",
    "sources": "source credit",
    "cut": "credit on the cut",
    "through": "credit through {}",
    "edges": "credit on the edge",
    "edge": "credit on {}",
    "share": "share of {} in each edge",
}


def plain(name: object) -> str:
    """The name on one line, without the control characters that XML forbids."""
    return _UNPRINTABLE.sub(" ", str(name))


def wrapped(text: str, width: int) -> list[str]:
    """Lines that break at spaces, so that an identifier stays in one piece."""
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    longest = max(width, _LONGEST_WORD)
    return [part for line in lines for part in textwrap.wrap(line, longest)] or [""]


def folded(text: str, width: int) -> str:
    """On as few lines as `width` allows, and those about equally long."""
    lines = wrapped(text, width)
    if len(lines) > 1:
        narrower = (wrapped(text, less) for less in range(width // 2, width + 1))
        lines = next(tried for tried in narrower if len(tried) <= len(lines))
    return "\n".join(lines)


def number(value: float, digits: int = 3, *, trim: bool = False) -> str:
    """At least `digits` significant digits; `trim` writes a value as it would stand in a table:
    whole numbers in full, and no zeros at the end of a fraction."""
    if value == 0 or not math.isfinite(value):
        return f"{abs(value):g}"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    power, suffix = int(exponent), ""
    if -5 < power < (15 if trim else max(digits, 6)):
        grouping = "," if power >= 4 else ""
        mantissa = f"{value:{grouping}.{max(0, digits - 1 - power)}f}"
    else:
        suffix = f"e{power}"
    if trim and "." in mantissa:
        mantissa = mantissa.rstrip("0").rstrip(".")
    return (mantissa + suffix).replace("-", MINUS)


def estimate(value: float, half_width: float, signed: bool = True) -> tuple[str, str]:
    """An amount and half of its 95% interval, if it has one. They end in the same decimal place."""
    if not half_width > 0:
        return "+" * bool(signed and value > 0) + number(value), ""
    place = last_place(value, half_width)
    half = _ending_at(half_width, place) if rounded_at(half_width, place) else number(half_width, 1)
    return _ending_at(value, place, signed), f"± {half}"


def _ending_at(value: float, place: int, signed: bool = False) -> str:
    if not (rounded := rounded_at(value, place)):
        return f"{0:.{-place}f}" if value and -5 <= place < 0 else "0"
    digits = max(power_of(rounded) - place + 1, 1)
    return "+" * bool(signed and value > 0) + number(rounded, digits)


def amount(value: float, half_width: float = 0.0, signed: bool = True) -> str:
    return " ".join(estimate(value, half_width, signed)).rstrip()


def aligned(value: float, largest: float, signed: bool = False, half_width: float = 0.0) -> str:
    """It ends in the same decimal place as three digits of `largest`. If that would be 0 it keeps
    one digit, unless its ± reaches that place."""
    place = power_of(largest) - 2
    if abs(value) < 10.0**place and rounded_at(half_width, place):
        return _ending_at(value, place, signed)
    rounded = _rounded(value, max(3 - power_of(largest) + power_of(value), 1))
    digits = max(3 - power_of(largest) + power_of(rounded), 1)
    return ("+" if signed and value > 0 else "") + number(rounded, digits)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits - 1}e}")


def datum(value: float) -> str:
    """A value from the data. A whole number may be a code or a year, so it stands in full and
    ungrouped. A fraction keeps two decimals or more, and never looks whole."""
    if abs(value) < 1e15 and float(value).is_integer():
        return str(int(value)).replace("-", MINUS)
    digits = max(VALUE_DIGITS, min(power_of(value) + 3, _MOST_DIGITS))
    while digits < _MOST_DIGITS and _rounded(value, digits).is_integer():
        digits += 1
    return number(value, digits, trim=True)


def levels(base: float, prediction: float) -> tuple[str, str]:
    """The base and a prediction, with enough digits to show three of the gap between them."""
    gap = prediction - base

    def level(value: float) -> str:
        extra = power_of(value) - power_of(gap) if gap and value else 0
        digits = 3 + min(max(extra, 0), 9)
        while digits < _MOST_DIGITS and power_of(_rounded(value, digits)) > power_of(value):
            digits += 1  # a probability of 0.99986 is not 1.00
        return number(value, digits)

    return level(base), level(prediction)


def cell(cells: Cells, name: Name, row: int = 0) -> str:
    """A row's value as the user knows it, or nothing if the name stands for no column."""
    if name not in cells.names or name in cells.valueless:
        return ""
    column = cells.names.index(name)
    code, labels = float(cells.codes[row, column]), cells.labels[column]
    if np.isnan(code):
        return MISSING
    if name in cells.quantities:
        return time(cells.quantities[name].objects(np.array([code]))[0])
    return datum(code) if labels is None else plain(labels[int(code)])


def time(value: object) -> str:
    """A date, duration or period, without a time of day where that is midnight."""
    return re.sub(r" \+?00:00:00([+-][0-9:]+)?$", "", str(value))


def scale_name(result: Result) -> str:
    """What the model's output is, for a result with one output."""
    scale = _SCALES.get(result.scale) or plain(result.scale_label)
    if not result.classes:
        return scale
    if result.info.get("survival"):
        return f"probability of surviving past {plain(result.classes[0])}"
    if result.info.get("forecast"):
        return f"forecast for {plain(result.classes[0])}"
    return f"{scale} of {output_kind(result)} {plain(result.classes[0])}"


def output_kind(result: Result) -> str:
    """What tells a result's outputs apart."""
    if result.info.get("survival"):
        return "surviving past"
    return "output" if result.scale == "prediction" else "class"


def gap(result: Result) -> str:
    return amount(result.output[0, 0] - result.base[0], result.whole_half_width[0])


def raising(result: Result) -> str:
    """What a positive credit does."""
    if not result.compared:
        return f"raises the {result.outcome}"
    first, second = map(plain, result.compared)
    return f"raises the mean of {first} against {second}"


def credit_name(result: Result) -> str:
    name = _VIEWS.get(result.info.get("view", ""), "credit")
    return name.format(plain(result.info.get("through")))


def credit_axis(result: Result, averaged: bool = False) -> str:
    name = ("mean absolute " if averaged else "") + credit_name(result)
    if result.compared:
        name += " for " + " less ".join(map(plain, result.compared))
    return f"{name[0].upper()}{name[1:]} ({scale_name(result)})"


def interval_note(half_widths: Sequence[float] | FloatArray, result: Result | None = None) -> str:
    """To follow the label of an axis along which these intervals are drawn or written."""
    if not np.any(half_widths):
        return ""
    partly = result is not None and result.coverage.fit_left_out
    return ", with 95% intervals" + (" for sampling alone" if partly else "")


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"
