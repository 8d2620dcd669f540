import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer

import flowshap as fs
from tests.values.twins import bumpy, correlated

PEOPLE = pd.DataFrame(correlated(400, 4), columns=[*"abcd"])
WEIGHTS = np.array([2.0, -1, 1, 0.5])
SCORE = PEOPLE @ WEIGHTS
DECLINED, APPROVED = PEOPLE[SCORE < -1], PEOPLE[SCORE >= -1]


def expected(shortfall, k):
    return [
        (row, name, pytest.approx(points, abs=1e-10))
        for row, own in shortfall.iterrows()
        for name, points in own[own > 0].nlargest(k).items()
    ]


def listed(table):
    return list(table[["row", "feature", "points"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("adverse", [None, "bad"])
@pytest.mark.parametrize("good", ["good", "able"])
def test_a_scorecards_reasons_are_its_points_below_the_mean(good, adverse):
    bins = KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform")
    card = make_pipeline(bins, LogisticRegression()).fit(PEOPLE, np.where(SCORE < -1, "bad", good))
    weights = card[-1].coef_[0] * (1 if good == "good" else -1)

    def points(rows):
        terms = (bins.transform(rows) * weights).reshape(-1, 4, 4).sum(axis=2)
        return pd.DataFrame(terms, rows.index, rows.columns)

    table = fs.reasons(card, DECLINED, APPROVED, 3, adverse=adverse)
    assert listed(table) == expected(points(APPROVED).mean() - points(DECLINED), 3)
    assert not table.error_std.any() and not table.tied.any()
    assert table.groupby("row").size().min() < 3


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 6), st.sampled_from([-1e6, -1, 1e-6, 1]), st.floats(-1e3, 1e3))
def test_a_score_and_a_risk_give_the_same_reasons_in_any_unit(k, unit, level):
    model = LinearRegression().fit(PEOPLE, unit * (SCORE + level))
    table = fs.reasons(model, DECLINED[:20], APPROVED, k)
    assert table.attrs["adverse"] == ("lower" if unit > 0 else "higher")
    shortfall = (APPROVED.mean() - DECLINED[:20]) * WEIGHTS
    assert listed(table.assign(points=table.points / abs(unit))) == expected(shortfall, k)


@pytest.mark.parametrize("rows", [APPROVED[:1], PEOPLE[SCORE > 3][:3], PEOPLE])
def test_an_unclear_direction_is_asked_for(rows):
    with pytest.raises(fs.FlowshapError, match='adverse="lower" for a score'):
        fs.reasons(lambda r: r @ WEIGHTS, rows, APPROVED)


@pytest.mark.parametrize(
    "scale", [np.positive, np.negative, np.exp, lambda score: 1 / (1 + np.exp(score + 2))]
)
def test_only_a_batch_shows_the_direction(scale):
    def model(rows):
        return scale(rows @ WEIGHTS)

    adverse = fs.reasons(model, DECLINED, APPROVED).attrs["adverse"]
    assert adverse == ("lower" if scale(1.0) > scale(0.0) else "higher")
    best = APPROVED.loc[[SCORE.idxmax()]]  # declined on other grounds, and far the best yet
    for rows in (DECLINED[:1], 3 * best, pd.concat([2 * best] * 9)):
        with pytest.raises(fs.FlowshapError, match="which way is adverse"):
            fs.reasons(model, rows, APPROVED)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"interactions": True}, "not an option"),
        ({"approach": "tree_path"}, "only by itself"),
        ({"groups": np.arange(len(WEIGHTS))}, "Groups are a dict"),
    ],
)
def test_what_only_explain_takes_is_refused(option, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.reasons(lambda r: r @ WEIGHTS, DECLINED, APPROVED, **option)


@pytest.mark.filterwarnings("ignore:The InversePower link", "ignore:Perfect separation")
def test_a_margin_that_falls_as_the_prediction_rises_does_not_turn_the_reasons_round():
    model = sm.GLM(1 / (20 + SCORE), PEOPLE.assign(e=1.0), sm.families.Gamma()).fit()
    rows, reference = DECLINED[:9].assign(e=1.0), APPROVED[:30].assign(e=1.0)
    table = fs.reasons(model, rows, reference, adverse="higher")
    shortfall = (APPROVED[:30].mean() - DECLINED[:9]) * WEIGHTS
    assert table[table["rank"] == 1].feature.tolist() == shortfall.idxmax(axis=1).tolist()


def test_no_approach_gives_a_reason_on_which_the_row_beats_the_reference():
    model, rows = LinearRegression().fit(PEOPLE, SCORE), DECLINED[:30]
    beats = (rows - APPROVED.mean()) * WEIGHTS > 0
    conditional = fs.explain(model, rows, APPROVED, approach="gaussian")
    assert ((conditional.values < 0) & beats).any(axis=None)
    table = fs.reasons(model, rows, APPROVED, approach="gaussian")
    assert not any(beats.at[row, name] for row, name, _ in listed(table))
    with pytest.raises(fs.FlowshapError, match="need marginal values"):
        conditional.reasons(adverse="lower")


def test_ties_groups_labels_and_rows_without_a_reason():
    rows = pd.DataFrame([[-1.0, -1, -2, -1], [1, 1, 1, 0]], ["ann", "bo"], [*"abcd"])
    labels = {"cd": "Thin file", "a": "Low income", "c": "unused"}
    options = {"adverse": "lower", "groups": {"cd": ["c", "d"]}, "labels": labels}
    with pytest.warns(fs.FlowshapWarning, match="1 of 2 rows have no reason.*'bo'"):
        table = fs.reasons(lambda r: r.sum(axis=1), rows, 0 * rows, 2, **options)
    assert table.reason.tolist() == ["Thin file", "Low income"]
    assert table.points.tolist() == pytest.approx([3, 1]) and table.tied.tolist() == [False, True]


def test_sampled_ranks_that_are_not_marked_are_the_true_ranks():
    rows, reference = correlated(150, 4, seed=1), correlated(300, 4)

    def model(rows):
        return bumpy(rows) + rows[:, 3] * rows[:, 0]

    exact = fs.explain(model, rows, reference, approach="marginal", method="exact")
    rough = fs.explain(model, rows, reference, approach="marginal", method="sampled", tol=0.2)
    both = rough.reasons(adverse="lower").merge(
        exact.reasons(adverse="lower"), "left", ["row", "rank"], suffixes=("", "_true")
    )
    assert both.tied.any() and (both.feature == both.feature_true)[~both.tied].mean() > 0.99
    assert (exact.values[both.row, both.feature.astype(int)] < 0).all()


def test_one_of_several_classes_is_named_and_explained_as_a_probability():
    model = LogisticRegression().fit(PEOPLE, pd.qcut(SCORE, 3, [*"CBA"]).astype(str))
    with pytest.raises(fs.FlowshapError, match="Name the adverse class"):
        fs.reasons(model, DECLINED, APPROVED)
    table = fs.reasons(model, DECLINED[:3], APPROVED, adverse="C")
    values = fs.explain(model, DECLINED[:3], APPROVED, approach="marginal").for_class("C")
    assert listed(table) == expected(values.to_frame(wide=True), 4)
