"""Where results go: paths are checked before the work, and written by their extension."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import filelock

import flowshap as fs
from flowshap import limits
from flowshap.cli.console import Console
from flowshap.cli.pictures import PICTURES, for_nodes
from flowshap.cli.requests import TableLayout, View
from flowshap.cli.tables import Summary, table_pieces, viewed
from flowshap.errors import FlowshapError
from flowshap.files.atomic import remove_unfinished
from flowshap.files.export import WRITERS, write_table
from flowshap.files.saved import SUFFIX, save_parts
from flowshap.results.base import Result
from flowshap.types import Frame, Name

TABLES = tuple(WRITERS)
DRAWN = (*PICTURES, ".html")
RESULTS: tuple[str, ...] = (*TABLES, *DRAWN, SUFFIX)


@contextmanager
def claimed(paths: Sequence[Path] | None, suffixes: Collection[str]) -> Iterator[list[Path]]:
    """The outputs, checked, and kept from other runs until the block ends."""
    outputs: dict[Path, Path] = {}
    for path in paths or ():
        outputs.setdefault(path.expanduser().resolve(), path.expanduser())
    with ExitStack() as locks:
        for target, path in outputs.items():
            if path.suffix.lower() not in suffixes:
                raise FlowshapError(f"Cannot write {path}: end its name in {', '.join(suffixes)}.")
            if path.exists() and not path.is_file():
                raise FlowshapError(f"Cannot write {path}: it exists and is not a regular file.")
            if not target.parent.is_dir():
                raise FlowshapError(f"Cannot write {path}: its folder does not exist.")
            locks.enter_context(_locked(target, path))
            remove_unfinished(target)
        yield list(outputs.values())


@contextmanager
def _locked(target: Path, shown: Path) -> Iterator[None]:
    """The system drops the lock of a killed run, so the file that it leaves stops no other."""
    file = target.with_name(f"{target.name}.lock")
    lock = filelock.FileLock(file, blocking=False)
    try:
        with suppress(FileNotFoundError):
            if file.stat().st_size:
                raise FlowshapError(f"{file} is in the way. Move it, or choose another output.")
        lock.acquire()
    except filelock.Timeout:
        raise FlowshapError(
            f"Another run is writing {shown}. Wait for it to end, or choose another output."
        ) from None
    except OSError as error:
        raise FlowshapError(f"Cannot write {shown}: {error.strerror}.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            file.unlink()  # while it is held, or this could remove the next run's lock
        lock.release()


def protect(inputs: Iterable[Path | None], outputs: Sequence[Path]) -> None:
    for source in filter(None, inputs):
        for path in outputs:
            if (
                path.exists()
                and source.expanduser().exists()
                and path.samefile(source.expanduser())
            ):
                raise FlowshapError(f"{path} is an input of this run. Write to another file.")


@dataclass(frozen=True)
class Outputs:
    paths: Sequence[Path]
    view: View
    layout: TableLayout
    console: Console
    report_settings: dict[str, Any] = field(default_factory=dict)
    picture: dict[str, Any] = field(default_factory=dict)
    """From `picture_settings`."""
    through: Name | None = None
    """A node to whose routes the print, tables and pictures are narrowed, as they are to a view."""

    def __post_init__(self) -> None:
        has_report = any(path.suffix.lower() == ".html" for path in self.paths)
        if self.report_settings.get("title") and not has_report:
            raise FlowshapError("--title is for a report. Ask for one, as in -o report.html.")

    def _narrowed(self, result: Any) -> Any:
        return result.through(self.through) if self.through else result

    def check_size(self, sample: Result, n_rows: int) -> None:
        """Refuse what `n_rows` like those of `sample` would not fit, before they are computed."""
        self._picture_for(sample)
        for path in self.paths:
            if path.suffix.lower() in DRAWN:
                limits.DRAWN_CREDITS.check(n_rows * sample.row_size, str(path))
            elif path.suffix.lower() in TABLES:
                errors = sample.coverage.has_intervals
                lines = next(table_pieces(sample.rows([0]), self.view, self.layout, errors))
                if path.suffix.lower() == ".xlsx":
                    limits.SHEET_LINES.check(1 + n_rows * len(lines), "The sheet")
                    limits.SHEET_COLUMNS.check(len(lines.columns), "The sheet")

    def _picture_for(self, result: Result) -> dict[str, Any]:
        nodes = result.diagram.nodes[:-1] if isinstance(result, fs.FlowExplanation) else None
        return for_nodes(self.picture, nodes)

    def show(self, result: Result, top: int) -> None:
        """Print and write a result that is whole in memory."""
        self.check_size(result, result.n_rows)
        summary = Summary(self.view)
        summary.add(self._narrowed(result))
        print(summary.text(top), flush=True)
        self.write(lambda: iter([result]), summary.coverage.has_intervals)

    def write(self, chunks: Callable[[], Iterator[Result]], errors: bool) -> None:
        """Tables and saved results are streamed. Pictures and reports take all rows at once."""
        whole: Any = cache(lambda: fs.concat(chunks()))
        for path in self.paths:
            suffix = path.suffix.lower()
            if suffix in TABLES:
                parts = map(self._narrowed, chunks())
                pieces = (table_pieces(part, self.view, self.layout, errors) for part in parts)
                write_table((piece for several in pieces for piece in several), path)
            elif suffix in PICTURES:
                paired = isinstance(whole(), fs.InteractionExplanation)
                drawn = whole() if paired else viewed(self._narrowed(whole()), self.view)
                fs.plots.save_picture(drawn, path, **self._picture_for(drawn))
            elif suffix == SUFFIX:
                save_parts(chunks(), path)
            else:
                shown: Any = viewed(whole(), View.edges)
                fs.report(shown, path, **self.report_settings)
            self.console.say(f"Wrote {path}")


def write_each(
    paths: Sequence[Path], table: Frame, draw: Callable[[Path], Any], console: Console
) -> None:
    for path in paths:
        if path.suffix.lower() in TABLES:
            write_table([table], path)
        else:
            draw(path)
        console.say(f"Wrote {path}")
