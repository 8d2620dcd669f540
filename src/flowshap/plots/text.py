"""Texts as HTML, with each word coloured by its credit. All of a user's text is escaped."""

from collections.abc import Sequence
from html import escape

import numpy as np

from flowshap.plots import look, words
from flowshap.results.texts import TextExplanation

_MOST_CLASSES = 5
_DEEPEST = 0.65
"""The opacity of the strongest colour, at which dark text is still easy to read."""
_FRAME = (
    f"background:{look.PAPER};color:{look.INK};padding:8px 12px;font:15px/1.5 system-ui,sans-serif"
)
_NOTE = f"color:{look.MUTED};font-size:13px"


def coloured_texts(texts: Sequence[TextExplanation]) -> str:
    """On one scale of colour. Its classes keep notebooks from reading `$` as mathematics."""
    top = max((float(np.abs(text.credit).max(initial=0)) for text in texts), default=0.0)
    key = (
        f'<div style="{_NOTE}">{_tinted(1, "raises")} or {_tinted(-1, "lowers")} the output, by '
        f"{words.number(top)} at this depth of colour. Point at a word for its credit"
        f"{' and 95% interval' * any(text.coverage.has_intervals for text in texts)}.</div>"
    )
    body = "".join(_all_classes(text, top or 1.0) for text in texts)
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{_FRAME}">{key}{body}</div>'


def _all_classes(text: TextExplanation, top: float) -> str:
    """The likeliest, with the next few folded away."""
    if len(text.base) == 1:
        return _one_class(text, top)
    order = np.argsort(-text.output[0], kind="stable")[:_MOST_CLASSES]
    first, *others = (_one_class(text.for_class(text.output_labels[i]), top) for i in order)
    summary = f'<summary style="{_NOTE}">{words.count(len(others), "more output")}</summary>'
    return f"{first}<details>{summary}{''.join(others)}</details>"


def _one_class(text: TextExplanation, top: float) -> str:
    base, output = words.levels(text.base[0], text.output[0, 0])
    heading = f"Text {text.index[0]}: {words.scale_name(text)} {output}, from a base of {base}"
    heading += "" if text.row_converged[0] else ". Sampling ran out of budget"
    pieces, done = [], 0
    credits, halves = text.credit.ravel().tolist(), text.half_width.ravel().tolist()
    for (start, stop), credit, half in zip(text.spans, credits, halves, strict=True):
        word = _tinted(credit / top, _written(text.text[start:stop]), words.amount(credit, half))
        pieces += [_written(text.text[done:start]), word]
        done = stop
    return (
        f'<div style="margin-top:12px;{_NOTE}">{_written(heading)}</div>'
        '<div dir="auto" style="white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.9">'
        f"{''.join(pieces)}{_written(text.text[done:])}</div>"
    )


def _tinted(share: float, html: str, hint: str = "") -> str:
    colour = f"{look.sign_color(share)}{round(255 * _DEEPEST * abs(share)):02x}"
    style = f"background:{colour};color:{look.INK};border-radius:3px;padding:2px 1px"
    return f'<span style="{style}" title="{hint}">{html}</span>'


def _written(text: str) -> str:
    return "\n".join(escape(words.plain(line)) for line in text.split("\n"))
