"""The one look of all pictures. Signs take Okabe and Ito's colour-blind-safe pair."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

from flowshap.plots import words

POSITIVE = "#d55e00"
NEGATIVE = "#0072b2"
NEUTRAL = "#64748b"
INDIRECT = "#7c5cb0"
INK = "#1c2430"
MUTED = "#5b6675"
RULE = "#b4bcc8"
GRID = "#e6e9ee"
PANEL = "#f3f5f8"
PAPER = "#ffffff"
SHADE = "#fbf4e2"
CATEGORIES = ("#e69f00", "#332288", "#009e73", "#cc79a7", "#56b4e9", "#000000")
SIGNS = LinearSegmentedColormap.from_list("signs", [NEGATIVE, PAPER, POSITIVE], 255)

TEXT_SIZE = 9.0
SMALL_SIZE = 8.0
TINY_SIZE = 6.5
POINTS_PER_INCH = 72
ROWS_BESIDE_A_KEY = 6
"""A plot with a colour key is at least this many rows high, to hold the key's label."""

# matplotlib's own font covers Latin, Greek and Cyrillic. These serve other scripts.
_WIDER_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)


@cache
def _families() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _WIDER_FONTS if name in installed), "sans-serif"]


def lettering(size: float = TEXT_SIZE, color: str = INK, bold: bool = False) -> dict[str, Any]:
    """Settings for a matplotlib text. Users' `$` and backslashes are never read as TeX."""
    return {
        "fontfamily": _families(),
        "fontsize": size,
        "fontweight": "bold" if bold else "normal",
        "color": color,
        "parse_math": False,
        "usetex": False,
    }


@lru_cache(maxsize=4096)
def text_width(text: str, size: float = TEXT_SIZE, bold: bool = False) -> float:
    """In points."""
    font = FontProperties(family=_families(), size=size, weight="bold" if bold else "normal")
    measure = text_to_path.get_text_width_height_descent
    return max(float(measure(line, font, ismath=False)[0]) for line in text.split("\n"))


def width_of(ax: Axes) -> float:
    """In points."""
    return ax.bbox.width * POINTS_PER_INCH / ax.figure.dpi


def sign_color(value: float) -> str:
    return POSITIVE if value > 0 else NEGATIVE if value < 0 else NEUTRAL


def paler(color: str) -> str:
    red, green, blue = (0.5 + part / 2 for part in to_rgb(color))
    return to_hex((red, green, blue))


def dress(ax: Axes, x_label: str, characters: int = 68) -> None:
    """Quiet axes: a bottom rule and a faint grid."""
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(RULE)
    ax.tick_params(labelsize=SMALL_SIZE, color=RULE, labelcolor=MUTED)
    ax.tick_params(axis="y", length=0)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set(fontsize=SMALL_SIZE, color=MUTED)
    ax.grid(visible=False)
    ax.grid(axis="x", color=GRID, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.set_xlabel(words.folded(x_label, characters), **lettering())


def name_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Label rows 0, 1, ... from the top down."""
    ax.set_yticks(range(len(labels)), labels, **lettering())
    ax.set_ylim(len(labels) - 0.4, -0.6)


def color_key(ax: Axes, colors: ScalarMappable, label: str) -> Colorbar:
    """A slim colour bar on the right that belongs to `ax`, and so takes no room from others."""
    key = ax.figure.colorbar(colors, cax=ax.inset_axes((1.03, 0.1, 0.018, 0.8)))
    key.ax.spines["outline"].set_visible(False)
    key.ax.tick_params(labelsize=SMALL_SIZE, length=0, labelcolor=MUTED)
    key.set_label(words.folded(label, 32), **lettering(SMALL_SIZE))
    return key


def legend(ax: Axes, title: str, key: list[tuple[str, str]], indent: float = 0) -> None:
    """It stands `indent` points to the right of the axes."""
    shift = ScaledTranslation(indent / POINTS_PER_INCH, 0, ax.figure.dpi_scale_trans)
    box = ax.legend(
        [Line2D([], [], color=color, marker="o", markersize=4, linestyle="") for _, color in key],
        [text for text, _ in key],
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        bbox_transform=ax.transAxes + shift,
        alignment="left",
        frameon=False,
        handletextpad=0,
    )
    box.get_title().set(**lettering(SMALL_SIZE, bold=True))
    for text in box.get_texts():
        text.set(**lettering(SMALL_SIZE))
