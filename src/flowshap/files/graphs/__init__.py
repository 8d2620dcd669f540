"""Causal graphs from files, from text and from causal-learn."""

from flowshap.files.graphs.read import read_graph, read_sketch

__all__ = ["read_graph", "read_sketch"]
