"""A package, so that a `tests` that some library has installed cannot take its place."""
