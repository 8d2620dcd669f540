"""The templates and assets that every report is made from."""

from importlib.resources import files
from typing import Any

import jinja2

from flowshap.plots import look, words

_COLORS = ("POSITIVE", "NEGATIVE", "NEUTRAL", "INK", "MUTED", "RULE", "GRID", "PANEL", "PAPER")


def assets(*names: str) -> str:
    folder = files("flowshap.reporting") / "assets"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def filled(template: str, **fields: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(assets),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": words.count, "plain": words.plain, "number": words.number}
    colors = {name.lower(): getattr(look, name) for name in _COLORS}
    return environment.get_template(template).render(colors=colors, **fields)
