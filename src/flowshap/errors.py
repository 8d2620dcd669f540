"""The one error and the one warning that flowshap raises, and help with their wording."""

import difflib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable


class FlowshapError(ValueError):
    """Input that cannot be used. The message names the cause and the way out."""


class FlowshapWarning(UserWarning):
    """A result that needs a second look."""


def listing(items: Iterable[object], most: int = 8) -> str:
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(name: object, known: Collection[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_text = {str(candidate).casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
    if nearest:
        return f"Did you mean {by_text[nearest[0]]!r}?"
    return f"The choices are {listing(known)}." if known else "There are none."


def require_known(names: Iterable[object], known: Collection[object], what: str) -> None:
    """Refuse the first name that is not known. `what` reads as in "'x' is not <what>"."""
    for name in names:
        if not isinstance(name, Hashable) or name not in known:
            raise FlowshapError(f"{name!r} is not {what}. {suggestion(name, known)}")


def require_distinct(names: Iterable[Hashable], where: str) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise FlowshapError(f"Duplicate names in {where}: {listing(repeated)}. Keep one of each.")
