"""The NHANES mortality study of Wang, Wiens and Lundberg, "Shapley Flow" (AISTATS 2021).

    python examples/nhanes.py DATA_FOLDER [OUTPUT_FOLDER]

The folder holds nhanes_features.csv and nhanes_survival.csv: the NHANES I follow-up study
(US NCHS), as prepared by the shap project.
"""

import argparse
from pathlib import Path

import pandas as pd

import flowshap as fs

SOURCES = ["Age", "Sex", "Race"]
GROUPS = {
    "Blood pressure": ["Systolic BP", "Diastolic BP"],
    "Iron": ["Serum Iron", "TIBC", "TS"],
    "Blood protein": ["Serum Protein", "Serum Albumin"],
    "Inflammation": ["Sedimentation rate", "White blood cells"],
}


def load(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    """The features, and the years survived; negative years are censored."""
    features = pd.read_csv(folder / "nhanes_features.csv", index_col=0)
    return features, pd.read_csv(folder / "nhanes_survival.csv", index_col=0)["y"]


def causes(columns: list[str]) -> dict[str, list[str]]:
    graph = {column: [*SOURCES, "Poverty index"] for column in columns if column not in SOURCES}
    return graph | {"Poverty index": SOURCES, "Pulse pressure": ["Systolic BP", "Diastolic BP"]}


def pulse_pressure(parents: dict) -> object:
    return parents["Systolic BP"] - parents["Diastolic BP"]


def cox_model(features: pd.DataFrame, survival: pd.Series) -> object:
    import xgboost

    settings = {"eta": 0.002, "max_depth": 3, "objective": "survival:cox", "subsample": 0.5}
    return xgboost.train(settings, xgboost.DMatrix(features, survival), 1000)


def fitted_graph(features: pd.DataFrame) -> "fs.CausalGraph":
    mechanisms = {"Pulse pressure": pulse_pressure}
    return fs.CausalGraph(causes(list(features)), GROUPS, mechanisms).fit(features)


def main(data: Path, output: Path) -> None:
    features, survival = load(data)
    model = cox_model(features, survival)
    filled = features.fillna(features.mean())  # as in the paper
    graph = fitted_graph(filled)

    flow = fs.explain_flow(model, filled[:200], filled.iloc[[0]], graph, output="raw")
    print(flow[38], flow[38].paths(5).to_string(index=False), sep="\n\n")

    output.mkdir(parents=True, exist_ok=True)
    flow[38].plot(output / "nhanes-flow.svg")
    flow[38].plot(output / "nhanes-focus.svg", focus="Age", size="column")
    flow[38].plot(output / "nhanes-cut.svg", cut=["Blood pressure", "Blood protein"])
    flow.plot(output / "nhanes-mean-flow.svg")
    graph.plot(output / "nhanes-graph.svg", size="column")
    fs.report(flow, output / "nhanes-report.html", check=graph.check(filled))
    print(f"\nWrote the pictures and the report to {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Shapley Flow on the NHANES mortality study.")
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path, nargs="?", default=Path("output"))
    main(**vars(parser.parse_args()))
