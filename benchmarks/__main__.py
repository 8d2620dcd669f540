"""Run the benchmarks and print their tables as Markdown."""

import argparse
import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from benchmarks import manual

HERE = Path(__file__).parent
NEEDS = {"networks": "torch", "text": "transformers"}


def main() -> None:
    topics = sorted(
        path.stem for path in HERE.glob("[a-z]*.py") if "\ndef run(" in path.read_text()
    )
    shared = Path(os.environ.get("FLOWSHAP_SHARED", HERE.parents[1] / "shared"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(topics)}; default all")
    parser.add_argument("--data", type=Path, default=shared / "data", help="the data folder")
    parser.add_argument("--write", action="store_true", help="update the manual and README")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(topics):
        parser.error(f"unknown topics: {', '.join(sorted(unknown))}")
    if arguments.write:
        topics = [topic for topic in topics if manual.page_of(topic)]
        if printed := set(arguments.topics) - set(topics):
            parser.error(f"not in the manual, so run without --write: {', '.join(sorted(printed))}")
    if not arguments.data.is_dir():
        parser.error(f"there is no data in {arguments.data}; name its folder with --data")
    for topic in arguments.topics or topics:
        if (needed := NEEDS.get(topic)) and not find_spec(needed):
            print(f"Skipping {topic}, which needs {needed}: make benchmarks EXTRAS=text\n")
            continue
        tables = import_module(f"benchmarks.{topic}").run(arguments.data)
        print("\n".join(table.markdown() for table in tables), flush=True)
        if arguments.write:
            manual.publish(topic, tables)


if __name__ == "__main__":
    main()
