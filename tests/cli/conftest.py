import sys
from dataclasses import dataclass
from pathlib import Path
from shlex import split

import numpy as np
import pandas as pd
import pytest

from flowshap.cli import main

MODEL = """
import os
from pathlib import Path

def predict(rows):
    if Path("stop").exists() and (rows["a"] == float(Path("stop").read_text())).any():
        os.kill(os.getpid(), 9) if os.environ.get("DIE") else 1 / 0
    change = rows.eval(os.environ["CHANGE"], engine="python") if "CHANGE" in os.environ else 0
    return rows["a"] * rows["b"] + 2 * (rows["job"] == "=1+1") + change

predict.feature_names = ["a", "b", "job"]
"""


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """An empty working folder, then rows.csv, train.csv, graph.txt and scorer.py in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    random = np.random.default_rng(0)
    a = random.standard_normal(160)
    jobs = random.choice(["=1+1", "NA", "nurse"], 160)
    frame = pd.DataFrame({"a": a, "b": a + random.standard_normal(160), "job": jobs})
    frame[:100].assign(key=[f"{i:03}" for i in range(100)]).to_csv("rows.csv", index=False)
    frame[100:].assign(w=np.arange(60) % 3 + 1).to_csv("train.csv", index=False)
    Path("graph.txt").write_text("a -> b\n")
    Path("scorer.py").write_text(MODEL)
    yield frame
    sys.modules.pop("scorer", None)


@pytest.fixture
def flowshap(capsys):
    def run(command, code=0):
        with pytest.raises(SystemExit) as stopped:
            main(split(command))
        outcome = Outcome(stopped.value.code, *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run
