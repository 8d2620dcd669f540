import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import flowshap as fs

PAGE = Path(__file__).parents[2] / "docs" / "command-line.md"


def test_the_shell_examples_run(tmp_path):
    script = "\n".join(re.findall(r"^```sh\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        ["sh", "-e", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert "Warning" not in run.stderr
    for written in re.findall(r"-o (\S+)", script):
        assert (tmp_path / written).stat().st_size
    sources = pd.read_csv(tmp_path / "sources.csv")[["age", "bmi", "bp"]]
    np.testing.assert_allclose(
        sources.sum(axis=1), fs.load(tmp_path / "flow.flowshap")[38].sources().values.sum()
    )
