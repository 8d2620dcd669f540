"""Matching the names that people type to the names that a model or a file has."""

import unicodedata
from collections.abc import Collection

from flowshap.types import Name


def loosely(name: object) -> str:
    """A name without its letter case and spacing. LightGBM turns spaces into underscores."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return " ".join(text.replace("_", " ").replace("\ufeff", "").split())


class Spelling:
    """Finds a name among known ones: as it is written or, failing that, loosely."""

    def __init__(self, known: Collection[Name]) -> None:
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        self._known = list(known)
        for position, name in enumerate(self._known):
            self._exact.setdefault(str(name).strip(), []).append(position)
            self._loose.setdefault(loosely(name), []).append(position)

    def positions(self, name: Name) -> list[int]:
        return self._exact.get(str(name).strip()) or self._loose.get(loosely(name), [])

    def of(self, name: Name) -> Name:
        """The known spelling, or `name` itself if there is not exactly one."""
        found = self.positions(name)
        return self._known[found[0]] if len(found) == 1 else name
