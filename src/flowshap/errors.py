"""The one error and the one warning that flowshap raises, and help with their wording."""

import difflib
import inspect
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterable


class FlowshapError(ValueError):
    """Input that cannot be used. The message names the cause and the way out."""


class BudgetError(FlowshapError):
    """The `budget` does not pay for the least that a method needs."""


class FlowshapWarning(UserWarning):
    """A result that needs a second look."""


def warn(message: str) -> None:
    """A `FlowshapWarning` that points at the caller's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("flowshap."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FlowshapWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 200) -> str:
    """All of them, short of a flood."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def nearest(name: object, known: Iterable[object], cutoff: float = 0.6) -> object | None:
    by_text = {str(candidate).casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(str(name).casefold(), by_text, n=1, cutoff=cutoff)
    return by_text[matches[0]] if matches else None


def suggestion(name: object, known: Collection[object]) -> str:
    """Sentences that offer the nearest known name, if one is near, and list them all."""
    if not known:
        return "There are none."
    closest = nearest(name, known)
    guess = "" if closest is None else f"Did you mean {closest!r}? "
    return f"{guess}The choices are {listing(known)}."


def require_known(names: Iterable[object], known: Collection[object], what: str) -> None:
    """Refuse the first name that is not known. `what` reads as in "'x' is not <what>"."""
    for name in names:
        if not isinstance(name, Hashable) or name not in known:
            raise FlowshapError(f"{name!r} is not {what}. {suggestion(name, known)}")


def require_distinct(names: Iterable[Hashable], where: str) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise FlowshapError(f"Duplicate names in {where}: {listing(repeated)}. Keep one of each.")
