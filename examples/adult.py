"""Income in the UCI Adult data (Becker and Kohavi), with strings and missing values as they are.

    python examples/adult.py DATA_FOLDER [OUTPUT_FOLDER]

The folder holds adult.data.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

import flowshap as fs

COLUMNS = [
    *("Age", "Work class", "Census weight", "Degree", "Education years", "Marital status"),
    *("Occupation", "Relationship", "Race", "Sex", "Capital gain", "Capital loss"),
    *("hours-per-week", "Country", "Income"),
]
SOURCES = ["Age", "Sex", "Country", "Race"]


def load(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(folder / "adult.data", names=COLUMNS, skipinitialspace=True, na_values="?")
    return table.drop(columns=["Census weight", "Degree", "Income"]), table["Income"]


def income_model(features: pd.DataFrame, income: pd.Series) -> Pipeline:
    strings = list(features.select_dtypes(exclude="number"))
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = make_column_transformer((one_hot, strings), remainder="passthrough")
    classifier = HistGradientBoostingClassifier(random_state=0)
    return make_pipeline(encode, classifier).fit(features, income)


def causes(columns: list[str]) -> dict[str, list[str]]:
    return {column: SOURCES for column in columns if column not in SOURCES}


def main(data: Path, output: Path) -> None:
    features, income = load(data)
    model = income_model(features, income)
    graph = fs.CausalGraph(causes(list(features))).fit(features)
    print(graph.scores, end="\n\n")

    background = features.sample(100, random_state=0)
    flow = fs.explain_flow(model, features[:40], background, graph, tol=0.02)
    print(flow[27])  # a row with a missing work class and occupation

    output.mkdir(parents=True, exist_ok=True)
    flow[27].plot(output / "adult-flow.png")
    graph.plot_mechanism("hours-per-week", features, output / "adult-mechanism.svg")
    fs.report(flow, output / "adult-report.html")
    print(f"\nWrote the pictures and the report to {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Shapley Flow on the Adult income data.")
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path, nargs="?", default=Path("output"))
    main(**vars(parser.parse_args()))
