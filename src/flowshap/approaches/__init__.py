"""Models of dependence: one file for each meaning of an absent feature."""
