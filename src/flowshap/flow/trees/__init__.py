"""Exact flow for a sum of trees. docs/algorithms.md explains why it is right."""
