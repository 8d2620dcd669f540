"""Credit on features: which orderings count, and how the sum over them is computed."""
