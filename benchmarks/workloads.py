"""The standard data sets and models. Each function takes the folder that holds the data."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from examples.nhanes import load as nhanes


@cache
def nhanes_regressor(data: Path) -> tuple[Any, pd.DataFrame]:
    """The marginal workload: 200 trees of depth 6 on the survival column."""
    import xgboost

    features, survival = nhanes(data)
    model = xgboost.XGBRegressor(n_estimators=200, max_depth=6, learning_rate=0.05, n_jobs=1)
    return model.fit(features, survival), features


@cache
def california(data: Path) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    """The conditional workload: a booster, its 5,000 training rows, and the other rows."""
    import xgboost

    table = pd.read_csv(data / "california_housing.csv")
    table = table.query("AveOccup < 10 and AveRooms < 15").sample(frac=1, random_state=0)
    features, price = table.drop(columns="MedHouseVal"), table["MedHouseVal"]
    model = xgboost.XGBRegressor(n_estimators=100, max_depth=6, learning_rate=0.1, n_jobs=1)
    return model.fit(features[:5000], price[:5000]), features[:5000], features[5000:]
