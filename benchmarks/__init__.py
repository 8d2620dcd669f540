"""Comparisons with peer libraries. Run `python -m benchmarks --help`."""
