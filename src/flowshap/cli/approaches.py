"""Approaches and players as they are typed: `empirical:sigma=0.2:eta=0.9`, `weather=temp,hum`."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import flowshap as fs
from flowshap.approaches.base import Approach
from flowshap.approaches.catalogue import one_approach
from flowshap.approaches.causal import Causal
from flowshap.cli.arguments import assignments, listed
from flowshap.cli.inputs import RunInputs, load_as_trusted
from flowshap.cli.requests import ChoosesApproach, HasPlayers, LoadsModel
from flowshap.errors import FlowshapError, require_distinct, require_known
from flowshap.types import Name

_BEFORE_A_SETTING = re.compile(r":(?=\s*[\w-]+\s*=)")
"""Any other colon belongs to a value, such as `module:name`."""


def typed_approaches(texts: Sequence[str] | None, request: LoadsModel) -> list[str | Approach]:
    return [_with_settings(text, request) for text in listed(texts)]


def typed_approach(text: str, request: LoadsModel) -> Any:
    """One, or several that serve the sizes of coalition in turn."""
    several = typed_approaches([text], request) or [""]
    return several if len(several) > 1 else several[0]


def chosen_approach(request: ChoosesApproach, spell: Callable[[Name], Name]) -> Any:
    approach = typed_approach(request.approach, request)
    if request.causal is None:
        if request.confounded:
            raise FlowshapError('--confounded needs --causal, as in --causal "age -> bmi, bp".')
        return approach
    components = [[*map(spell, listed([part]))] for part in request.causal.split("->")]
    if not all(components):
        raise FlowshapError('--causal lists features, causes first, as in "age -> bmi, bp".')
    confounded = [*map(spell, listed(request.confounded))]
    require_known(confounded, [name for own in components for name in own], "in --causal")
    flags = [any(name in confounded for name in own) for own in components]
    return Causal(components, flags, *([] if approach == "auto" else [approach]))


def _with_settings(text: str, request: LoadsModel) -> str | Approach:
    name, *pairs = (part.strip() for part in _BEFORE_A_SETTING.split(text))
    if name.lower() == "causal":
        raise FlowshapError('Give the causal approach its order: --causal "age -> bmi, bp".')
    if ":" in name or "=" in name:
        raise FlowshapError(
            f"Write an approach's settings as in empirical:sigma=0.2, not {text!r}."
        )
    if not pairs:
        return name
    if name == "auto":
        raise FlowshapError("auto takes no settings. Name an approach, as in mixture:components=8.")
    approach: Any = one_approach(name)
    keys, values = zip(*(map(str.strip, pair.split("=", 1)) for pair in pairs), strict=True)
    settings = [key.replace("-", "_") for key in keys]
    require_distinct(settings, f"the settings of {name}")
    require_known(settings, [field.name for field in fields(approach)], f"a setting of {name}")
    given = {key: _value(key, value, request) for key, value in zip(settings, values, strict=True)}
    return replace(approach, **given)  # type: ignore[no-any-return]


def _value(setting: str, text: str, request: LoadsModel) -> Any:
    if setting == "regressor":
        return load_as_trusted(text, request).model
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"none": None, "true": True, "false": False}.get(text.lower(), text)


def order_file(request: HasPlayers) -> list[Path]:
    return [request.asymmetric] if request.asymmetric else []


def chosen_players(request: HasPlayers, inputs: RunInputs) -> dict[str, Any]:
    """The `groups` and `order` arguments."""
    typed = assignments(request.group, "--group", "a name and members: weather=temp,hum")
    groups: dict[Name, list[Name]] = {
        name: [*map(inputs.spell, listed([members]))] for name, members in typed.items()
    }
    if request.owen:
        if request.asymmetric or not groups:
            raise FlowshapError("--owen needs --group, and does not combine with --asymmetric.")
        return {"order": fs.Owen(groups)}
    order = fs.Asymmetric(inputs.graph()) if request.asymmetric else None
    return {"groups": groups or None, "order": order}
