"""Graphs that leave things open: what is known, the graphs that it allows, and their fits."""
