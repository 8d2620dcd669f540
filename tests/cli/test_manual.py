import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import flowshap as fs

PAGE = Path(__file__).parents[2] / "docs" / "command-line.md"


def test_the_shell_examples_run(tmp_path, monkeypatch, flowshap):
    """flowshap's own lines run in this process, to spare the imports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    blocks = re.findall(r"^```sh\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S)
    for block in blocks:
        if not block.startswith("flowshap "):
            subprocess.run(["sh", "-e", "-c", block], check=True)
            continue
        for line in block.replace("\\\n", "").splitlines():
            assert "Warning" not in flowshap(line.removeprefix("flowshap ")).err
    for written in re.findall(r"-o (\S+)", "".join(blocks)):
        assert Path(written).stat().st_size
    sources = pd.read_csv("sources.csv")[["age", "bmi", "bp"]]
    np.testing.assert_allclose(sources.iloc[0], fs.load("flow.flowshap")[38].sources().values)
