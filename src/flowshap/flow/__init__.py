"""Shapley Flow: credit on the edges of a causal graph."""
