"""Drawing a text's absent words from a masked language model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.models.libraries.torch import evaluating
from flowshap.models.wrappers import is_a
from flowshap.text.model import is_pipeline, require_fitting
from flowshap.text.splitting import Span, rewritten, words
from flowshap.types import BoolArray, FloatArray

_PASSES = 4
"""A pass draws every fourth absent word, given all drawn before, so neighbours fit each other."""
_LOGITS_PER_BATCH = 1 << 25


class Filler:
    def __init__(self, given: Any) -> None:
        self._network, self._tokenizer = _loaded(given)
        self.name = Path(self._network.name_or_path).name or type(self._network).__name__
        tokenizer = self._tokenizer
        # A token that starts a word is one that is written after a space.
        candidates = sorted({*range(len(tokenizer))} - {*tokenizer.all_special_ids})
        anchor = tokenizer.mask_token
        pairs = tokenizer.batch_decode([[tokenizer.mask_token_id, own] for own in candidates])
        written = zip(candidates, (pair.removeprefix(anchor) for pair in pairs), strict=True)
        whole = {
            token: text[1:]
            for token, text in written
            if text[:1] == " " and "\ufffd" not in text and words(text) == [(1, len(text))]
        }
        self._tokens, self._words = np.array([*whole]), np.array([*whole.values()], dtype=object)

    def require_readable(self, texts: Sequence[str]) -> None:
        remedy = "Explain it in parts, or leave `fill` out."
        require_fitting(self._network, self._tokenizer, texts, "`fill`", remedy)
        for position, text in enumerate(texts):
            if (mask := self._tokenizer.mask_token) in text:
                raise FlowshapError(
                    f"Text {position} holds {mask}, which `fill` would take for an absent word. "
                    "Remove it, or leave `fill` out."
                )

    def draw(
        self, text: str, spans: Sequence[Span], absent: BoolArray, uniforms: FloatArray
    ) -> list[str]:
        """A text for each line of `absent` and `uniforms`, which have a column for each span."""
        mask, drawn = self._tokenizer.mask_token, np.full(absent.shape, None)
        masked = [rewritten(text, spans, line) for line in np.where(absent, mask, drawn).tolist()]
        length = len(self._tokenizer(text)["input_ids"])
        step = max(1, _LOGITS_PER_BATCH // (length * len(self._tokenizer)))
        for start in range(0, len(masked), step):
            part = slice(start, start + step)
            chosen = self._choose(masked[part], uniforms[part][absent[part]])
            drawn[part][absent[part]] = self._words[chosen]
        return [rewritten(text, spans, line) for line in drawn.tolist()]

    def _choose(self, masked: list[str], uniforms: FloatArray) -> Any:
        """For each mask of each text in turn, a position among the words."""
        import torch

        encoded = self._tokenizer(masked, padding=True, return_tensors="np")
        ids, attended = encoded["input_ids"], encoded["attention_mask"]
        gaps = ids == self._tokenizer.mask_token_id
        (lines, places), turns = gaps.nonzero(), (gaps.cumsum(axis=1)[gaps] - 1) % _PASSES
        chosen, device = np.empty(len(lines), dtype=np.intp), self._network.device
        for turn in np.unique(turns):
            now = np.flatnonzero(turns == turn)
            inputs = np.hstack([ids, attended])[lines[now]]
            distinct, which = np.unique(inputs, axis=0, return_inverse=True)
            tokens, attention = torch.as_tensor(distinct, device=device).chunk(2, dim=1)
            with evaluating(self._network):
                logits = self._network(input_ids=tokens, attention_mask=attention).logits
            chances = logits[which.ravel(), places[now]][:, self._tokens].float().softmax(-1)
            bounds = chances.numpy(force=True).cumsum(axis=1, dtype=np.float64)
            chosen[now] = (bounds < uniforms[now, None] * bounds[:, -1:]).sum(axis=1)
            ids[lines[now], places[now]] = self._tokens[chosen[now]]
        return chosen


def _loaded(given: Any) -> tuple[Any, Any]:
    """The network and its tokenizer."""
    try:
        from transformers import AutoModelForMaskedLM, AutoTokenizer
    except ImportError:
        raise FlowshapError('`fill` needs the text extra: pip install ".[text]"') from None

    network, tokenizer = given if isinstance(given, tuple) else (given, None)
    if is_pipeline(given):
        network, tokenizer = given.model, given.tokenizer
    try:
        if isinstance(network, str | os.PathLike):
            place = os.path.expanduser(network)  # noqa: PTH111, as a hub's name is no path
            network, found = AutoModelForMaskedLM.from_pretrained(place, output_loading_info=True)
            if found["missing_keys"]:
                raise FlowshapError(
                    f"{place} has no trained weights for predicting words, so its draws would be "
                    "random. For `fill`, give the base model that it was tuned from."
                )
        if not is_a(network, "transformers", "PreTrainedModel") or not _predicts_words(network):
            raise FlowshapError(
                "`fill` is a masked language model: its name, its folder, a fill-mask pipeline, or "
                f"the pair of the model and its tokenizer. Got a {type(network).__name__}."
            )
        if tokenizer is None and not network.name_or_path:
            raise FlowshapError("This model names no tokenizer. Pass `fill=(model, tokenizer)`.")
        if tokenizer is None:
            tokenizer = AutoTokenizer.from_pretrained(network.name_or_path)
    except OSError as error:
        raise FlowshapError(f"Cannot load `fill`: {error}") from error
    if tokenizer.mask_token is None or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise FlowshapError("`fill` has no tokenizer with words and a mask. Pass one beside it.")
    return network, tokenizer


def _predicts_words(network: Any) -> bool:
    return any(kind.__name__.endswith("ForMaskedLM") for kind in type(network).__mro__)
