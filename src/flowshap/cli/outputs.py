"""Where results go: paths are checked before the work, and written by their extension."""

import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from flowshap import limits
from flowshap.cli.console import Console
from flowshap.cli.requests import TableLayout, View
from flowshap.cli.tables import table_pieces, viewed
from flowshap.errors import FlowshapError
from flowshap.files.export import WRITERS, check_sheet_size, write_table
from flowshap.files.saved import SUFFIX, save_parts
from flowshap.reporting import report
from flowshap.results.base import Result
from flowshap.results.concat import concat

TABLES = tuple(WRITERS)
PICTURES = (".svg", ".png", ".pdf")
DRAWN = (*PICTURES, ".html")
RESULTS = (*TABLES, *DRAWN, SUFFIX)


def checked_outputs(paths: Sequence[Path] | None, suffixes: Collection[str]) -> list[Path]:
    outputs = [path.expanduser() for path in dict.fromkeys(paths or ())]
    for path in outputs:
        if path.suffix.lower() not in suffixes:
            raise FlowshapError(f"Cannot write {path}: end its name in {', '.join(suffixes)}.")
        if path.exists() and not path.is_file():
            raise FlowshapError(f"Cannot write {path}: it exists and is not a regular file.")
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            cause = error.strerror if path.parent.exists() else "its folder does not exist"
            raise FlowshapError(f"Cannot write {path}: {cause}.") from error
    return outputs


def protect(inputs: Iterable[Path | None], outputs: Sequence[Path]) -> None:
    for source in filter(None, inputs):
        for path in outputs:
            if (
                path.exists()
                and source.expanduser().exists()
                and path.samefile(source.expanduser())
            ):
                raise FlowshapError(f"{path} is an input of this run. Write to another file.")


def save_picture(result: Any, path: Path) -> None:
    from flowshap import plots  # matplotlib is slow to import

    plots.save_picture(result, path)


@dataclass(frozen=True)
class Outputs:
    paths: Sequence[Path]
    view: View
    layout: TableLayout
    console: Console
    report_settings: dict[str, Any] = field(default_factory=dict)

    def check_size(self, sample: Result, n_rows: int) -> None:
        """Refuse what `n_rows` like those of `sample` would not fit, before they are computed."""
        for path in self.paths:
            if path.suffix.lower() in DRAWN:
                limits.DRAWN_CREDITS.check(n_rows * sample.credit[0].size, str(path))
            elif path.suffix.lower() in TABLES:
                errors = sample.coverage.has_intervals
                lines = next(table_pieces(sample.rows([0]), self.view, self.layout, errors))
                if path.suffix.lower() == ".xlsx":
                    check_sheet_size(n_rows * len(lines), len(lines.columns))

    def write(self, chunks: Callable[[], Iterator[Result]], errors: bool) -> None:
        """Tables and saved results are streamed. Pictures and reports take all rows at once."""
        whole: Any = cache(lambda: concat(chunks()))
        for path in self.paths:
            suffix = path.suffix.lower()
            if suffix in TABLES:
                pieces = (table_pieces(chunk, self.view, self.layout, errors) for chunk in chunks())
                write_table((piece for several in pieces for piece in several), path)
            elif suffix in PICTURES:
                save_picture(viewed(whole(), self.view), path)
            elif suffix == SUFFIX:
                save_parts(chunks(), path)
            else:
                report(whole(), path, **self.report_settings)
            self.console.say(f"Wrote {path}")
