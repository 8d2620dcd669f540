"""Any model of text as one function from a list of texts to a matrix, texts by outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError, require_known
from flowshap.models.choice import choose_output
from flowshap.models.inputs import documents_as_rows
from flowshap.models.libraries.torch import evaluating
from flowshap.models.outputs import ROUNDING, Labels, Output, of_classes, sum_to_one
from flowshap.models.returned import as_matrix, as_numbers, names_of
from flowshap.models.wrappers import is_a, made_by
from flowshap.types import FloatArray

_CHARACTERS_PER_CALL = 1 << 14
"""A function may run all that it gets through a network at once."""
_CHARACTERS_PER_BATCH = 1 << 12


@dataclass(frozen=True)
class TextModel:
    source: Any
    output: Output
    n_outputs: int = 0

    @classmethod
    def of(cls, source: Any, scale: str | None, trial: list[str]) -> Self:
        """It is tried on a few texts, so that a broken one fails now."""
        if is_pipeline(source):
            output = _of_pipeline(source, scale, trial)
        elif made_by(source, "transformers"):
            raise FlowshapError(
                f"A {type(source).__name__} takes tokens, not texts. Pass "
                '`transformers.pipeline("text-classification", model=..., tokenizer=...)`.'
            )
        else:
            output = choose_output(source, scale, documents_as_rows(source, trial)).then(_tabled)
        returned = output.call(documents_as_rows(source, list(trial)))
        model = cls(source, replace(output, names=output.names or names_of(returned)))
        first = model._checked(returned, trial)
        model = replace(model, n_outputs=first.shape[1])
        if np.abs(model.predict(trial) - first).max() > ROUNDING * np.abs(first).max():
            raise FlowshapError(
                "The model gave different outputs for the same text in two calls. It must be "
                "deterministic: fix its seed or turn off dropout."
            )
        return model

    @property
    def classes(self) -> Labels | None:
        names = self.output.names
        return names if names and len(names) == self.n_outputs else None

    def predict(self, texts: Sequence[str]) -> FloatArray:
        step = _how_many(texts, _CHARACTERS_PER_CALL)
        parts: list[FloatArray] = [np.empty((0, self.n_outputs))]
        for start in range(0, len(texts), step):
            batch = texts[start : start + step]
            returned = self.output.call(documents_as_rows(self.source, list(batch)))
            parts.append(self._checked(returned, batch))
        return np.vstack(parts)

    def _checked(self, returned: Any, texts: Sequence[str]) -> FloatArray:
        given = as_numbers(returned, self.output.names, "The model")
        if (result := as_matrix(given, len(texts), self.n_outputs)) is None:
            raise FlowshapError(
                f"The model returned shape {given.shape} for a list of {len(texts)} texts; it "
                "must return one number, or one per class, for each."
            )
        if not (finite := np.isfinite(result).all(axis=1)).all():
            raise FlowshapError(
                f"The model returned NaN or infinity for {texts[int(finite.argmin())][:200]!r}. "
                "Make it give a finite number with any words left out, or pass a `mask` for those."
            )
        return result


def is_pipeline(model: Any) -> bool:
    return is_a(model, "transformers", "Pipeline")


def require_fitting(
    network: Any, tokenizer: Any, texts: Sequence[str], subject: str, remedy: str
) -> None:
    """Refuse the first text that has more tokens than a transformers model reads."""
    positions = getattr(network.config, "max_position_embeddings", None) or np.inf
    most = min(tokenizer.model_max_length, positions)
    for position, ids in enumerate(tokenizer(list(texts), verbose=False)["input_ids"]):
        if len(ids) > most:
            raise FlowshapError(
                f"Text {position} has {len(ids):,} tokens, and {subject} reads {most:,}. {remedy}"
            )


def require_readable(model: Any, texts: Sequence[str]) -> None:
    if is_pipeline(model) and not model._preprocess_params.get("truncation"):
        remedy = "Explain it in parts, or make the pipeline with `truncation=True`."
        require_fitting(model.model, model.tokenizer, texts, "the pipeline", remedy)


def _of_pipeline(pipeline: Any, scale: str | None, trial: list[str]) -> Output:
    """Whether its scores are probabilities depends on several settings, so the numbers tell."""
    if not is_a(pipeline, "transformers", "TextClassificationPipeline"):
        raise FlowshapError(
            f"flowshap reads pipelines for text classification, and this one is for "
            f"{pipeline.task}. Pass a function from a list of texts to the numbers to explain."
        )
    config = pipeline.model.config
    labels = tuple(config.id2label[position] for position in range(config.num_labels))
    scores = partial(_scores, pipeline, labels, {})
    logits = partial(_scores, pipeline, labels, {"function_to_apply": "none"})
    tried = scores(trial)
    squashed = not np.allclose(tried, logits(trial))
    own = Output(scores, "probability" if squashed else "prediction", labels)
    outputs = {str(output.scale): output for output in (own, Output(logits, "raw", labels))}
    require_known([scale or own.scale], outputs, "an output of this pipeline")
    output = outputs[scale or own.scale]
    return of_classes(output, labels) if squashed and sum_to_one(tried) else output


def _scores(pipeline: Any, labels: Labels, settings: dict[str, Any], texts: list[str]) -> Any:
    pads = (
        pipeline.tokenizer.pad_token is not None and pipeline.model.config.pad_token_id is not None
    )
    size = min(_how_many(texts, _CHARACTERS_PER_BATCH), 64) if pads else 1
    with evaluating(pipeline.model):
        returned = pipeline(texts, batch_size=size, top_k=None, **settings)
    return _tabled(returned)[list(labels)].to_numpy()


def _tabled(returned: Any) -> Any:
    """The labels and scores of a pipeline, also within a function, as a table."""
    if not (isinstance(returned, list) and returned):
        return returned
    first = returned[0]
    if isinstance(first, Mapping) and {"labels", "scores"} <= {*first}:
        lines = [dict(zip(own["labels"], own["scores"], strict=True)) for own in returned]
    elif isinstance(first, Mapping) and {"label", "score"} <= {*first}:
        raise FlowshapError(
            "The model returned only its likeliest label for each text. Pass the pipeline itself, "
            "or call it with `top_k=None`."
        )
    elif isinstance(first, list) and first and isinstance(first[0], Mapping):
        lines = [{entry.get("label"): entry.get("score") for entry in own} for own in returned]
    else:
        return pd.DataFrame(returned) if isinstance(first, Mapping) else returned
    return pd.DataFrame(lines).sort_index(axis=1)


def _how_many(texts: Sequence[str], characters: int) -> int:
    return max(1, characters // max([16, *map(len, texts)]))
