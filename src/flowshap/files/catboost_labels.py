"""The labels of a CatBoost model, which lists none but can be asked about each spelling."""

from collections.abc import Collection

from flowshap.errors import FlowshapError, listing
from flowshap.models.libraries.catboost_hashes import HashedLabels
from flowshap.types import Name

_LONGEST_CODE = 20
_TRUTHS = {"true": "1", "false": "0"}
"""As CatBoost hashes booleans."""


def own_spellings(name: Name, labels: HashedLabels, texts: Collection[str]) -> dict[str, str]:
    """For those of a column's `texts` that the model knows only in another spelling."""
    written = sorted(texts)
    pairs = zip(written, labels.met(written), strict=True)
    others = [(text, other) for text, met in pairs if not met for other in _respellings(text)]
    spellings: dict[str, str] = {}
    for (text, other), met in zip(others, labels.met([own for _, own in others]), strict=True):
        if met and spellings.setdefault(text, other) != other:
            raise FlowshapError(
                f"Column {name!r} has {text!r}, where the model knows "
                f"{listing([spellings[text], other])}. Write it as the model does: a spreadsheet "
                "keeps leading zeros only in a column of text."
            )
    return spellings


def _respellings(text: str) -> list[str]:
    """What a label may have been before a spreadsheet or a person rewrote it."""
    if (digits := text.removesuffix(".0")).isdigit():
        bare = digits.lstrip("0") or "0"
        return [bare.zfill(width) for width in range(len(bare), _LONGEST_CODE + 1)]
    lower = text.lower()
    return [lower, text.upper(), text.capitalize(), text.title(), _TRUTHS.get(lower, text)]
