"""`explain_text` for plain functions, against Shapley values summed from the definition."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowshap as fs
from flowshap.text.splitting import rewritten, sentences, words
from tests.values.twins import over_orderings

SCORES = {"good": 2.0, "great": 3.0, "bad": -2.5, "dull": -1.0}


def mood(texts):
    """ "not" turns the next word round, and the sum is squashed."""
    totals = []
    for text in texts:
        found = ["", *re.findall(r"\w+", text)]
        signs = [-1 if word == "not" else 1 for word in found]
        totals.append(sum(s * SCORES.get(w, 0) for s, w in zip(signs, found[1:], strict=False)))
    return 1 / (1 + np.exp(-np.array(totals, dtype=float)))


def classes(texts):
    return {"sad": 1 - mood(texts), "<glad>": mood(texts)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't pay $1,000.50 (so-so)!", ["Don't", "pay", "1,000.50", "so-so"]),
        ("end.Next 3.Then 'quoted' --", ["end", "Next", "3", "Then", "quoted"]),
        ("cafe\u0301 नमस्ते दुनिया שלום", ["cafe\u0301", "नमस्ते", "दुनिया", "שלום"]),
        ("很好。ok です", ["很", "好", "ok", "で", "す"]),
        ("👍🏽👩\u200d💻🇳🇴🇸🇪", ["👍🏽", "👩\u200d💻", "🇳🇴", "🇸🇪"]),
        (" ?! ", []),
    ],
)
def test_words(text, expected):
    assert [text[start:stop] for start, stop in words(text)] == expected


def test_sentences():
    parts = ['Dr. J. Lee paid 3.50, e.g. "in cash."', "so did I.", "Why?!", "好。", "No stop", "x"]
    text = " {} {}  {} {}{}\n\n{} ".format(*parts)
    assert [text[start:stop] for start, stop in sentences(text)] == parts


@given(st.lists(st.booleans(), min_size=1, max_size=6))
def test_dropping_leaves_one_space_between_words(kept):
    written = [f"w{i}" for i in range(len(kept))]
    text = " ".join(written)
    left = rewritten(text, words(text), [None if keep else "" for keep in kept])
    assert left == " ".join(np.array(written)[kept])


@given(st.lists(st.sampled_from([*SCORES, "not", "film"]), max_size=5), st.sampled_from(["", "x"]))
def test_values_are_shapley_values(written, mask):
    def worth(known):
        return mood([" ".join(w if i in known else mask for i, w in enumerate(written))])[0]

    (result,) = fs.explain_text(mood, [" ".join(written)], mask=mask)
    assert isinstance(result, fs.Explanation) and result.words == written
    if written:
        truth = over_orderings(worth, range(len(written)))
        np.testing.assert_allclose(result.values, truth, atol=1e-12)
    assert result.base_values == 0.5 and result.method.startswith("exact")


def test_punctuation_stays_and_no_text_is_sent_twice():
    seen = []
    result = fs.explain_text(lambda t: seen.extend(t) or mood(t), "good, good good!")
    assert set(seen) == {
        "good, good good!",
        "good, good!",
        "good,!",
        ", good good!",
        ", good!",
        ",!",
    }
    assert result.model_rows.tolist() == [6]
    assert result[0].feature_names == ["good", "good (2)", "good (3)"]
    assert result[0]["good (2)"].values == result[0].values[1]


def test_sentences_or_matches_as_players():
    text = "A great start. Then not good, and dull!"
    by_sentence = fs.explain_text(lambda t: [len(s.split()) for s in t], text, players="sentences")
    assert by_sentence.values[0].tolist() == [3, 5]
    assert fs.explain_text(mood, text, players=re.compile(r"\S+"))[0].words == text.split()


@pytest.mark.parametrize(("n_words", "budget"), [(11, 100), (11, 600), (15, 300)])
def test_sampled_values_have_honest_intervals(n_words, budget):
    text = " ".join(np.resize(["good", "not", "dull", "film", "bad", "a", "great"], n_words))
    truth = fs.explain_text(mood, text, method="exact")[0].values
    gaps, errors = [], []
    for seed in range(8):
        result = fs.explain_text(mood, text, budget=budget, tol=0, seed=seed)[0]
        gaps.append(result.values - truth)
        errors.append(result.error_std)
        assert result.model_rows <= budget + 2
        assert result.base_values + result.values.sum() == pytest.approx(result.predictions)
    assert np.mean(np.abs(gaps) <= 1.96 * np.array(errors)) >= 0.9
    assert np.linalg.norm(errors) < 2 * np.linalg.norm(gaps)  # and not by being too wide


@pytest.mark.parametrize("least", [5, 7])
def test_a_rule_that_counts_keywords_has_honest_intervals(least):
    def rule(texts):
        return [len(text.split()) >= least for text in texts]

    assert fs.explain_text(rule, " ".join("abcdefghijkl"))[0].method.startswith("exact")
    results = [fs.explain_text(rule, " ".join("abcdefghijklm"), seed=s)[0] for s in range(6)]
    assert np.mean([np.abs(r.values - 1 / 13) <= 1.96 * r.error_std for r in results]) >= 0.9


def test_chosen_coalitions_are_exact_for_pairs_of_words():
    def pairs(texts):
        return [len(text.split()) + 3 * ("c" in text and "j" in text) for text in texts]

    result = fs.explain_text(pairs, " ".join("abcdefghijkl"), budget=48, tol=0)[0]
    np.testing.assert_allclose(result.values, 1 + 1.5 * np.isin(range(12), [2, 9]), atol=1e-9)
    assert result.method.startswith("sampled") and result.error_std.all()


def test_a_text_gets_the_same_values_in_any_batch():
    long = "not good " * 9
    alone = fs.explain_text(mood, long, budget=200, tol=0)
    together = fs.explain_text(mood, ["bad", long], budget=200, tol=0)
    np.testing.assert_array_equal(alone.values[0], together.values[1])


def test_a_scikit_learn_pipeline_names_its_class():
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(CountVectorizer(), LogisticRegression())
    model.fit(["good film", "bad film"], ["up", "down"])
    result = fs.explain_text(model, ["Good, bad film"], output="raw")
    np.testing.assert_allclose(result.values[0], model[-1].coef_[0, [2, 0, 1]], atol=1e-12)
    assert fs.explain_text(model, "good").classes == ("up",)


def test_results_are_sliced_joined_saved_and_tabled(tmp_path):
    texts = pd.Series(["Good good", "", "not good 很"], index=["a", "b", "c"])
    result = fs.explain_text(classes, texts)
    result[1:].save(tmp_path / "rest.flowshap")
    joined = fs.concat([result[0], fs.load(tmp_path / "rest.flowshap")])
    pd.testing.assert_frame_equal(joined.to_frame(), result.to_frame())
    assert [text.text for text in joined] == texts.tolist() and repr(joined) == repr(result)
    assert joined.to_frame().row.tolist() == ["a"] * 4 + ["c"] * 6
    assert [v.shape for v in joined.for_class("sad").values] == [(2,), (0,), (3,)]
    assert result.by_word().query("word == 'good'").texts.tolist() == [2, 2]
    result[2].save(tmp_path / "one.flowshap")
    assert fs.load(tmp_path / "one.flowshap").values.shape == (3, 2)
    with pytest.raises(fs.FlowshapError, match="differ in their `mask`"):
        fs.concat([result, fs.explain_text(classes, texts, mask="_")])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.styles = set(), "", {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.style = dict(attributes).get("style")

    def handle_data(self, data):
        self.text += data
        self.styles.setdefault(data, getattr(self, "style", None))


def test_text_stays_text_in_a_notebook_and_the_report(tmp_path):
    text = '<script>alert("good")</script> {{ 1 }} &amp; <img src=x> bad'
    result = fs.explain_text(classes, pd.Series([text], index=["<b>"]))
    written = fs.report(result, tmp_path / "a.html", title="<i>").read_text("utf-8")
    for page in map(Page, (result._repr_html_(), result[0]._repr_html_(), written)):
        assert text in page.text and not page.tags & {"script", "img", "glad", "b", "i"}
        assert "#0072b2" in page.styles["good"] and "#d55e00" in page.styles["bad"]  # for "sad"


def test_a_report_names_no_rare_word_of_the_texts_that_it_leaves_out(tmp_path):
    result = fs.explain_text(mood, ["dull"] * 30 + ["great Lovelace"])
    written = fs.report(result, tmp_path / "a.html", max_rows=0).read_text("utf-8")
    assert "dull" in written and "great" not in written and "lovelace" not in written.lower()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"texts": []}, "no texts"),
        ({"texts": ["a", None]}, "Text 1 is None"),
        ({"texts": pd.DataFrame({"a": ["b"]})}, "one column"),
        ({"texts": "a " * 2001}, 'Use players="sentences"'),
        ({"texts": "a " * 30, "budget": 100}, "too small for 30 players"),
        ({"players": "word"}, "Did you mean 'words'"),
        ({"mask": "_", "fill": "a"}, "leave out `mask`"),
        ({"model": lambda texts: [1, 2, 3]}, "for a list of 2 texts"),
        ({"model": lambda texts: texts}, "must return numbers"),
        ({"model": lambda texts: [1 if t else np.nan for t in texts]}, "infinity for ''"),
        ({"model": lambda texts: np.random.default_rng().random(len(texts))}, "deterministic"),
        ({"model": lambda texts: [{"label": "a", "score": 1}] * len(texts)}, "top_k=None"),
    ],
)
def test_bad_input_is_refused_with_the_way_out(changes, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.explain_text(**{"model": mood, "texts": ["good", "bad"]} | changes)
