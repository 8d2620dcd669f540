"""Run the benchmarks and print their tables as Markdown."""

import argparse
import os
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
NEEDS = {"networks": "torch", "text": "transformers"}


def main() -> None:
    topics = sorted(
        path.stem for path in HERE.glob("[a-z]*.py") if "\ndef run(" in path.read_text()
    )
    shared = Path(os.environ.get("FLOWSHAP_SHARED", HERE.parents[1] / "shared"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(topics)}; default all")
    parser.add_argument("--data", type=Path, default=shared / "data", help="the data folder")
    parser.add_argument("--write", action="store_true", help="also update the manual")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(topics):
        parser.error(f"unknown topics: {', '.join(sorted(unknown))}")
    if not arguments.data.is_dir():
        parser.error(f"there is no data in {arguments.data}; name its folder with --data")
    for topic in arguments.topics or topics:
        if (needed := NEEDS.get(topic)) and not find_spec(needed):
            print(f"Skipping {topic}, which needs {needed}: make benchmarks EXTRAS=text\n")
            continue
        tables = import_module(f"benchmarks.{topic}").run(arguments.data)
        text = "\n".join(table.markdown() for table in tables)
        print(text, flush=True)
        if arguments.write:
            replace_section(topic, text)


def replace_section(topic: str, text: str) -> None:
    """Each topic's tables stand between two comments, on one page of the manual."""
    opening, closing = f"<!-- {topic} -->\n", f"<!-- /{topic} -->\n"
    (page,) = (page for page in DOCS.glob("*.md") if opening in page.read_text("utf-8"))
    before, after = re.split(f"{opening}.*?{closing}", page.read_text("utf-8"), flags=re.DOTALL)
    page.write_text(before + opening + text + closing + after, "utf-8")


if __name__ == "__main__":
    main()
