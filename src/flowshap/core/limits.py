"""The stated limits. Input past one is refused before any work starts."""

from dataclasses import dataclass

from flowshap.core.errors import FlowshapError


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    remedy: str

    def check(self, count: int, subject: str) -> None:
        if count > self.most:
            raise FlowshapError(
                f"{subject} has {count:,} {self.unit}; the limit is {self.most:,}. {self.remedy}"
            )


FEATURES = Limit(2_000, "features", "Explain a model with fewer inputs.")
NODES = Limit(2_000, "nodes", "Leave out the nodes that the question does not need.")
EDGES = Limit(10_000, "edges", "Leave out weak edges, or gather nodes into groups.")
LEVELS = Limit(
    1_000, "levels", "If it is an identifier, leave it out; otherwise merge its rare levels."
)
