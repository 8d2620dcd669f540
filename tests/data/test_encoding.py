import numpy as np
import pandas as pd

from flowshap.data.encoding import Encoder
from flowshap.data.schema import Schema
from flowshap.data.table import Table

FRAME = pd.DataFrame(
    {"a": [1, 3, np.nan, 8], "b": ["x", "y", "z", "z"], "c": ["no", "yes", "yes", "no"], "d": 7.0}
)
NEW = pd.DataFrame({"a": [np.nan, 4], "b": ["new", "y"], "c": ["yes", "maybe"], "d": [7, np.nan]})


def encoded(frame, new, **settings):
    schema, rows = Schema.read(Table(frame, "data"), list(frame))
    encoder = Encoder.fit(schema.columns, rows, np.ones(len(rows)), **settings)
    return encoder, schema.encode(Table(new, "X"))[0]


def test_the_design_fills_and_flags_gaps_and_takes_a_new_label_for_missing():
    encoder, rows = encoded(FRAME, NEW)
    expected = [[4, 1, 7, 1, 0, 0, 0], [4, 0.5, 7, 0, 0, 1, 0]]
    np.testing.assert_array_equal(encoder.design(rows, scaled=False), expected)
    assert encoder.design_columns.tolist() == [0, 2, 3, 0, 1, 1, 1]
    np.testing.assert_array_equal(encoder.design(rows)[:, :3], [[0, 1, 0], [0, 0, 0]])
    np.testing.assert_array_equal(encoder.familiar(rows), [[1, 0, 1, 0], [1, 1, 0, 0]])


def test_codes_keep_the_commonest_levels():
    encoder, rows = encoded(FRAME, FRAME, most_levels=2)
    np.testing.assert_array_equal(encoder.codes(rows)[:, 1], [0, np.nan, 1, 1])


def test_many_levels_give_a_sparse_design_equal_to_pandas_dummies():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=500), "b": random.integers(100, 200, 500)})
    frame = frame.astype({"b": str})
    encoder, rows = encoded(frame, frame)
    design = encoder.design(rows, scaled=False)
    assert design.nnz == 1_000
    np.testing.assert_array_equal(design.toarray(), pd.get_dummies(frame).to_numpy(float))
