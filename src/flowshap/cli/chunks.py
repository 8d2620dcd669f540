"""Explaining a file a chunk at a time, and picking an interrupted run up again."""

import hashlib
import json
import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from flowshap import __version__
from flowshap.cli.arguments import flag_of
from flowshap.cli.console import Console
from flowshap.cli.inputs import ExplainedRows
from flowshap.cli.losses import WithTarget
from flowshap.cli.requests import WritesRows
from flowshap.errors import FlowshapError, FlowshapWarning
from flowshap.files.atomic import UNFINISHED, replacing
from flowshap.files.data.reader import Cursor
from flowshap.files.saved import SUFFIX, load_result
from flowshap.flow.explainer import FlowExplainer
from flowshap.models.outputs import ROUNDING
from flowshap.results.base import Result
from flowshap.results.concat import first_difference
from flowshap.results.flow import FlowExplanation
from flowshap.results.shares import affordable
from flowshap.sampling.parallel import progress_bar
from flowshap.types import FloatArray, Frame
from flowshap.values.explainer import Explainer

_FIRST_ROWS = 64
_LONG_RUN_ROWS = 1_000
_ROWS_PER_RECHECK = 16
_MOST_RECHECKS = 8
_MOST_CREDITS = 2_000_000
_MOST_MODEL_ROWS = 200_000_000

_FREE_OPTIONS = (
    *("out", "layout", "view", "top", "title", "check", "quiet", "restart"),
    *("size", "max_edges", "focus", "indirect", "cut"),
    *("n_jobs", "scheduler", "chunk_rows", "trust", "run_pickle_code"),
)
"""These change no value, so a run may resume with others."""

_MANIFEST = "run.json"
_OWN_FILE = re.compile(rf"({_MANIFEST}|[0-9]+\{SUFFIX})(\.\w+\{UNFINISHED})?|\.DS_Store")


class Checkpoints:
    """A folder of finished chunks, beside the first output, that lasts until all are written."""

    def __init__(self, request: WritesRows, output: Path, inputs: Mapping[str, Any]) -> None:
        """`inputs` are the files that were read, by option, and whatever else decides values."""
        self.folder = output.with_name(f"{output.name}.parts")
        self._used: list[Path] = []
        settings = {item.name: getattr(request, item.name) for item in fields(request)}
        digests = {path: _digest(path) for path in set(inputs.values()) if isinstance(path, Path)}
        self._manifest = {
            "command": type(request).__name__.lower(),
            "flowshap version": __version__,
            **{flag_of(k): str(v) for k, v in settings.items() if k not in _FREE_OPTIONS},
            **{
                (flag_of(k) if k in settings else k): digests.get(v, str(v))
                for k, v in inputs.items()
            },
        }
        if self.folder.exists():
            self._take_over(request.restart)

    def restore(self, start: int) -> Result | None:
        try:
            chunk: Result = load_result(self._path(start))
        except FlowshapError:  # not reached yet, or torn by a power cut
            return None
        self._used.append(self._path(start))
        return chunk

    def keep(self, start: int, chunk: Result) -> None:
        if not (self.folder / _MANIFEST).exists():
            self.folder.mkdir(exist_ok=True)
            with replacing(self.folder / _MANIFEST) as temporary:
                temporary.write_text(json.dumps(self._manifest, indent=1))
        chunk.save(self._path(start))
        self._used.append(self._path(start))

    def chunks(self) -> Iterator[Result]:
        return map(load_result, self._used)

    def discard(self) -> None:
        shutil.rmtree(self.folder)

    def refusal(self, difference: str) -> FlowshapError:
        return FlowshapError(
            f"{self.folder} holds an interrupted run with another {difference}. Repeat that run's "
            "command to finish it, or add --restart to discard it."
        )

    def _path(self, start: int) -> Path:
        return self.folder / f"{start:012}{SUFFIX}"

    def _take_over(self, restart: bool) -> None:
        if not self.folder.is_dir() or not all(
            _OWN_FILE.fullmatch(file.name) for file in self.folder.iterdir()
        ):
            raise FlowshapError(f"{self.folder} is in the way. Move it, or choose another output.")
        if restart:
            self.discard()
        elif any(self.folder.glob(f"[0-9]*{SUFFIX}")):
            try:
                earlier = dict(json.loads((self.folder / _MANIFEST).read_bytes()))
            except (OSError, TypeError, ValueError):
                earlier = {}
            for key, value in self._manifest.items():
                # A model may now read a file that it wrote in the first run, such as a cache.
                if not earlier or earlier.get(key, value) != value:
                    raise self.refusal(key)
        else:
            self.discard()


@dataclass(frozen=True)
class ChunkedRun:
    explainer: Explainer | FlowExplainer | WithTarget
    on_cluster: Callable[[], AbstractContextManager[Any]]
    inputs: ExplainedRows
    checkpoints: Checkpoints | None

    def chunks(self, size: int | None, check: Callable[[Result], None]) -> Iterator[Result]:
        """Every chunk in order, whether restored or computed. `check` may refuse one before it
        is kept."""
        rows, checkpoints = self.inputs.rows, self.checkpoints
        cursor, console = self.inputs.data.cursor(), Console(self.inputs.request.quiet)
        left, chunk = rows, None
        while left and (restored := self._restored(left, cursor)) is not None:
            check(restored)
            left, chunk = left[len(restored) :], restored
            yield chunk
        if chunk is not None:
            console.say(f"Resuming after {len(rows) - len(left):,} finished rows")
        elif checkpoints and len(rows) > _LONG_RUN_ROWS:
            folder = checkpoints.folder
            console.say(f"Keeping finished rows in {folder}; repeat the command to resume")
        with progress_bar(len(left), not console.quiet) as bar:
            while left:
                wanted = left[: size or _next_size(chunk, len(rows) - len(left))]
                if (chunk := self._restored(left, cursor)) is None:
                    chunk = self._explain(self.inputs.labelled(cursor.take(wanted)))
                    check(chunk)
                    if checkpoints:
                        checkpoints.keep(left.start, chunk)
                bar.update(len(chunk))
                left = left[len(chunk) :]
                yield chunk

    def _explain(self, rows: Frame) -> Result:
        with self.on_cluster(), warnings.catch_warnings():
            # Unfinished rows are counted once, for the whole run.
            warnings.filterwarnings("ignore", ".* rows used up budget", FlowshapWarning)
            chunk = self.explainer(rows)
        if isinstance(chunk, FlowExplanation):  # as one call for all the rows would
            n_cells = len(self.inputs.rows) * len(chunk.base)
            return chunk.keeping_shares(affordable(chunk.diagram, n_cells))
        return chunk

    def _restored(self, left: range, cursor: Cursor) -> Result | None:
        """A model may have changed in ways that no file shows. So it must repeat every kept
        prediction, and for a few rows the credit, which also rests on mixtures of rows."""
        if not self.checkpoints or (kept := self.checkpoints.restore(left.start)) is None:
            return None
        rows = self.inputs.labelled(cursor.take(left[: len(kept)]))
        n_rechecks = min(1 + len(kept) // _ROWS_PER_RECHECK, _MOST_RECHECKS)
        few = np.linspace(0, len(kept) - 1, n_rechecks).astype(int)
        fresh = self._explain(rows.iloc[few])
        if (
            first_difference(kept, fresh, same_fit=True)
            or _differ(kept.bases[few], fresh.bases, kept)
            or _differ(kept.credit[few], fresh.credit, kept)
            or _differ(kept.output, self.explainer.predictions_for(rows), kept)
        ):
            raise self.checkpoints.refusal("model, which gives other values")
        return kept


def _next_size(last: Result | None, n_done: int) -> int:
    """Small at first, to fail early, then as large as memory and a few minutes' work allow. The
    clock plays no part, so a resumed run cuts where an unbroken one does."""
    if last is None:
        return _FIRST_ROWS
    by_memory = _MOST_CREDITS // max(last.row_size, last.cells.codes[0].size)
    by_work = int(_MOST_MODEL_ROWS / max(float(last.row_cost.mean()), 1))
    return max(_FIRST_ROWS, min(3 * n_done, by_memory, by_work))


def _differ(old: FloatArray, new: FloatArray, kept: Result) -> bool:
    """By more than float32 rounding. A large base must not hide a change in the credit."""
    allowed = ROUNDING * np.abs(kept.credit).max() + 1e-6 * np.abs(kept.output).max()
    return not np.abs(old - new).max() <= allowed


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
