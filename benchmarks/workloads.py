"""The standard data sets and models. Each function takes the folder that holds the data."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from examples.nhanes import load as nhanes

BIKE_CAUSES = {
    "season": ["month"],
    "workingday": ["weekday", "holiday"],
    "weather": ["season"],
    "temp": ["month", "hour"],
    "humidity": ["weather", "temp"],
    "feel_temp": ["temp", "humidity", "windspeed"],
}

BIRTH_ORIGINS = ["mage", "mrace", "mhisp", "foreign"]
BIRTH_CAUSES = {
    "medu": BIRTH_ORIGINS,
    "mmarried": ["mage", "mrace", "medu"],
    "fage": ["mage", "mmarried"],
    "order": ["mage", "medu"],
    "msmoke": ["mrace", "medu", "mmarried"],
    "alcohol": ["mage", "msmoke"],
    "prenatal": ["medu", "mmarried", "order"],
    "nprenatal": ["prenatal", "msmoke"],
}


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


def bike_hours(data: Path) -> tuple[pd.DataFrame, pd.Series]:
    """Hourly bike sharing (Fanaee-T and Gama), with its labels as categories."""
    table = pd.read_csv(
        data / "bike_hourly.csv", dtype={"season": "category", "weather": "category"}
    )
    return table.drop(columns="count"), table["count"]


def births() -> tuple[pd.DataFrame, pd.Series]:
    """4,642 births in Pennsylvania (Cattaneo, 2010) and their weights, from statsmodels."""
    table = pd.read_csv(
        files("statsmodels.treatment.tests.results") / "cataneo2.csv",
        dtype={"mmarried": "category", "msmoke": "category"},
        na_values={"fage": [0]},
    )
    return table[[*BIRTH_ORIGINS, *BIRTH_CAUSES]], table["bweight"]


def braid(n_rows: int, n_features: int) -> tuple[pd.DataFrame, pd.Series, dict[str, list[str]]]:
    """Synthetic features, a target that reads them all, and their graph: in each run of five,
    a chain of three and one effect of two causes. Half of the mechanisms are curved."""
    generator = np.random.default_rng(0)
    cells = generator.standard_normal((n_features, n_rows))
    names, causes = [f"x{i}" for i in range(n_features)], {}
    for first in range(0, n_features - 4, 5):
        for effect, parents in ((1, [0]), (2, [1]), (4, [0, 3])):
            total = cells[first + np.array(parents)].sum(axis=0)
            cells[first + effect] += 2 * np.tanh(2 * total) if first % 2 else total
            causes[names[first + effect]] = [names[first + parent] for parent in parents]
    features = pd.DataFrame(cells.T, columns=names)
    return features, curved(features), causes


def curved(features: pd.DataFrame) -> pd.Series:
    """A plain function of any number of columns, with interactions."""
    cells = features.to_numpy()
    terms = np.tanh(cells) * (1 + np.roll(cells, 1, axis=1) / 2)
    return pd.Series(terms @ (1 / np.sqrt(1 + np.arange(cells.shape[1]))))
