import subprocess
import sys

SCRIPT = """
from typing import NamedTuple

from flowshap.jit import kernel


class {name}(NamedTuple):
    size: float


@kernel
def twice(box: {name}) -> float:
    return 2 * box.size


print(twice({name}(4.0)))
"""


def test_a_cache_left_by_an_older_release_does_no_harm(tmp_path):
    for name in ("Old", "Renamed"):
        (tmp_path / "module.py").write_text(SCRIPT.format(name=name))
        command = [sys.executable, "-c", "import module"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert run.stdout == "8.0\n", run.stderr
