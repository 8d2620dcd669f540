"""A small sentiment model's answer for every way to mask a sentence, computed once and kept."""

import hashlib
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
CACHE = Path(tempfile.gettempdir()) / "flowshap-benchmarks"

# Written by a language model. Each word is one token, so shap's players are the same as ours.
SENTENCES = (
    "the acting was good but the story never really came to life",
    "i did not expect to like this film as much",
    "a slow start leads to a warm and moving final hour",
    "the food arrived cold and nobody seemed to care at all",
    "hardly the worst hotel that we have stayed in",
    "my claim was paid quickly and without any trouble",
    "the doctor was kind although the wait felt far too long",
    "it looks beautiful yet says almost nothing new",
    "great music cannot save such a weak script",
    "the staff were friendly and the room was very clean",
    "i would never recommend this bank to a friend",
    "funny at times but mostly just loud",
)


@cache
def tokenizer() -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(MODEL)


@cache
def _network() -> Any:
    from transformers import AutoModelForSequenceClassification

    return AutoModelForSequenceClassification.from_pretrained(MODEL)


def log_odds(sentence: str) -> np.ndarray:
    """Of a positive review, for each coalition. Bit i of its number says that word i is there."""
    path = CACHE / f"{hashlib.sha256(f'{MODEL} {sentence}'.encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        import torch

        ids, n = np.array(tokenizer()(sentence)["input_ids"]), len(sentence.split())
        assert len(ids) == n + 2, sentence
        present = np.arange(1 << n)[:, None] >> np.arange(n) & 1
        kept = np.pad(present, ((0, 0), (1, 1)), constant_values=1)
        masked = torch.as_tensor(np.where(kept, ids, tokenizer().mask_token_id))
        with torch.no_grad():
            logits = torch.cat([_network()(batch).logits for batch in masked.split(64)]).double()
        CACHE.mkdir(exist_ok=True)
        np.save(path, (logits[:, 1] - logits[:, 0]).numpy())
    return np.load(path)
