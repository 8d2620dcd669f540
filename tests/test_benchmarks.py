"""The code that writes the benchmark page and the README's figures."""

import re
import shutil

import pytest

from benchmarks import accuracy, manual
from benchmarks.__main__ import main
from benchmarks.harness import Table
from benchmarks.headlines import headlines, tables_of

PAGE = (manual.ROOT / "docs" / "benchmarks.md").read_text("utf-8")


def test_the_readme_has_the_pages_figures():
    assert headlines(PAGE) in (manual.ROOT / "README.md").read_text("utf-8")


def test_a_run_rewrites_its_section_and_the_readme(tmp_path):
    (tmp_path / "docs").mkdir()
    for name in ("README.md", "docs/benchmarks.md"):
        shutil.copy(manual.ROOT / name, tmp_path / name)
    title, shown = (
        "Exact marginal values for trees",
        ["rows x background", "faster than the best peer"],
    )
    row = "booster", "unpublished", "9,000 x 900", "123x"
    tables = [
        Table(title, "A method.", ["model", "detail", *shown], [row], ["model", *shown]),
        Table("Only printed", "A method.", ["detail"], [["unpublished"]], published=()),
    ]
    manual.publish("tree_marginal", tables, tmp_path)
    page = (tmp_path / "docs" / "benchmarks.md").read_text("utf-8")
    assert "| booster | 9,000 x 900 | 123x |" in page
    assert "unpublished" not in page
    assert tables_of(page).keys() == tables_of(PAGE).keys()
    assert "123x the best peer" in (tmp_path / "README.md").read_text("utf-8")


def test_the_default_is_set_beside_the_best_approach_that_is_not_itself():
    errors = {"marginal": 1, "mixture": 0.1, "vine": "refused", "ctree": 0.3, "copula": 0.5}
    rows = [*errors.items(), ("auto", 0.1), (accuracy.TRUE_SIZE, 2)]
    summary = accuracy.summary([Table("", "", ["approach", "mixed"], rows)])
    assert summary.rows == [("mixed", "5.0%", "ctree", "15.0%", "50.0%")]


def test_the_page_names_every_topic_that_only_prints():
    files = (manual.ROOT / "benchmarks").glob("*.py")
    topics = {file.stem for file in files if "\ndef run(" in file.read_text("utf-8")}
    further = tables_of(PAGE)["Further topics"].index
    named = set(re.findall(r"`(\w+)`", " ".join(further)))
    assert named == {topic for topic in topics if not manual.page_of(topic)}


def test_writing_a_topic_that_only_prints_is_refused(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["benchmarks", "scaling", "--write"])
    with pytest.raises(SystemExit):
        main()
    assert "run without --write: scaling" in capsys.readouterr().err
