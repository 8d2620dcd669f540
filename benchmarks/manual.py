"""Writing tables into the manual, and the README's figures from those tables."""

import re
from pathlib import Path

from benchmarks.harness import Table
from benchmarks.headlines import headlines

ROOT = Path(__file__).parents[1]


def page_of(topic: str, root: Path = ROOT) -> Path | None:
    """None for a topic that only prints."""
    pages = (root / "docs").glob("*.md")
    return next((page for page in pages if f"<!-- {topic} -->" in page.read_text("utf-8")), None)


def publish(topic: str, tables: list[Table], root: Path = ROOT) -> None:
    shown = (table.for_manual() for table in tables)
    text = "\n".join(table.markdown() for table in shown if table.columns)
    replace_section(page_of(topic, root), topic, text)
    page = (root / "docs" / "benchmarks.md").read_text("utf-8")
    replace_section(root / "README.md", "headlines", headlines(page))


def replace_section(page: Path, name: str, text: str) -> None:
    """A section stands between two comments."""
    opening, closing = f"<!-- {name} -->\n", f"<!-- /{name} -->\n"
    before, after = re.split(f"{opening}.*?{closing}", page.read_text("utf-8"), flags=re.DOTALL)
    page.write_text(before + opening + text + closing + after, "utf-8")
