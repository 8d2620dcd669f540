"""Other names for a result's features, groups and nodes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError, listing, suggestion
from flowshap.results.diagram import Diagram
from flowshap.types import Name

NewNames = Mapping[Any, Name] | Callable[[Any], Name]


def renamed_fields(result: Any, names: NewNames) -> dict[str, Any]:
    """A field takes part by having `names` and `renamed`, as `Cells` and `Diagram` do."""
    values = {item.name: getattr(result, item.name) for item in fields(result)}
    named = {key: value for key, value in values.items() if hasattr(value, "renamed")}
    old = dict.fromkeys(name for value in named.values() for name in value.names)
    diagram = values.get("diagram")
    new = new_names(names, old, diagram.noise if isinstance(diagram, Diagram) else {})
    info = dict(result.info)
    if "mechanisms" in info:
        records = info["mechanisms"]
        info["mechanisms"] = [{**r, "node": new.get(r["node"], r["node"])} for r in records]
    if "groups" in info:
        texts = {str(name): str(label) for name, label in new.items()}
        info["groups"] = {texts.get(name, name): own for name, own in info["groups"].items()}
    return {key: value.renamed(new) for key, value in named.items()} | {"info": info}


def new_names(
    names: NewNames, old: Collection[Name], noise: Mapping[Name, Name]
) -> dict[Name, Name]:
    """What each of `old` becomes. `noise` gives the node that each noise node feeds."""
    if callable(names):
        asked = {name: names(name) for name in old if name not in noise}
    elif isinstance(names, Mapping | pd.Series):
        asked = dict(names.items())
    else:
        raise FlowshapError("New names are a dict from old to new, or a function of the old name.")
    for name, label in asked.items():
        if name not in old:
            raise FlowshapError(
                f"{name!r} is not a name in this result. {suggestion(name, old)} To pass over "
                "names that it lacks, give a function: `lambda name: names.get(name, name)`."
            )
        if not isinstance(label, str | int | np.integer):
            raise FlowshapError(f"The new name of {name!r} must be text, not {label!r}.")
    new = {name: name for name in old}
    new |= {name: f"{asked[fed]} noise" for name, fed in noise.items() if fed in asked}
    new |= {name: str(to) if isinstance(to, str) else int(to) for name, to in asked.items()}
    owners: dict[Name, Name] = {}
    for name, label in new.items():
        if owners.setdefault(label, name) != name:
            raise FlowshapError(
                f"{listing([owners[label], name])} would both be called {label!r}. Give each a "
                "name of its own, or make them one player with `groups`."
            )
    return new
