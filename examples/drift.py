"""A drift study: why did a model of bike rentals from 2011 predict otherwise, and worse, in 2012?

    python examples/drift.py DATA_FOLDER [OUTPUT_FOLDER]

The folder holds bike_hourly.csv, the UCI bike sharing data (Fanaee-T and Gama).
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import flowshap as fs

NAMES = {"workingday": "working day", "temp": "temperature", "count": "rentals"}
FEATURES = ["month", "hour", "working day", "weather", "temperature", "humidity"]
CAUSES = {"temperature": ["month", "hour"], "humidity": ["hour", "temperature", "weather"]}


def main(data: Path, output: Path, n_compared: int | None = None) -> None:
    hours = pd.read_csv(data / "bike_hourly.csv", dtype={"weather": "category"})
    hours = hours.rename(columns=NAMES).assign(day=(hours["weekday"].diff() != 0).cumsum())
    earlier, after = hours[hours["year"] == 2011], hours[hours["year"] == 2012]
    training, before = earlier[earlier["day"] % 2 == 1], earlier[earlier["day"] % 2 == 0]
    if n_compared:
        before, after = (rows.sample(n_compared, random_state=0) for rows in (before, after))
    model = HistGradientBoostingRegressor(loss="poisson", random_state=0)
    model.fit(training[FEATURES], training["rentals"])

    # A day's hours share their weather, so the days are what was sampled.
    years = {"names": ("2012", "2011"), "ids": (after["day"], before["day"])}
    predicted = fs.explain_gap(model, after, before, CAUSES, **years)
    rentals = after["rentals"], before["rentals"]
    loss = fs.explain_gap(model, after, before, y=rentals, loss="poisson", **years)
    print(predicted, loss, sep="\n\n")

    output.mkdir(parents=True, exist_ok=True)
    predicted.plot(output / "drift-flow.png")
    fs.plots.waterfall(loss, output / "drift-loss.png")
    fs.report(predicted, output / "drift-report.html", title="Why the predictions moved")
    fs.report(loss, output / "drift-loss-report.html", title="Why the loss rose")
    print(f"\nWrote the pictures and the reports to {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A drift study on the bike sharing data.")
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path, nargs="?", default=Path("output"))
    main(**vars(parser.parse_args()))
