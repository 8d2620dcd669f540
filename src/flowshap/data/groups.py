"""Groups of names, which may hold groups."""

from collections.abc import Iterable, Mapping
from typing import Any

from flowshap.data.table import as_name
from flowshap.errors import FlowshapError, require_distinct
from flowshap.types import Name


def read_groups(groups: Any) -> dict[Name, tuple[Name, ...]]:
    """Each group's members. An inner group may be named as a member, or be written in place:
    {"a": ["x", "b"], "b": ["y", "z"]} and {"a": ["x", {"b": ["y", "z"]}]} are the same."""
    if not isinstance(groups, Mapping):
        raise FlowshapError(
            "Groups are a dict from each name to its members, as in {'weather': ['temp', 'hum']}."
        )
    found: list[tuple[Name, tuple[Name, ...]]] = []

    def names(members: Any) -> list[Name]:
        if isinstance(members, Mapping):
            found.extend([(as_name(name), tuple(names(inner))) for name, inner in members.items()])
            return [as_name(name) for name in members]
        if isinstance(members, str) or not isinstance(members, Iterable):
            return [as_name(members)]
        return [name for member in members for name in names(member)]

    names(groups)
    require_distinct((name for name, _ in found), "the groups")
    require_distinct((name for _, members in found for name in members), "the groups")
    for name, members in found:
        if not members:
            raise FlowshapError(f"The group {name!r} is empty. Give it members or leave it out.")
    return dict(found)
