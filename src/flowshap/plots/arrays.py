"""Credit drawn over the image or the sequence that it explains."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from flowshap.errors import FlowshapError
from flowshap.plots import look, words
from flowshap.plots.amounts import require_features
from flowshap.plots.canvas import Target, canvas
from flowshap.results.arrays import ArrayExplanation
from flowshap.types import AnyArray, FloatArray, IntArray

_COLOUR_CHANNELS = (1, 3, 4)
_MOST_LANES = 24
_MOST_OUTLINED = 400


def image(result: Any, path: Target = None, *, ax: Axes | None = None) -> Axes:
    """One image in grey, with each segment tinted by its credit. Its channels may come first or
    last. Where they are in different segments, a pixel shows the sum of those."""
    _require_arrays(result, "image")
    segments, pixels = _channels_last(result.segments), _channels_last(result.inputs[0])
    if segments is None or pixels is None:
        raise FlowshapError(
            f"plots.image draws rows of height x width, with 1, 3 or 4 channels first or last; "
            f"this one has shape {result.segments.shape}. Use plots.sequence or plots.bar."
        )
    repeats = (segments[..., None] == segments[..., None, :]).sum(axis=-1)
    credit = (result.credit[0, :, 0][segments] / repeats).sum(axis=-1)
    height, width = credit.shape
    with canvas(ax, path, (400, 70 + 300 * min(max(height / width, 0.6), 1.6))) as ax:
        colors = _key(ax, result, credit)
        grey = 0.45 + 0.55 * _unit(pixels[..., :3].mean(axis=-1), None)
        # Multiplying keeps both the picture and the tint at full contrast.
        ax.imshow(grey[..., None] * colors.to_rgba(credit)[..., :3], interpolation="nearest")
        _outline(ax, segments)
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
        ax.set_xlabel(_footnote(result), **look.lettering(look.SMALL_SIZE, look.MUTED))
    return ax


def sequence(
    result: Any,
    path: Target = None,
    *,
    channels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One row of steps x channels, with a lane for each channel: the line is the input, and the
    colour behind it the credit of its segment. `channels` names the lanes."""
    _require_arrays(result, "sequence")
    shape = result.segments.shape
    if len(shape) > 2:
        raise FlowshapError(
            f"plots.sequence draws rows of steps x channels, and this one has shape {shape}. "
            "Use plots.image or plots.bar."
        )
    segments, inputs = (own.reshape(shape[0], -1).T for own in (result.segments, result.inputs[0]))
    n_lanes, n_steps = segments.shape
    if channels is not None and (isinstance(channels, str) or len(channels) != n_lanes):
        raise FlowshapError(f"`channels` needs a name for each of the {n_lanes} channels.")
    labels = [f"channel {lane}" for lane in range(n_lanes)] if channels is None else channels
    credit = result.credit[0, :, 0][segments]
    with canvas(ax, path, (560, 90 + 42 * min(max(n_lanes, 3), _MOST_LANES // 2))) as ax:
        ax.imshow(_key(ax, result, credit).to_rgba(credit), aspect="auto", interpolation="nearest")
        _outline(ax, segments[..., None])
        look.dress(ax, "")
        ax.set_xlabel(f"Step\n{_footnote(result)}", **look.lettering(look.SMALL_SIZE, look.MUTED))
        ax.grid(visible=False)
        ax.locator_params(axis="x", integer=True)
        every = -(-n_lanes // _MOST_LANES)
        ax.set_yticks(
            range(0, n_lanes, every), map(words.plain, labels[::every]), **look.lettering()
        )
        if every == 1:
            heights = np.arange(n_lanes)[:, None] + 0.38 - 0.76 * _unit(inputs, 1)
            ax.plot(np.arange(n_steps), heights.T, color=look.INK, linewidth=0.9)
    return ax


def plot_over_input(result: Any) -> Callable[..., Axes] | None:
    """The plot that suits the shape of its rows, if they are arrays and one does."""
    if not isinstance(result, ArrayExplanation):
        return None
    shape = result.segments.shape
    if len(shape) == 1 or (len(shape) == 2 and shape[1] <= _MOST_LANES):
        return sequence
    return None if _channels_last(result.segments) is None else image


def _require_arrays(result: Any, plot: str) -> None:
    require_features(result, plot, one_row=True)
    if not isinstance(result, ArrayExplanation):
        raise FlowshapError(
            f"plots.{plot} draws credit over a row that is an array, and this result is for a "
            "table. Use plots.waterfall, or explain with `groups` as an array of labels."
        )


def _channels_last(row: AnyArray) -> AnyArray | None:
    if row.ndim == 2:
        return row[..., None]
    if row.ndim == 3 and row.shape[-1] in _COLOUR_CHANNELS:
        return row
    return np.moveaxis(row, 0, -1) if row.ndim == 3 and len(row) in _COLOUR_CHANNELS else None


def _unit(values: AnyArray, axis: int | None) -> FloatArray:
    """Stretched to run from 0 to 1. What is constant lies in the middle."""
    values = values.astype(np.float64)
    low, high = (end.reduce(values, axis, keepdims=True) for end in (np.fmin, np.fmax))
    return np.where(high > low, (values - low) / np.where(high > low, high - low, 1), 0.5)


def _key(ax: Axes, result: ArrayExplanation, credit: FloatArray) -> ScalarMappable:
    top = float(np.abs(credit).max()) or 1.0
    colors = ScalarMappable(Normalize(-top, top), look.SIGNS)
    key = look.color_key(ax, colors, words.credit_axis(result))
    key.ax.yaxis.set_major_formatter(lambda value, _: words.number(value, trim=True))
    return colors


def _outline(ax: Axes, segments: IntArray) -> None:
    """The borders between segments, given as lines x columns x channels."""
    if segments.max() >= _MOST_OUTLINED:
        return
    below = np.argwhere((segments[1:] != segments[:-1]).any(axis=-1))[:, None, ::-1]
    beside = np.argwhere((segments[:, 1:] != segments[:, :-1]).any(axis=-1))[:, None, ::-1]
    ends = np.array([[-0.5, 0.5], [0.5, 0.5]])
    borders: Any = np.vstack([below + ends, beside + ends[:, ::-1]])
    lines = LineCollection(
        borders, colors=look.RULE, linewidths=0.5, rasterized=len(borders) > 2000
    )
    ax.add_collection(lines, autolim=False)


def _footnote(result: ArrayExplanation) -> str:
    base, output = words.levels(result.base[0], result.output[0, 0])
    note = f"Base {base} {words.ARROW} {result.outcome} {output}."
    if half := float(result.half_width.max()):
        note += f"\nThe widest 95% interval of a segment is ± {words.number(half, 2)}."
    return note
