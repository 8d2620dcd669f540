"""Pipelines and `fill`, with tiny models made on the spot."""

import numpy as np
import pytest

import flowshap as fs
from tests.values.twins import over_orderings

transformers = pytest.importorskip("transformers", reason="with PyTorch: make test EXTRAS=text")
torch = pytest.importorskip("torch")

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "!", "##ly", "good", "bad", "film"]
MASK, GOOD, BAD, FILM = 4, 7, 8, 9


def tokenizer():
    return transformers.DistilBertTokenizer(vocab={token: i for i, token in enumerate(TOKENS)})


def tiny(kind, **settings):
    torch.manual_seed(0)
    sizes = {"dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 1, "max_position_embeddings": 8}
    config = transformers.DistilBertConfig(
        vocab_size=len(TOKENS), initializer_range=0.5, **sizes, **settings
    )
    return kind(config)


def classifier(labels=("no", "yes"), **settings):
    kind = transformers.DistilBertForSequenceClassification
    network = tiny(kind, id2label=dict(enumerate(labels)))
    return transformers.TextClassificationPipeline(
        model=network, tokenizer=tokenizer(), device="cpu", **settings
    )


@pytest.mark.parametrize("output", [None, "raw"])
def test_a_pipeline_masks_words_and_explains_its_second_class(output):
    pipeline, ids = classifier(), torch.tensor([2, GOOD, BAD, FILM, 5, 3])
    result = fs.explain_text(pipeline, ["good bad film!"], output=output)[0]
    assert pipeline.model.training

    def worth(known):
        masked = ids.clone()
        masked[[1 + word for word in range(3) if word not in known]] = MASK
        logits = pipeline.model.eval()(masked[None]).logits[0].detach()
        return float(logits[1] - logits[0] if output else logits.softmax(0)[1])

    np.testing.assert_allclose(result.values, over_orderings(worth, range(3)), atol=1e-5)
    assert (result.classes, result.scale) == (("yes",), output or "probability")
    assert np.abs(result.values).max() > 0.01


def test_classes_keep_their_names_also_through_a_function():
    pipeline = classifier(("c", "a", "b"))
    pipeline.model.eval()
    direct = fs.explain_text(pipeline, "good film")
    wrapped = fs.explain_text(lambda t: pipeline(t, top_k=None), "good film", mask="[MASK]")
    assert direct.classes == ("c", "a", "b") and wrapped.classes == ("a", "b", "c")
    np.testing.assert_allclose(direct.values[0][:, [1, 2, 0]], wrapped.values[0], atol=1e-6)
    assert fs.explain_text(classifier(function_to_apply="none"), "good").scale == "prediction"


def test_a_long_text_is_refused_unless_the_pipeline_truncates():
    texts = ["good", "good bad film good bad film good"]
    with pytest.raises(fs.FlowshapError, match=r"Text 1 has 9 tokens.*reads 8.*truncation=True"):
        fs.explain_text(classifier(), texts)
    values = fs.explain_text(classifier(truncation=True, max_length=8), texts).values[1]
    assert abs(values[-1]) < 1e-6 < abs(values[0])


def echoing():
    """A language model whose words are "good" or "bad" with equal chance, and all the same. Its
    favourite tokens are no words."""

    def replace(_, __, inputs, output):
        output.logits[:] = -50
        output.logits[..., :GOOD] = 10
        for word, other in ((GOOD, BAD), (BAD, GOOD)):
            output.logits[..., word] = -50.0 * (inputs["input_ids"] == other).any(1, keepdim=True)

    network = tiny(transformers.DistilBertForMaskedLM)
    network.register_forward_hook(replace, with_kwargs=True)
    return network, tokenizer()


@pytest.mark.parametrize(
    ("text", "players"), [("good good good!", "words"), ("good! good good! good", "sentences")]
)
def test_with_fill_a_word_shares_its_credit_with_those_that_predict_it(text, players):
    """Any one word tells the first, so each gets a third of the step from 1/2 to 1."""
    seen = set()

    def first_is_good(texts):
        seen.update(texts)
        return [text.startswith("good") for text in texts]

    result, empty = fs.explain_text(first_is_good, [text, ""], fill=echoing(), players=players)
    assert seen == {text, text.replace("good", "bad"), ""} and empty.values.shape == (0,)
    assert (np.abs(result.values - 1 / 6) < 3 * result.error_std).all()
    np.testing.assert_allclose(result.error_std, 0.5 / np.sqrt(64) / 3, rtol=0.1)
    assert result.base_values + result.values.sum() == pytest.approx(1)


def test_noisy_draws_have_honest_intervals():
    """Each absent word is "good" with a chance of 1/2, whatever the others are."""

    def evenly(_, __, output):
        output.logits[:] = torch.where(torch.arange(len(TOKENS)) == FILM, -50, 0)

    network = tiny(transformers.DistilBertForMaskedLM)
    network.register_forward_hook(evenly)
    truth = over_orderings(lambda known: 0.5 ** (5 - len(known)), range(5))
    settings = {"fill": (network, tokenizer()), "budget": 256, "tol": 0}
    runs = [
        fs.explain_text(lambda t: ["bad" not in s for s in t], "good " * 5, seed=seed, **settings)[
            0
        ]
        for seed in range(12)
    ]
    gaps, errors = np.array([(run.values - truth, run.error_std) for run in runs]).swapaxes(0, 1)
    assert np.mean(np.abs(gaps) <= 1.96 * errors) >= 0.9
    assert np.linalg.norm(errors) < 2 * np.linalg.norm(gaps)


def test_fill_loads_from_a_folder_and_refuses_what_cannot_fill(tmp_path):
    network = tiny(transformers.DistilBertForMaskedLM)
    for name, model in (("filler", network), ("classifier", classifier().model)):
        model.save_pretrained(tmp_path / name)
        tokenizer().save_pretrained(tmp_path / name)

    def explained(fill, text="good film"):
        return fs.explain_text(lambda t: [*map(len, t)], text, fill=fill, budget=64, tol=0)[
            0
        ].values

    np.testing.assert_allclose(explained(tmp_path / "filler"), explained((network, tokenizer())))
    for fill, text, message in (
        (tmp_path / "classifier", "good", "no trained weights"),
        (classifier(), "good", "is a masked language model"),
        (network, "good", "names no tokenizer"),
        (tmp_path / "filler", "good [MASK]", "holds .MASK."),
        (tmp_path / "filler", "good " * 7, "`fill` reads 8"),
    ):
        with pytest.raises(fs.FlowshapError, match=message):
            explained(fill, text)


def test_a_real_sentiment_model_blames_the_negation():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    try:
        pipeline = transformers.pipeline("text-classification", name)
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    result = fs.explain_text(pipeline, "Not a good film.")[0]
    assert result.classes == ("POSITIVE",) and result.predictions < 0.01
    assert result["Not"].values < -0.5 and result["good"].values > 0.1
