"""The games of one text: a coalition is worth the model's output with the other words absent."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from flowshap.games.base import Coalitions, grown
from flowshap.games.points import CoalitionPoints
from flowshap.sampling.replicates import batch_contrasts, standard_error
from flowshap.seeds import generator
from flowshap.text.fill import Filler
from flowshap.text.model import TextModel
from flowshap.text.splitting import Span, rewritten, words
from flowshap.types import BoolArray, FloatArray, IntArray

_BASE_STREAM = 42
_TEXTS_AT_ONCE = 1024


class _TextGame:
    """Each distinct text reaches the model once."""

    def __init__(self, model: TextModel, text: str, spans: Sequence[Span]) -> None:
        self._model, self._text, self._spans = model, text, spans
        self._outputs: dict[str, FloatArray] = {}
        self.output = self._predict([text])

    @property
    def n_calls(self) -> int:
        return len(self._outputs)

    def _predict(self, texts: list[str]) -> FloatArray:
        new = [text for text in dict.fromkeys(texts) if text not in self._outputs]
        self._outputs.update(zip(new, self._model.predict(new), strict=True))
        return np.reshape([self._outputs[text] for text in texts], (-1, self._model.n_outputs))


class MaskedGame(_TextGame):
    """An absent player gives way to `mask`."""

    def __init__(self, model: TextModel, text: str, spans: Sequence[Span], mask: str) -> None:
        super().__init__(model, text, spans)
        self._stand_ins = np.array([mask, None])
        self.base, self.base_error = self._worths_of(np.zeros((1, len(spans)), bool))[0], 0.0
        self.total, self.exact = self.output - self.base, np.ones(1, dtype=bool)
        self._worths = self.total[:0]

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        new = coalitions.masks[len(self._worths) :]
        self._worths = np.vstack([self._worths, self._worths_of(new) - self.base])
        return self._worths.repeat(coalitions.replicates, axis=0)[:, None], np.array([len(new)])

    def _worths_of(self, masks: BoolArray) -> FloatArray:
        lines = (self._stand_ins[mask.astype(np.intp)] for mask in masks)
        return self._predict([rewritten(self._text, self._spans, line) for line in lines])


class FilledGame(_TextGame):
    """Each word of an absent player is drawn from a language model, given the rest of the text.
    The base is the mean over texts whose words are all drawn, so it has an error too."""

    def __init__(
        self,
        model: TextModel,
        text: str,
        spans: Sequence[Span],
        filler: Filler,
        n_base_draws: int,
        seed: int,
    ) -> None:
        inner = [
            (a + start, b + start) for start, stop in spans for a, b in words(text[start:stop])
        ]
        super().__init__(model, text, inner)
        self._filler, self._seed = filler, seed
        self._owners = [bisect_right(spans, (start, len(text))) - 1 for start, _ in inner]
        uniforms = generator(seed, _BASE_STREAM).random((n_base_draws, len(inner)))
        drawn = self._draw(np.zeros((n_base_draws, len(spans)), bool), uniforms)
        self.base, self.base_error = drawn.mean(axis=0), standard_error(batch_contrasts(drawn))
        self.total, self.exact = self.output - self.base, np.array([len(spans) < 2])
        self._sums = self.total[:0]

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        self._sums = grown(self._sums, int(coalitions.replicates.sum()))
        points = CoalitionPoints(coalitions, max(1, len(self._spans)), self._seed)
        for slots, replicates, uniforms in points.batches(_TEXTS_AT_ONCE):
            drawn = self._draw(coalitions.masks[slots], uniforms[:, : len(self._spans)])
            np.add.at(self._sums, replicates, drawn - self.base)
        means = self._sums / coalitions.stop.repeat(coalitions.replicates)[:, None]
        spent = coalitions.replicates @ (coalitions.stop - coalitions.start)
        return means[:, None], np.array([spent])

    def _draw(self, masks: BoolArray, uniforms: FloatArray) -> FloatArray:
        absent = ~masks[:, self._owners]
        return self._predict(self._filler.draw(self._text, self._spans, absent, uniforms))
