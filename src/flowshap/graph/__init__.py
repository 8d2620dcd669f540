"""Causal graphs: their shape, their mechanisms and the noise that completes them."""

from flowshap.graph.causal_graph import CausalGraph

__all__ = ["CausalGraph"]
