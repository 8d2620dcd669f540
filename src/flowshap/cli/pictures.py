"""The options that shape a flow's picture, as the settings of `plots.flow`."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flowshap.cli.arguments import flag_of, listed
from flowshap.cli.requests import DrawsFlow, HasSize, View
from flowshap.errors import FlowshapError, require_known
from flowshap.files.names import Spelling
from flowshap.types import Name

PICTURES = (".svg", ".png", ".pdf")


def picture_settings(request: HasSize, paths: Sequence[Path]) -> dict[str, Any]:
    """Only those that were given."""
    settings: dict[str, Any] = {"size": request.size}
    if isinstance(request, DrawsFlow):
        settings |= {"focus": request.focus, "indirect": request.indirect}
        settings |= {"cut": listed(request.cut), "max_edges": request.max_edges}
    settings = {name: value for name, value in settings.items() if value}
    for flag in map(flag_of, settings):
        if not any(path.suffix.lower() in PICTURES for path in paths):
            raise FlowshapError(f"{flag} shapes a picture. Ask for one, as in --out flow.svg.")
        if isinstance(request, DrawsFlow) and request.view not in (View.edges, View.paths):
            raise FlowshapError(f"{flag} is for the picture of the edges, so leave --view out.")
    if "cut" in settings and settings.keys() & {"focus", "indirect"}:
        raise FlowshapError("--cut divides the whole flow, so leave --focus and --indirect out.")
    if "size" in settings:
        from flowshap.plots.sizing import inches_of

        with suppress(ValueError):
            settings["size"] = float(settings["size"])
        inches_of(settings["size"])
    return settings


def for_nodes(settings: dict[str, Any], nodes: Collection[Name] | None) -> dict[str, Any]:
    """With the names as the `nodes` spell them. There are none if the credit is on features."""
    if settings and nodes is None:
        flag = flag_of(next(iter(settings)))
        raise FlowshapError(f"{flag} is for the picture of a flow, and this picture is not one.")
    spell, spelt = Spelling(list(nodes or ())).of, dict(settings)
    if "focus" in settings:
        spelt["focus"] = spell(settings["focus"])
        require_known([spelt["focus"]], nodes or (), "a node for --focus")
    if "cut" in settings:
        spelt["cut"] = [spell(name) for name in settings["cut"]]
        require_known(spelt["cut"], nodes or (), "a node for --cut")
    return spelt
