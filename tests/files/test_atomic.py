import errno
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.files import atomic
from flowshap.files.export import write_table
from tests.plots.results import features

resource = pytest.importorskip("resource")

KILLED_WRITE = """
import os, sys
from flowshap.files.atomic import replacing
with replacing(sys.argv[1]) as temporary:
    temporary.write_text("half")
    os.kill(os.getpid(), 9)
"""


@contextmanager
def no_room():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(params=["nameless", "named"])
def either_way(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(atomic, "_nameless_file", lambda folder: None)


def test_a_killed_write_leaves_the_old_file_and_nothing_hidden(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    assert subprocess.run([sys.executable, "-c", KILLED_WRITE, tmp_path / "a.csv"]).returncode == -9
    assert (tmp_path / "a.csv").read_text() == "old"
    assert not list(tmp_path.glob(".*"))
    if (descriptor := atomic._nameless_file(tmp_path)) is None:
        atomic.remove_unfinished(tmp_path / "a.csv")
    else:
        os.close(descriptor)
    assert os.listdir(tmp_path) == ["a.csv"]  # noqa: PTH208


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx", "a.flowshap"])
def test_a_write_that_runs_out_of_room_names_its_file(tmp_path, either_way, name):
    path, table = tmp_path / name, pd.DataFrame({"a": np.arange(2000) / 7})
    path.write_text("old")
    with pytest.raises(OSError) as caught, no_room():
        features().save(path) if name == "a.flowshap" else write_table([table], path)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_private_file_stays_private(tmp_path, either_way):
    path = tmp_path / f"{'é' * 120}.flowshap"
    path.touch(0o600)
    features(3).save(path)
    assert (path.stat().st_mode & 0o777, len(fs.load(path))) == (0o600, 3)
