"""Which way is adverse, where the caller does not say: the side of the reference group on which
the declined rows lie. Some may have been declined on other grounds, so that has to be clear."""

import numpy as np
from scipy.special import logit

from flowshap.data.background import Background
from flowshap.models.outputs import ROUNDING
from flowshap.results.reasons import Direction
from flowshap.types import BoolArray, FloatArray

_CLEAR_SHARE, _CLEAR_Z = 0.8, 3.29
_FEWEST_FOR_CUT_OFF = 50
_TAIL = 0.05
_LARGE_REFERENCE = 1000


def adverse_side(
    declined: FloatArray, reference: FloatArray, background: Background
) -> Direction | None:
    """From the outputs of both groups. None if they leave it in doubt."""
    # The share of pairs in which the declined row is the higher, and its chance spread (Mann and
    # Whitney). This needs no cut-off, but several rows.
    order = np.argsort(reference)
    ranked, below = reference[order], np.r_[0, np.cumsum(background.weights[order])]
    places = [ranked.searchsorted(declined, "left"), ranked.searchsorted(declined, "right")]
    share = float(below[np.array(places)].mean())
    by_chance = np.sqrt((1 / len(declined) + 1 / background.size) / 12)
    if abs(share - 0.5) >= max(_CLEAR_SHARE - 0.5, _CLEAR_Z * by_chance):
        return "higher" if share > 0.5 else "lower"
    if background.size < _FEWEST_FOR_CUT_OFF:
        return None
    if ranked[0] >= 0 and ranked[-1] <= 1:  # probabilities crowd at their ends, as at a cut-off
        declined, reference = (logit(np.clip(p, 1e-12, 1 - 1e-12)) for p in (declined, reference))
    elif ranked[0] > 0:  # as odds and prices do near 0
        declined, reference = np.log(np.maximum(declined, ranked[0] / 1e6)), np.log(reference)
    higher, lower = (
        _past_cut_off(sign * declined, sign * reference, background).mean() for sign in (1, -1)
    )
    if max(higher, lower) < 0.5 or min(higher, lower) > 0:
        return None
    return "higher" if higher else "lower"


def _past_cut_off(declined: FloatArray, reference: FloatArray, background: Background) -> BoolArray:
    """Which rows lie above the whole reference. A group that was picked by the output ends abruptly
    at the cut-off, and thins out at its good end. Unless the top is the abrupt end, a row just
    above it may be the best applicant yet, which is likelier the smaller the reference is."""
    shares, weights = [0, _TAIL, 1 - _TAIL, 1], background.weights
    least, low, high, most = np.quantile(reference, shares, weights=weights, method="inverted_cdf")
    doubt = (_LARGE_REFERENCE / background.size) ** 0.5
    # Rows that share the least output stand on the model's floor, which is no cut-off.
    abrupt = low == least or doubt * (most - high) <= low - least
    margin = 0 if abrupt else 2 * doubt * (most - high)
    return np.asarray(declined > most + max(margin, ROUNDING * (most - least)))
