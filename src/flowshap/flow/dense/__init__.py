"""Flow on graphs with too many paths for even one whole ordering. See docs/algorithms.md."""
