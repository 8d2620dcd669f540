"""The gap between women and men in Adult, beside DoWhy."""

import json
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import pandas as pd

import flowshap as fs
from benchmarks.harness import Table, ratio
from examples import adult

N_PEOPLE = 3_000


def dowhy(python: str, model: Any, groups: list[pd.DataFrame], causes: dict[str, Any]) -> Any:
    edges = [(cause, effect) for effect, own in causes.items() for cause in own]
    edges += [(feature, "score") for feature in groups[0]]
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "edges.json").write_text(json.dumps(edges))
        for role, rows in zip(("first", "second"), groups, strict=True):
            scored = rows.assign(score=model.predict_proba(rows)[:, 1])
            scored.to_csv(folder / f"{role}.csv", index=False, na_rep="?")
        command = [python, str(Path(__file__).with_name("gap_peer.py")), name]
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        done = subprocess.run(command, env=os.environ | threads, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def run(data: Path) -> list[Table]:
    from threadpoolctl import threadpool_limits

    features, income = adult.load(data)
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(features, income)
    groups = [
        features[features["Sex"] == sex].sample(N_PEOPLE, random_state=0)
        for sex in ("Female", "Male")
    ]
    causes = adult.causes(list(features))
    with threadpool_limits(1):
        fs.explain_gap(model, *(rows[:200] for rows in groups), causes, refits=4, tol=1, n_jobs=1)
        start = time.process_time()
        gap = fs.explain_gap(model, *groups, causes, n_jobs=1)
        seconds = time.process_time() - start
    table = Table(
        "The gap between women and men in Adult",
        f"A LightGBM probability, for {N_PEOPLE:,} women against {N_PEOPLE:,} men, with age, sex, "
        "country and race causing the rest. Both sides fit their mechanisms within the time, which "
        "is CPU time on one thread. DoWhy 0.14 runs `gcm.distribution_change` on the difference of "
        "means, with boosted and logistic mechanisms. The latter get up to 1,000 iterations, where "
        f"DoWhy's own choice allows 10,000. The gap is {gap.gap_text()}.",
        ["", "seconds", "times flowshap", "credits", "intervals", "they sum to", "credit of sex"],
    )
    sources = gap.sources()
    sex = sources["Sex"]
    credit = f"{sex.values:.3f} ± {sex.half_width.item():.3f}"
    table.add(
        "flowshap", seconds, "", f"{len(gap.edges)} edges", "yes", sources.values.sum(), credit
    )
    if python := os.environ.get("FLOWSHAP_DOWHY_PYTHON"):
        peer = dowhy(python, model, groups, causes)
        values, slower = peer["credit"], ratio(peer["seconds"], seconds)
        nodes = f"{len(values)} nodes"
        table.add(
            "DoWhy", peer["seconds"], slower, nodes, "no", sum(values.values()), values["Sex"]
        )
    else:
        table.add("DoWhy", "not run", *[""] * 5)
    return [table]
