"""Pictures of results.

Each plot draws into `ax`, or into a new figure, and returns the axes. With a `path` that ends in
.svg, .png or .pdf it also writes the file. None of them shows the figure.
"""

from flowshap.plots.arrays import image, sequence
from flowshap.plots.default import save_picture
from flowshap.plots.dependence import scatter
from flowshap.plots.diagrams import flow
from flowshap.plots.graphs import graph
from flowshap.plots.methods import importance, msev, side_by_side
from flowshap.plots.one_row import force, waterfall
from flowshap.plots.overview import bar, heatmap
from flowshap.plots.pairs import interactions
from flowshap.plots.swarms import beeswarm
from flowshap.plots.view import flow_view

__all__ = [
    "bar",
    "beeswarm",
    "flow",
    "flow_view",
    "force",
    "graph",
    "heatmap",
    "image",
    "importance",
    "interactions",
    "msev",
    "save_picture",
    "scatter",
    "sequence",
    "side_by_side",
    "waterfall",
]
