"""Flow on a graph that leaves things open: the mean over the graphs that it allows."""
