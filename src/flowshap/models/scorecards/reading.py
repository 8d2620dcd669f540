"""Finding a scorecard in a model, and checking it against the model."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from flowshap.models.adapter import Model
from flowshap.models.choice import choose_output
from flowshap.models.links import identity
from flowshap.models.outputs import fits_float32
from flowshap.models.scorecards.curve import Curve
from flowshap.models.scorecards.scorecard import Margin, Scorecard
from flowshap.models.scorecards.structure import Pieces, term_forms
from flowshap.models.trees.check import own_outputs
from flowshap.types import FloatArray

_MOST_CELLS = 1 << 28
"""Handed to the model to fill the tables: each entry costs it a whole row."""


def read_scorecard(model: Model, rows: FloatArray, sample: FloatArray) -> Scorecard | None:
    """The model as curves, if its structure makes its margin additive and the curves reproduce it.
    `rows` are the real rows, and `sample` a few of them."""
    if model.output.link is None or model.schema.sparse:
        return None
    # Warnings and errors would be about rows that the caller never made, or about private
    # attributes that a release has changed. As a black box, the model still raises its own.
    with suppress(Exception), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        if (forms := term_forms(model)) is not None:
            scorecard = _tabulated(model, forms, rows)
            return scorecard if scorecard and _agrees(scorecard, forms, sample) else None
    return None


def _tabulated(model: Model, forms: dict[int, Pieces | None], rows: FloatArray) -> Scorecard | None:
    raw = model.output
    if raw.link is not identity:
        raw = choose_output(model.source, "raw", model.frame(rows[:1]))
    margin = Margin(replace(model, output=raw, offset=None), rows[0].copy())
    seen = {column: np.unique(rows[~np.isnan(rows[:, column]), column]) for column in forms}
    entries = sum(len(seen[column]) for column, form in forms.items() if form is None)
    if entries * len(model.reads) > _MOST_CELLS:
        return None
    curves, standalone = {}, True
    for column, form in forms.items():
        term, at_gap = partial(margin.term, column), np.full(model.n_outputs, np.nan)
        if np.isnan(rows[:, column]).any():
            at_gap = term(np.array([np.nan]))[0]
        if form:
            with suppress(Exception):  # as from a spline that refuses to extrapolate
                curves[column] = Curve.in_pieces(term, form, seen[column], at_gap)
        if column not in curves:
            curves[column] = Curve.at_points(term, seen[column], at_gap)
            standalone &= model.schema.columns[column].categorical
    return Scorecard(model, margin, curves, standalone)


def _agrees(scorecard: Scorecard, forms: dict[int, Pieces | None], sample: FloatArray) -> bool:
    model = scorecard.model
    margins = scorecard.margin.model.predict(sample)
    single = fits_float32(margins) or any(
        model.schema.columns[column].storage.single_precision for column in forms
    )
    share = 1e-5 if single else 1e-10
    if not scorecard.additive:  # a link turns the margin's error into a share
        share *= max(1.0, np.abs(margins).max())
    trials = list(own_outputs(model, sample, None))
    on_edges = _on_edges(forms, sample)
    trials.append((on_edges, model.predict(on_edges)))
    return all(
        np.abs(scorecard.predict(rows) - expected).max() <= share * np.abs(expected).max()
        for rows, expected in trials
    )


def _on_edges(forms: dict[int, Pieces | None], sample: FloatArray) -> FloatArray:
    """Real rows, but for cells on every cut and just above it."""
    cells = {}
    for column, form in forms.items():
        if form:
            real, cuts = sample[:, column], form.cuts
            if form.degree > 1:  # a spline's outer knots may lie beyond what it takes
                cuts = cuts[(np.nanmin(real) < cuts) & (cuts < np.nanmax(real))]
            cells[column] = np.append(cuts, np.nextafter(cuts, np.inf))
    rows = np.resize(sample, (max([1, *map(len, cells.values())]), sample.shape[1]))
    for column, own in cells.items():
        rows[: len(own), column] = own
    return rows
