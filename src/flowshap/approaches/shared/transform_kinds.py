"""What marginal transforms and their kernels must agree on."""

AFFINE, LEVELS, RANKS = range(3)

GRID_END, GRID_CELLS = 5.0, 4096
"""Quantiles are tabulated at evenly spaced scores: a look-up is far cheaper than a search."""
