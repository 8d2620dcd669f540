"""Which way is adverse, where the caller does not say: the side of the reference group on which
the declined rows lie. Some may have been declined on other grounds, so that has to be clear."""

import numpy as np

from flowshap.data.background import Background
from flowshap.results.reasons import Direction
from flowshap.types import FloatArray

FEWEST_DECLINED = 10
"""A few rows beyond the whole reference may as well be the best applicants yet."""
_CLEAR_LEAD, _CLEAR_Z = 0.3, 3.29


def adverse_side(
    declined: FloatArray, reference: FloatArray, background: Background
) -> Direction | None:
    """From the outputs of both groups. None if they leave it in doubt."""
    # The share of pairs in which the declined row is the higher, and its chance spread (Mann and
    # Whitney).
    order = np.argsort(reference)
    ranked, below = reference[order], np.r_[0, np.cumsum(background.weights[order])]
    places = [ranked.searchsorted(declined, "left"), ranked.searchsorted(declined, "right")]
    share = float(below[np.array(places)].mean())
    by_chance = np.sqrt((1 / len(declined) + 1 / background.size) / 12)
    if len(declined) < FEWEST_DECLINED or abs(share - 0.5) < max(_CLEAR_LEAD, _CLEAR_Z * by_chance):
        return None
    return "higher" if share > 0.5 else "lower"
