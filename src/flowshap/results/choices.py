"""What a mean over graphs says of them: how many they are, and which open choices matter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowshap.results.diagram import Diagram
from flowshap.types import FloatArray, Frame

COLUMNS = ("first", "second", "credit_moved", "first_causes", "second_causes", "no_edge")
_NAMED = 3


def graph_count(count: int | None) -> str:
    if count is None:
        return "over 1,000"
    return f"{count:,}" if count < 10**9 else f"about 10^{len(str(count * 3162 // 1000)) - 1}"


def graphs_used(graphs: Mapping[str, Any]) -> str:
    """From a result's `info["graphs"]`."""
    drawn = f" drawn from {graph_count(graphs['allowed'])}" if graphs["drawn"] else ""
    return f"{graphs['used']:,} graphs{drawn}"


def choice_table(diagram: Diagram, moved: FloatArray) -> Frame:
    """`moved` has the credit that each of the diagram's choices moves."""
    lines = [
        (diagram.nodes[first], diagram.nodes[second], credit, *shares)
        for (first, second, *shares), credit in zip(diagram.choices, moved, strict=True)
    ]
    return pd.DataFrame([lines[i] for i in np.argsort(-moved, kind="stable")], columns=COLUMNS)


def choice_notes(table: Frame) -> list[str]:
    """The strongest lines of a `choice_table`, in words."""
    notes = []
    for first, second, moved, *shares in table[:_NAMED].itertuples(index=False):
        ways = (f"{first} -> {second}", f"{second} -> {first}", "no edge")
        listed = " or ".join(way for way, share in zip(ways, shares, strict=True) if share)
        notes += [f"{listed}: {moved:.3g}"] * bool(moved > 0)
    return ["open choices, by the credit that they move:", *(f"  {n}" for n in notes)] * bool(notes)
