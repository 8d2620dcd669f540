"""From rows to the networks' inputs, and from the decoder's outputs to cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowshap.approaches.shared.transforms import NormalScoreBins
from flowshap.approaches.vaeac import networks as nets
from flowshap.data.encoding import Encoder
from flowshap.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Coding:
    encoder: Encoder
    bins: NormalScoreBins

    @cached_property
    def owner(self) -> IntArray:
        """The column of each feature."""
        return np.concatenate([np.arange(len(self.bins.each)), self.encoder.indicator_columns])

    def outputs_for(self, columns: BoolArray) -> BoolArray:
        """Which of the decoder's outputs these columns' cells are drawn from."""
        numbers = np.tile(columns & ~self.encoder.unordered, nets.PARAMETERS)
        return np.concatenate([numbers, columns[self.encoder.indicator_columns]])

    def features(self, rows: FloatArray) -> FloatArray:
        """A normal score per column, then the encoder's indicators."""
        scores = self.bins.middles(rows).T * ~self.encoder.unordered
        return np.hstack([scores, self.encoder.indicators(rows)])

    def cells(self, columns: IntArray, outputs: FloatArray, uniforms: FloatArray) -> FloatArray:
        """Columns x draws, by inverting the distributions that the decoder gives. The arguments
        have a line for each of these columns' outputs, and for each column."""
        encoder, cells = self.encoder, np.empty(uniforms.shape)
        n_numbers = np.count_nonzero(~encoder.unordered[columns])
        raw, logits = np.split(outputs, [nets.PARAMETERS * n_numbers])
        parameters = (raw[number::n_numbers] for number in range(n_numbers))
        for place, (column, shares) in enumerate(zip(columns.tolist(), uniforms, strict=True)):
            unordered = encoder.unordered[column]
            own, logits = np.split(logits, [encoder.n_classes[column] - ~unordered])
            if unordered:
                odds = np.exp(own - own.max(axis=0)).cumsum(axis=0)
                cells[place] = encoder.levels[column][(shares * odds[-1] > odds).sum(axis=0)]
                continue
            if len(own):  # the top shares are for missing, and the rest are spread out again
                shares = shares * (1 + np.exp(np.minimum(own[0], 700)))
            location, scale, skew, lightness = nets.sinh_arcsinh(np, next(parameters))
            logistic = np.log(shares / np.maximum(1 - shares, 1e-12))
            scores = location + scale * np.sinh((np.arcsinh(logistic) + skew) / lightness)
            cells[place] = np.where(shares < 1, self.bins.snap(column, scores)[0], np.nan)
        return cells
