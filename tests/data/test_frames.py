"""Whatever frame goes in, the model gets the same kind back."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import flowshap as fs
from flowshap.data.schema import Schema
from flowshap.data.table import Table

FRAME = pd.DataFrame(
    {
        "count": [1, 2, 3],
        "text": ["x", None, "b"],
        "plain": pd.Categorical(["z", None, "a"], ["z", "m", "a"]),
        "grade": pd.Categorical(["z", "a", "z"], ["z", "m", "a"], ordered=True),
        "flag": [True, False, True],
        "maybe": pd.array([True, None, False], "boolean"),
        "nullable": pd.array([1, None, 4], "Int64"),
        "single": np.float32([0.1, 0.2, np.nan]),
        "huge": [2**60 + 1, 2**60 + 2, 2**60 + 3],
        "day": pd.to_datetime(["2020-01-01", "2021-05-05", "2020-01-01"]),
    }
)


def encoded(frame):
    table = Table(frame, "X")
    schema, rows = Schema.read(table, table.names)
    return schema, rows, [schema.positions[name] for name in table.names]


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.astype({"text": object}),
        FRAME[["count", "text", "nullable", "single"]].convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas(FRAME).with_columns(
            pl.col("grade").cast(pl.String).cast(pl.Enum(list("zma")))
        ),
        pa.Table.from_pandas(FRAME),
        pl.DataFrame({"nan": [1.0, np.nan], "null": [1.0, None]}),
    ],
)
def test_a_frame_survives_encoding(frame):
    schema, rows, order = encoded(frame)
    decoded = schema.decode(rows, order)
    assert decoded.equals(frame)
    assert list(
        getattr(decoded, "dtypes", None) if hasattr(decoded, "dtypes") else decoded.schema
    ) == list(frame.dtypes if hasattr(frame, "dtypes") else frame.schema)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, bool, str, object])
def test_an_array_survives_encoding(dtype):
    array = np.array([[0, 1], [2, 3], [1, 0]]).astype(dtype)
    schema, rows, order = encoded(array)
    decoded = schema.decode(rows, order)
    np.testing.assert_array_equal(decoded, array)
    assert decoded.dtype.kind == array.dtype.kind


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_integers_become_floats_only_for_fractions(convert):
    schema, rows, order = encoded(convert(FRAME[["count", "nullable"]]))
    decoded = schema.decode(rows + np.array([0.5, 1]), order)
    kinds = [column.storage.dtype for column in encoded(decoded)[0].columns]
    assert "int" not in str(kinds[0]).lower() and "int" in str(kinds[1]).lower()


def test_kinds_of_column():
    kinds = {
        column.name: column.kind for column in encoded(FRAME.assign(text=list("abc")))[0].columns
    }
    assert (kinds["count"], kinds["text"], kinds["grade"]) == ("numeric", "unordered", "ordered")
    assert kinds["flag"] == kinds["nullable"] == "ordered"  # two values each


def test_new_labels_leave_old_codes_alone():
    schema, _, _ = encoded(pd.DataFrame({"a": pd.Categorical(["m", "z"])}))
    rows, wider = schema.encode(Table(pd.DataFrame({"a": ["z", "b", None]}), "X"))
    np.testing.assert_array_equal(rows[:, 0], [1, 2, np.nan])
    assert wider.decode(rows, [0])["a"].cat.categories.tolist() == ["m", "z", "b"]


def test_rows_finer_than_the_background_reach_the_model_whole():
    background = np.float32([[0.1, 0.2], [0.5, 0.7]])
    result = fs.explain(
        lambda X: X.sum(axis=1), np.array([0.1, 1 / 3]), background, approach="marginal"
    )
    assert result.predictions[0] == 0.1 + 1 / 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "Duplicate names in the columns of X: 'a'"),
        (pd.DataFrame({"a": ["?"], "b": [1]}), "'a' should hold numbers, but X has '\\?'"),
        (pd.DataFrame({"a": [np.inf], "b": [1]}), "'a' of X is infinite in row 0"),
        (pd.DataFrame({"a": [[1]], "b": [1]}), r"should hold numbers, but X has \[1\]"),
        (pd.DataFrame({"a": [{1}], "b": [1]}), "neither numbers nor labels"),
        (pd.DataFrame({"a": [], "b": []}), "no rows"),
        (np.zeros((1, 3)), "Expected 2 columns"),
        (np.zeros((1, 2, 2)), "2-D array"),
    ],
)
def test_bad_rows_are_refused(rows, message):
    explainer = fs.Explainer(lambda X: X.a + X.b, {"a": 0.0, "b": 0.0}, approach="marginal")
    with pytest.raises(fs.FlowshapError, match=message):
        explainer(rows)


@pytest.mark.parametrize(
    ("column", "cell", "sort"),
    [
        ("flag", "no", "booleans"),
        ("flag", 0.5, "booleans"),
        ("text", 1, "text"),
        ("day", "2020-01-01", "dates"),
    ],
)
def test_a_label_of_another_sort_is_refused_rather_than_cast(column, cell, sort):
    schema, _, _ = encoded(FRAME[[column]])
    with pytest.raises(fs.FlowshapError, match=f"'{column}' should hold {sort}"):
        schema.encode(Table({column: cell}, "X"))


@pytest.mark.parametrize("loosen", [lambda row: row, dict, np.array])
def test_a_loose_background_row_takes_the_rows_dtypes(loosen):
    frame = FRAME[["count", "text", "plain", "grade", "flag"]]

    def model(rows):
        assert rows.dtypes.equals(frame.dtypes)
        return rows["count"] * rows.grade.cat.codes + rows.text.isna() * rows.plain.cat.codes

    expected = fs.explain_flow(model, frame, frame[1:2], [])
    result = fs.explain_flow(model, frame, loosen(frame.iloc[1]), [])
    np.testing.assert_array_equal(result.values, expected.values)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_a_loose_background_row_takes_the_rows_library(convert):
    rows = convert(FRAME[["count", "text", "grade"]])

    def model(frame):
        assert type(frame) is type(rows)
        return frame["count"].to_numpy() + 10 * pd.isna(frame["text"].to_pandas())

    background = {"count": 0, "text": np.nan, "grade": "a"}
    result = fs.explain(model, rows, background, approach="marginal")
    np.testing.assert_allclose(result.values, [[1, -10, 0], [2, 0, 0], [3, -10, 0]], atol=1e-12)


def test_a_row_given_as_a_series_keeps_its_label():
    frame = pd.DataFrame({"a": [1.0, 2.0]}, index=[7, 38])
    assert fs.explain_flow(lambda rows: rows.a, frame.loc[38], frame, []).index.tolist() == [38]


@pytest.mark.parametrize("categorical", [0, [0], pd.Index([0, 1]), np.array([0, 1])])
def test_categorical_columns_are_named_in_any_collection(categorical):
    codes = np.random.default_rng(0).integers(4, size=(50, 2))

    def model(rows):
        assert (rows[:, 0] % 1 == 0).all()
        return rows[:, 0]

    fs.explain_flow(model, codes[:2], codes, [(1, 0)], categorical=categorical)
    result = fs.explain(model, codes[:2], codes, categorical=categorical, tol=0.5)
    np.testing.assert_allclose(result.values.sum(axis=1), codes[:2, 0] - codes[:, 0].mean())


def test_one_calls_new_labels_reach_no_later_call(tmp_path):
    frame = FRAME[["grade", "flag"]]
    seen = []

    def model(rows):
        seen.append((rows.grade.cat.categories.tolist(), str(rows.flag.dtype)))
        return rows.grade.cat.codes

    explainer = fs.Explainer(model, frame, approach="marginal")
    for grade in ("private", "other"):
        explainer({"grade": grade, "flag": None})
        assert seen[-1] == (["z", "m", "a", grade], "object")
    explainer(frame).save(tmp_path / "later.flowshap")
    assert seen[-1] == (["z", "m", "a"], "bool")
    assert b"other" not in (tmp_path / "later.flowshap").read_bytes()


def test_a_nameless_model_gets_the_backgrounds_column_order():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["c", "a", "b"])
    rows = data[["b", "c", "a"]]

    def model(frame):
        assert list(frame) == ["c", "a", "b"]
        return frame.to_numpy() @ [1, 2, 3]

    assert fs.explain(model, rows, data, approach="marginal").feature_names == ["c", "a", "b"]
    fs.explain_flow(model, rows, data.assign(cause=data.a), [])
    fs.explain_flow(model, rows, data.iloc[0], [])
    fs.sage(model, rows, model(data), data, approach="marginal")
    fs.compare(model, rows[:3], data, ["marginal"])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    ("held", "given", "cell", "expected"),
    [
        ("uint8", "int64", 3, "int64"),
        ("uint8", "int8", -3, "int16"),
        ("uint64", "int64", -3, "int64"),
        ("int8", "float64", 100, "int64"),
        ("int64", "int8", 3, "int64"),
        ("int64", "int64", 2**60 + 1, "int64"),
        ("int64", "uint64", 2**64 - 1, "uint64"),
        ("float16", "float64", 0.1, "float64"),
        ("uint8", None, 3, "uint8"),
        ("uint8", None, 300, "int64"),
    ],
)
def test_a_dtype_gives_way_where_it_would_change_a_rows_result(
    convert, held, given, cell, expected
):
    background = convert(pd.DataFrame({"k": np.array([10, 20, 30], held)}))
    row = convert(pd.DataFrame({"k": np.array([cell], given)})) if given else {"k": cell}
    explainer = fs.Explainer(lambda r: np.asarray(r["k"]) == cell, background, approach="marginal")
    assert explainer(row).predictions[0] == 1
    _, rows, problem, _ = explainer._encode(row)
    assert np.asarray(problem.model.frame(rows)["k"]).dtype == expected


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(("fitted", "used"), [("bool", "int8"), ("int8", "bool")])
def test_flags_may_be_booleans_for_the_graph_and_integers_for_the_model(convert, fitted, used):
    data = pd.DataFrame({"flag": np.arange(40) % 2})
    data["pay"] = 3.0 * data.flag
    graph = fs.CausalGraph([("flag", "pay")], mechanisms={"pay": lambda c: 3.0 * c["flag"]})
    graph = graph.fit(data.astype({"flag": fitted}))
    rows = convert(data.astype({"flag": used}))

    def model(frame):
        assert np.asarray(frame["flag"]).dtype == used
        return np.asarray(frame["pay"])

    flow = fs.explain_flow(model, rows[1:2], rows[:1], graph)
    np.testing.assert_allclose(flow.edge("flag", "pay"), 3)


def test_a_pipeline_that_picks_columns_by_name_takes_two_arrays():
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    data = pd.DataFrame({"job": list("abcab"), "age": [1, 5, 2, 7, 3]})
    encode = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(encode, Ridge()).fit(data, [3, 1, 4, 1, 5])
    found, expected = (
        fs.explain(model, rows, rows, approach="marginal") for rows in (data.to_numpy(), data)
    )
    np.testing.assert_allclose(found.values, expected.values)
    assert found.feature_names == ["job", "age"]


def test_arrows_string_views_reach_the_model_as_they_are():
    table = pa.table({"job": pa.array(["vet", None, "cook"], pa.string_view()), "age": [1, 2, 3]})

    def model(rows):
        assert rows.schema == table.schema
        return [len(job or "") for job in rows["job"].to_pylist()]

    result = fs.Explainer(model, table, approach="marginal")(table)
    np.testing.assert_allclose(result.values, np.array([[2, 0], [-7, 0], [5, 0]]) / 3, atol=1e-12)
