"""Running a solver on a model: fast paths, chunks and the checks on every result."""
