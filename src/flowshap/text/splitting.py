"""Finding the words or sentences of a text, and writing it with some of them replaced."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Literal

from flowshap.errors import FlowshapError, require_known

Span = tuple[int, int]
Splitting = Literal["words", "sentences"] | re.Pattern[str]

# It runs over the letters that `_sort_of` gives, as `\w` would cut words at their accents.
_WORD = re.compile(r"[a0](?:[a0m]|[jz](?=[a0])|(?<=0)\.(?=0))*|um*|ff|s(?:m|zs)*")
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_JOINERS = "'\N{RIGHT SINGLE QUOTATION MARK}-\N{HYPHEN}\N{SOFT HYPHEN}_"
_SENTENCE_END = re.compile(
    r"""(?<!\b[A-HJ-Z])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!\b(?:Mrs|e\.g|i\.e))(?<!\bProf)\.["')\]”»]*(?=\s)"""
    r"""|[!?…؟।]["')\]”»]*(?=\s)|[\u3002\uff01\uff1f]+[」』”]*|\n"""
)


def splitter(players: Splitting) -> Callable[[str], list[Span]]:
    if isinstance(players, re.Pattern):
        return partial(_matches, players)
    if not isinstance(players, str):
        raise FlowshapError('`players` is "words", "sentences", or a compiled regular expression.')
    require_known([players], ("words", "sentences"), "a kind of player")
    return words if players == "words" else sentences


def words(text: str) -> list[Span]:
    """An emoji is a word, and so is each character of a script that is written without spaces.
    Punctuation belongs to no word, but for that within "don't", "so-so" and "3.5"."""
    return _matches(_WORD, "".join(map(_sort_of, text)))


def sentences(text: str) -> list[Span]:
    ends = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
    pieces = [(start, text[start:stop]) for start, stop in pairwise(ends)]
    return [
        (start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip()))
        for start, piece in pieces
        if piece.strip()
    ]


def rewritten(text: str, spans: Sequence[Span], stand_ins: Iterable[str | None]) -> str:
    """With a stand-in for each span, or None to keep it. An empty one takes the spaces on one side
    with it, so that the rest reads as if it had been typed that way."""
    written, done = "", 0
    for (start, stop), stand_in in zip(spans, stand_ins, strict=True):
        if stand_in is None:
            continue
        written, done = written + text[done:start] + stand_in, stop
        if not stand_in and written[-1:].isspace() and not text[stop : stop + 1].isalnum():
            written = written.rstrip()
        while not written and text[done : done + 1].isspace():
            done += 1
    return written + text[done:]


def _matches(pattern: re.Pattern[str], text: str) -> list[Span]:
    return [match.span() for match in pattern.finditer(text) if match[0]]


@cache
def _sort_of(character: str) -> str:
    """a letter, 0 digit, u letter of an unspaced script, m mark, s symbol, f half of a flag, j or z
    joiner, . mark within a number, and a space for all else."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category[0] == "M" or name.startswith("EMOJI MODIFIER"):
        return "m"
    if category[0] == "L":
        return "u" if name.startswith(_UNSPACED) else "a"
    if category == "So":
        return "f" if name.startswith("REGIONAL INDICATOR") else "s"
    sorts = {"j": _JOINERS, "z": "\u200c\u200d", ".": ".,:"}
    other = "0" if category[0] == "N" else " "
    return next((sort for sort, members in sorts.items() if character in members), other)
