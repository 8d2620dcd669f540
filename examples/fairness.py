"""A fairness audit: why does an income model score women lower than men, and by which routes?

    python examples/fairness.py DATA_FOLDER [OUTPUT_FOLDER]

The folder holds adult.data, the UCI Adult data (Becker and Kohavi).
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import flowshap as fs

COLUMNS = [
    *("Age", "Work class", "Census weight", "Degree", "Education", "Marital status", "Occupation"),
    *("Relationship", "Race", "Sex", "Capital gain", "Capital loss", "Hours", "Country", "Income"),
]
CAUSES = {
    "Education": ["Sex", "Age"],
    "Marital status": ["Sex", "Age", "Education"],
    "Occupation": ["Sex", "Age", "Education"],
    "Hours": ["Sex", "Age", "Education", "Marital status", "Occupation"],
}


def main(data: Path, output: Path, n_audited: int = 8_000) -> None:
    table = pd.read_csv(data / "adult.data", names=COLUMNS, skipinitialspace=True, na_values="?")
    table = table.astype(dict.fromkeys(["Marital status", "Occupation"], "category"))
    audited, training = table[:n_audited], table[n_audited:]

    # The model never sees sex, so all that sex does to the score goes by way of other features.
    model = HistGradientBoostingClassifier(random_state=0)
    model.fit(training[["Age", *CAUSES]], training["Income"])

    women, men = audited[audited["Sex"] == "Female"], audited[audited["Sex"] == "Male"]
    weights = women["Census weight"], men["Census weight"]
    gap = fs.explain_gap(model, women, men, CAUSES, names=("women", "men"), weights=weights)
    print(gap, gap.sources(), gap.through("Sex"), sep="\n\n")

    output.mkdir(parents=True, exist_ok=True)
    gap.plot(output / "fairness-flow.png")
    fs.plots.bar(gap.through("Sex"), output / "fairness-routes.png")
    check = fs.CausalGraph(CAUSES).check(audited)
    fs.report(gap, output / "fairness-report.html", check, title="The income model's gap by sex")
    print(f"\nWrote the pictures and the report to {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A fairness audit on the Adult income data.")
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path, nargs="?", default=Path("output"))
    main(**vars(parser.parse_args()))
