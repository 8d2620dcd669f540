"""Deciding each column's type and notation from the model and the cells."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

import pyarrow as pa

from flowshap.errors import FlowshapError
from flowshap.files.data.dates import ORDERS, DateOrder
from flowshap.files.data.type_inference import TypeInference

Form = Literal["integers", "floats", "truths", "dates", "text", "stored"]


def possible_forms(inferences: Sequence[TypeInference], stated_text: bool) -> tuple[Form, ...]:
    """How to read one column in all the files of a run, so that they agree: one form, or two
    that only the model can choose between, the likelier first. `stated_text` says that a typed
    file holds the column as text."""
    spec = inferences[0].spec
    for inference in inferences:
        inference.refuse_lost_values()
    dated = bool(spec.levels) and all(isinstance(level, dt.datetime) for level in spec.levels)
    stored = {inference.dtype for inference in inferences}
    if dated and None in stored:
        return _only_dates(inferences)
    if spec.textual or (stated_text and not spec.numeric):
        return ("text",)
    n_numbers = sum(inference.n_numbers for inference in inferences)
    n_words = sum(inference.n_words for inference in inferences)
    if n_words and not n_numbers and n_words == sum(own.n_truths for own in inferences):
        return ("truths",)
    if not spec.numeric and len(stored) > 1 and any(map(_is_date, stored)):
        return _only_dates(inferences)
    if not spec.numeric and sum(own.dates.n_dates - own.dates.n_others for own in inferences) > 0:
        if stored != {None}:
            return _only_dates(inferences)
        return ("text", "dates") if spec.kind == "codes" else ("dates", "text")
    for inference in inferences:
        if inference.word and spec.numeric:
            raise inference.fault(
                inference.word,
                "where the model takes a number. Correct it, or pass it to --missing.",
            )
        if inference.word and n_numbers > n_words and spec.kind != "codes":
            raise inference.fault(
                inference.word,
                "which is no plain number, though the column seems to hold numbers. Correct it, "
                "pass it to --missing, or pass the column to --categorical.",
            )
    if any(inference.word for inference in inferences):
        return ("text",)
    return _forms_of_numbers(inferences)


def _forms_of_numbers(inferences: Sequence[TypeInference]) -> tuple[Form, ...]:
    spec, stored = inferences[0].spec, {inference.dtype for inference in inferences}
    for inference in inferences:
        if inference.infinite:
            raise inference.fault(
                inference.infinite, "which is infinite. Give a number or leave it out."
            )
    whole = all(inference.integers and not inference.marked for inference in inferences)
    long = whole and any(inference.long for inference in inferences)
    fits = not any(inference.overflows for inference in inferences)
    gaps = any(inference.has_missing for inference in inferences)
    number: Form = "floats"
    if len(stored) == 1 and None not in stored:
        (dtype,) = stored  # pandas would make floats of these, in some chunks or in all
        if not (pa.types.is_integer(dtype) and gaps) and not (pa.types.is_decimal(dtype) and long):
            return ("stored",)
    if whole and fits and (not gaps or (long and spec.kind != "numbers")):
        number = "integers"
    if spec.numeric:
        return (number,)
    if long and not fits:
        return ("text", number)
    if stored == {None} and whole and any(inference.padded for inference in inferences):
        return ("text", number)
    return (number, "text") if stored == {None} and (long or spec.kind == "codes") else (number,)


def _only_dates(inferences: Sequence[TypeInference]) -> tuple[Form, ...]:
    for own in inferences:
        if not (own.dtype is None or _is_date(own.dtype) or pa.types.is_null(own.dtype)):
            raise FlowshapError(
                f"{own.title} stores {own.name!r} as {own.dtype}, where another file has dates. "
                "Store it as dates in both."
            )
    return ("dates",)


def _is_date(dtype: object) -> bool:
    return dtype is not None and bool(pa.types.is_timestamp(dtype) or pa.types.is_date(dtype))


def decimal_mark(
    inference: TypeInference, neighbours: Iterable[TypeInference], usual: str | None
) -> str:
    """The column's own numbers decide; failing that, the file's other numeric columns do."""
    if len(inference.against) == 2:
        point = inference.against[","]
        raise inference.fault(
            inference.against["."],
            f"but row {point.row} has {point.text!r}. Use one decimal mark in a column.",
        )
    if inference.against or not inference.marked:
        return "," if "." in inference.against else "."
    shown = {mark for other in neighbours for mark in other.against}
    if len(shown) == 1:
        return "," if "." in shown else "."
    if usual == "." and not shown and "," not in inference.marked.text:
        return "."
    raise inference.fault(
        inference.marked,
        "which could have decimals or thousands. Pass --decimal point or --decimal comma.",
    )


def stated_mark(inference: TypeInference, mark: str) -> str:
    if mark in inference.against:
        raise inference.fault(
            inference.against[mark], f"which is no number with {mark!r} for decimals."
        )
    return mark


def date_order(
    inference: TypeInference, neighbours: Iterable[TypeInference], stated: DateOrder | None
) -> DateOrder:
    """The column's own dates decide; failing that, the user or the file's other dates do."""
    dates = inference.dates
    if dates.other:
        raise inference.fault(
            dates.other,
            "which is no date, though the column seems to hold dates. Correct it, pass it to "
            "--missing, or pass the column to --text.",
        )
    if dates.no_century:
        raise inference.fault(
            dates.no_century, "which could be in either century. Write years with four digits."
        )
    orders = [order for order in ORDERS if order not in dates.against]
    if not orders:
        first, second = sorted(map(dates.against.__getitem__, ORDERS[:2]))
        raise inference.fault(
            first, f"but row {second.row} has {second.text!r}. Write a column's dates in one order."
        )
    if stated in orders:
        return stated
    if stated is None:
        if len(orders) > 1 and not any("-" in cell.text[:3] for cell in dates.either.values()):
            orders = [order for order in orders if order != "year-first"]  # as 24/01/15 is rare
        shown = {order for other in neighbours for order in other.dates.against}
        orders = [order for order in orders if order not in shown] or orders
    if cell := dates.doubt(orders):
        choices = " or ".join(f"--dates {order}" for order in orders)
        raise inference.fault(cell, f"which could be more than one date. Pass {choices}.")
    return orders[0]


def order_among_levels(inference: TypeInference, stated: DateOrder | None) -> DateOrder | None:
    """For a model that was trained on the text of dates, and a file that writes them otherwise.
    None if the cells are to be matched as they are."""
    dates = inference.dates
    doubt = dates.doubt(order for order in ORDERS if order not in dates.against)
    if doubt and doubt.text in inference.spec.levels:
        return None
    # Words may be levels that the model does not know, which is no fault of the dates.
    lenient = replace(dates, other=None, no_century=None)
    return date_order(replace(inference, dates=lenient), (), stated)


def time_zone(inferences: Sequence[TypeInference], strict: bool) -> str | None:
    """A column's one offset; UTC if it has several, as around a change of the clocks."""
    stored = [getattr(own.dtype, "tz", None) for own in inferences if _is_date(own.dtype)]
    zones = {*stored, *(zone for own in inferences for zone in own.dates.zones)}
    if strict and None in zones and len(zones) > 1:
        own = next((own for own in inferences if own.dates.zones), None)
        if own is None:
            raise FlowshapError(
                f"Only some of the files store {inferences[0].name!r} with a time zone. "
                "Give all or none of them one."
            )
        zone, cell = list(own.dates.zones.items())[-1]
        raise own.fault(
            cell,
            f"which has {'a' if zone else 'no'} time zone, unlike other times in that column. "
            "Give all or none of them one.",
        )
    return next(iter(stored or zones), None) if stored or len(zones) < 2 else "UTC"
