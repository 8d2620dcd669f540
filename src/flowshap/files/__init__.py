"""Reading and writing files: data, graphs, models, saved results and exported tables."""
