"""Which of a model's outputs are explained."""

import numpy as np
import pytest
import xgboost

import flowshap as fs


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("output", ["probability", "raw"])
def test_two_labels_are_not_taken_for_two_classes(native, output):
    rows = np.random.default_rng(0).normal(size=(100, 2))
    model = xgboost.XGBClassifier(n_estimators=3, max_depth=1).fit(rows, rows > 0)
    given = model.get_booster() if native else model
    result = fs.explain(given, rows[:4], rows, approach="marginal", output=output)
    own = model.predict(rows, output_margin=True) if output == "raw" else model.predict_proba(rows)
    # Each label reads one column.
    expected = (own[:4] - own.mean(axis=0))[:, None] * np.eye(2)
    np.testing.assert_allclose(result.values, expected, atol=1e-5)
