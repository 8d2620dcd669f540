"""The stated limits. Input past one is refused before any work starts."""

from dataclasses import dataclass

from flowshap.errors import FlowshapError

BATCH_CELLS = 1 << 21
"""The most cells (rows x columns) to hand a model, or to hold as one working array."""
VECTOR_WIDTH = 32
"""The numbers that a kernel loads at once from a plain array; see `vectors`."""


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
SEGMENTS = Limit(
    2_000, "players", "Pass `groups`, an array of labels that gathers cells into fewer segments."
)
WORDS = Limit(2_000, "players", 'Use players="sentences", or explain it in parts.')
NODES = Limit(2_000, "nodes", "Leave out the nodes that the question does not need.")
EDGES = Limit(10_000, "edges", "Leave out weak edges, or gather nodes into groups.")
GRAPHS = Limit(1_000, "graphs", "Take fewer: their sampling is part of the error.")
LEVELS = Limit(
    1_000, "levels", "If it is an identifier, leave it out; otherwise merge its rare levels."
)
SPARSE_CELLS = Limit(
    200_000_000, "cells, stored or not", "flowshap works on dense rows, so give it fewer at a time."
)
DRAWN_EDGES = Limit(1_000, "edges", "Draw fewer: pass `max_edges`, or gather nodes into groups.")
DRAWN_CREDITS = Limit(
    20_000_000, "credits to draw", "Choose rows with --rows, or write a table or a saved result."
)

CTREE_LEVELS = 500
"""Over all unordered columns: each node of each tree factorises a matrix of this size."""
COALITIONS = Limit(1 << 20, "coalitions", 'Gather features into groups, or use method="auto".')
COALITIONS_FOR_PAIRS = Limit(1 << 16, "coalitions", COALITIONS.remedy)
EXACT_PAIRS = Limit(500, "features", "Gather features into groups.")
SAMPLED_PAIRS = Limit(
    50,
    "features",
    'Gather features into groups. For trees, approach="tree_path" takes more, and so does '
    'approach="marginal" if the output is their plain sum.',
)
INTERACTIONS = Limit(
    250_000_000, "interactions", "Explain fewer rows at a time, or gather features into groups."
)
ONE_HOT_LEVELS = 1_000
"""Over all unordered columns, for the approaches that give each level an input."""
VINE_FEATURES = Limit(64, "features", 'For more, use approach="vaeac" or "copula".')
SEPARATE_REGRESSION = Limit(
    14, "players, with one fit per coalition", 'Use fs.Regression(kind="surrogate"), or `groups`.'
)
CHECKED_NODES = Limit(300, "nodes to check", "Check it in parts.")

SAVED_DESCRIPTION = Limit(256 << 20, "bytes", "Leave out columns of long labels.")
GRAPH_FILE = Limit(8 << 20, "bytes", "Check that it is the graph, and not the data.")
MODEL_FILE = Limit(4 << 30, "bytes", "Load it in a module, and pass that as module:name.")
WORKBOOK = Limit(512 << 20, "bytes unpacked", "Save the sheet as CSV or Parquet.")
FILE_COLUMNS = Limit(20_000, "columns", "Leave out the columns that the model does not read.")
SHEET_LINES = Limit(1_048_576, "lines", "Write CSV or Parquet instead.")
SHEET_COLUMNS = Limit(16_384, "columns", "Write CSV or Parquet instead, or use --layout long.")
