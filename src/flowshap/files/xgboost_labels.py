"""The labels of an XGBoost model that has cut them in the wrong places.

Its record holds each label's length in characters, and as many bytes of their joined UTF-8 as there
are characters. So each letter beyond ASCII costs the end of the list a byte or more. XGBoost cuts a
frame's categories in the same way to predict, and so needs the list as it was.
"""

from collections.abc import Collection
from itertools import accumulate, pairwise

from flowshap.errors import FlowshapError, listing, warn
from flowshap.files.data.numbers import MISSING_WORDS
from flowshap.files.names import loosely
from flowshap.models.libraries.xgboost import as_recorded
from flowshap.types import Name


def mended_labels(name: Name, recorded: list[bytes], texts: Collection[str]) -> tuple[str, ...]:
    """`texts` are the column's labels in the data, which supply those that were cut off."""
    joined, lengths = b"".join(recorded), list(map(len, recorded))
    legible = joined.decode(errors="ignore")
    spans = pairwise([0, *accumulate(lengths)])
    kept = [legible[start:stop] for start, stop in spans if stop <= len(legible)]
    stub, lost = joined[len("".join(kept).encode()) :], lengths[len(kept) :]
    placed = {*map(loosely, kept), *MISSING_WORDS}
    others = sorted(text for text in texts if loosely(text) not in placed)

    places = {}
    for text in others:
        fits = [place for place, length in enumerate(lost) if length == len(text)]
        if stub and 0 in fits:
            fits = [0] if text.encode().startswith(stub) else fits[1:]
        places[text] = fits
    at = {fits[0]: text for text, fits in places.items() if len(fits) == 1}
    if len(at) == len(others):
        # A label that the data lack must still hold its place.
        rest = [
            at.get(place) or _stand_in(b"" if place else stub, lost[place], place)
            for place in range(max(at, default=-1) + 1)
        ]
        return (*kept, *rest)
    cause = (
        f"XGBoost did not record the last {len(lost)} of the labels of {name!r} in full, as some "
        "are not ASCII"
    )
    if as_recorded(in_order := sorted([*kept, *others])) == recorded:
        warn(f"{cause}. They are taken to be {listing(others, 10)}, in pandas' usual order.")
        return tuple(in_order)
    raise FlowshapError(
        f"{cause}, and flowshap cannot tell whether or where {listing(others, 10)} belong among "
        "them. Correct any that the model was not trained on, or pass a function that gives the "
        "column its categories, as module:name."
    )


def _stand_in(stub: bytes, length: int, place: int) -> str:
    """Any label of that length whose UTF-8 begins with `stub`, which may end inside a letter."""
    starts = ((stub + byte * 3).decode(errors="ignore") for byte in (b"\x80", b"\xa0"))
    return max(starts, key=len).ljust(length, chr(0xE000 + place))
