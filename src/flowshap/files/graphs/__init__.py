"""Causal graphs from files, from text, from matrices and from causal searches."""

from flowshap.files.graphs.read import read_graph, read_sketch

__all__ = ["read_graph", "read_sketch"]
