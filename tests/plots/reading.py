"""Reading back what was drawn."""

from itertools import combinations
from xml.etree import ElementTree

import numpy as np
from matplotlib.text import Text


def drawn_texts(ax):
    """The text artists that a rendering of the figure really draws."""
    drawn, figure = [], ax.get_figure(root=True)
    figure.draw_without_rendering()
    for text in figure.findobj(Text):
        if text.get_visible() and text.get_text().strip():
            text.draw = lambda renderer, text=text: drawn.append(text)
    figure.draw_without_rendering()
    for text in figure.findobj(Text):
        vars(text).pop("draw", None)
    return list(dict.fromkeys(drawn))


def texts(ax):
    return [text.get_text() for text in drawn_texts(ax)]


def svg_text(path):
    elements = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
    return " ".join("".join(element.itertext()) for element in elements)


def outside_the_canvas(ax):
    canvas = ax.get_figure(root=True).bbox.padded(1)
    return [
        text.get_text()
        for text in drawn_texts(ax)
        if not all(canvas.contains(*corner) for corner in text.get_window_extent().corners())
    ]


def overlapping(ax):
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in drawn_texts(ax)]
    return [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]


def halves(result):
    """Half of each term's interval: for several rows, the mean over them."""
    low, high = result.interval()
    return np.atleast_2d(high - low).mean(axis=0) / 2


def as_float(text):
    return float(text.replace("\N{MINUS SIGN}", "-").replace(",", ""))
