"""When flags that are never on together are one label, and not apart by chance."""

from flowshap.types import AnyArray

EXPECTED_CLASHES = 5
"""They belong together if chance would have set so many pairs of them at once."""


def is_one_label(sizes: AnyArray, n_rows: float, complete: bool) -> bool:
    """`sizes` count the rows in which each flag is on. If `complete`, every row has one on."""
    clashes = (sizes.sum() ** 2 - sizes @ sizes) / 2 / n_rows
    return len(sizes) > 1 and bool(complete or clashes >= EXPECTED_CLASHES)
