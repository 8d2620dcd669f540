"""What a caller may pass as `approach`."""

from collections.abc import Collection

from flowshap.approaches.base import Approach
from flowshap.approaches.by_size import BySize
from flowshap.approaches.catalogue import one_approach


def as_approach(given: object, also: Collection[str] = ()) -> Approach:
    """A list stands for one approach per coalition size."""
    return BySize(given) if isinstance(given, list | tuple) else one_approach(given, also)


def require_approach(given: object, also: Collection[str] = ()) -> None:
    """Refuse an unknown name before any work is done."""
    if isinstance(given, str) and given != "auto":
        one_approach(given, ["auto", *also])
