"""A graph with all that was fitted or given: a structural causal model."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from flowshap.graph.blocks import OneHotBlock
from flowshap.graph.fitting import Fit
from flowshap.graph.shape import Shape
from flowshap.types import FloatArray, Name


@dataclass(frozen=True, eq=False)
class StructuralModel:
    shape: Shape
    """With each one-hot block as one node."""
    fits: Mapping[Name, Fit]
    """Causes before effects."""
    blocks: Mapping[Name, OneHotBlock] = field(default_factory=dict)
    marginals: Mapping[Name, FloatArray] = field(default_factory=dict)
    """Evenly spaced quantiles of each source, by which its missing values are imputed."""
    n_refits: int = 0

    @cached_property
    def block_of(self) -> dict[Name, Name]:
        return {member: name for name, block in self.blocks.items() for member in block.members}

    def nodes_of(self, names: Iterable[Name]) -> list[Name]:
        """The distinct nodes that hold some variables."""
        return list(dict.fromkeys(self.block_of.get(name, name) for name in names))

    def needed_for(self, features: Iterable[Name]) -> set[Name]:
        """The features, and every variable that they are computed from."""
        needed, pending = set(), list(features)
        while pending:
            name = pending.pop()
            if name not in needed:
                needed.add(name)
                pending += self.nodes_of([name])
                pending += self.blocks[name].members if name in self.blocks else ()
                pending += self.fits[name].inputs if name in self.fits else ()
        return needed

    def score_records(self) -> list[dict[str, Any]]:
        return [
            {"node": node, "kind": self.fits[node].kind, **asdict(self.fits[node].scores)}
            for node in self.shape.parents
            if node in self.fits
        ]
