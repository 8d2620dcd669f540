"""The manual's Python runs, page by page, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import flowshap as fs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p)], ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "import torch" in "".join(blocks(page)):
        pytest.importorskip("torch", reason="PyTorch is an extra: make test EXTRAS=text")
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(blocks(page), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_anchors_lead_to_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text("utf-8")):
        text = (page.parent / (name or page.name)).read_text("utf-8").lower()
        headings = re.findall(r"(?m)^#+ (.*)", text)
        assert anchor in [re.sub(r"[^\w -]", "", line).replace(" ", "-") for line in headings]


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in fs.__all__ if not re.search(rf"`{name}\b", text)] == []


@pytest.mark.parametrize("study", ["fairness", "drift"])
def test_a_gap_study_goes_from_data_to_a_report(study, shared, tmp_path, capsys):
    runpy.run_path(ROOT / "examples" / f"{study}.py")["main"](shared / "data", tmp_path, 120)
    assert "a gap of" in capsys.readouterr().out
    assert {".png", ".html"} <= {path.suffix for path in tmp_path.iterdir()}


@pytest.mark.parametrize(("study", "picture"), [("nhanes", ".svg"), ("adult", ".png")])
def test_an_example_writes_its_pictures_and_report(study, picture, shared, tmp_path, capsys):
    runpy.run_path(ROOT / "examples" / f"{study}.py")["main"](shared / "data", tmp_path)
    assert "-> model" in capsys.readouterr().out
    assert {picture, ".html"} <= {path.suffix for path in tmp_path.iterdir()}
