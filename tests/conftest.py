import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=20,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

NO_SHARED_FOLDER = "no folder of outside data"
# No install step can mend these. The last is a feature of scikit-learn 1.10, which 3.11 cannot get.
EXCUSES = [NO_SHARED_FOLDER, "cannot be downloaded", "no categorical forests"]


def pytest_addoption(parser):
    parser.addoption(
        "--may-skip",
        action="append",
        default=[],
        metavar="WORDS",
        help="in CI, a skip fails unless its reason has these words",
    )


def without_silent_skips(report, config):
    """In CI, a missing peer, program or file must not turn a test off."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if not any(words in reason for words in EXCUSES + config.getoption("may_skip")):
            report.outcome, report.longrepr = "failed", f"CI must run this. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return without_silent_skips((yield), collector.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return without_silent_skips((yield), item.config)


@pytest.fixture(scope="session")
def shared():
    """The folder with `data/` and `shapr_cases/`."""
    folder = Path(os.environ.get("FLOWSHAP_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip(f"{NO_SHARED_FOLDER} at {folder}; name it with FLOWSHAP_SHARED")
    if not (folder / "data").is_dir():
        pytest.skip(f"{folder} has no data/; name the right folder with FLOWSHAP_SHARED")
    return folder


@pytest.fixture
def repeated_rows(monkeypatch):
    """A flow's model gets every row that `model_rows` counts, even one that it has just had."""
    monkeypatch.setattr("flowshap.models.changes.distinct_rows", lambda _: (None, slice(None)))
