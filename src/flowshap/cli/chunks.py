"""Explaining a file a chunk at a time, and picking an interrupted run up again."""

import hashlib
import json
import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from flowshap import __version__
from flowshap.cli.console import Console
from flowshap.cli.inputs import RunInputs
from flowshap.cli.requests import Explains
from flowshap.errors import FlowshapError, FlowshapWarning
from flowshap.files.atomic import replacing
from flowshap.files.saved import SUFFIX, load, save
from flowshap.models.adapter import ROUNDING
from flowshap.results.base import Result
from flowshap.results.concat import first_difference
from flowshap.sampling.parallel import progress_bar
from flowshap.types import Frame

_FIRST_ROWS = 64
_LONG_RUN_ROWS = 1_000
_MOST_CREDITS = 2_000_000
_MOST_MODEL_ROWS = 200_000_000

_FREE_OPTIONS = (
    *("out", "layout", "view", "top", "check", "quiet", "restart"),
    *("n_jobs", "scheduler", "chunk_rows", "trust", "run_pickle_code"),
)
"""These change no value, so a run may resume with others."""

_MANIFEST = "run.json"
_OWN_FILE = re.compile(rf"{_MANIFEST}|[0-9]+\{SUFFIX}|\.[0-9a-f]{{32}}\.\w+|\.DS_Store")


class Checkpoints:
    """A folder of finished chunks, beside the first output, that lasts until all are written."""

    def __init__(self, request: Explains, output: Path, inputs: Mapping[str, Any]) -> None:
        """`inputs` are the files that were read, by option, and whatever else decides values."""
        self.folder = output.with_name(f"{output.name}.parts")
        self._used: list[Path] = []
        settings = {item.name: getattr(request, item.name) for item in fields(request)}
        digests = {path: _digest(path) for path in set(inputs.values()) if isinstance(path, Path)}
        self._manifest = {
            "command": type(request).__name__.lower(),
            "flowshap version": __version__,
            **{_flag(k): str(v) for k, v in settings.items() if k not in _FREE_OPTIONS},
            **{
                (_flag(k) if k in settings else k): digests.get(v, str(v))
                for k, v in inputs.items()
            },
        }
        if self.folder.exists():
            self._take_over(request.restart)

    def restore(self, start: int) -> Result | None:
        try:
            chunk: Result = load(self._path(start))
        except FlowshapError:  # not reached yet, or torn by a power cut
            return None
        self._used.append(self._path(start))
        return chunk

    def keep(self, start: int, chunk: Result) -> None:
        if not (self.folder / _MANIFEST).exists():
            self.folder.mkdir(exist_ok=True)
            with replacing(self.folder / _MANIFEST) as temporary:
                temporary.write_text(json.dumps(self._manifest, indent=1))
        save(chunk, self._path(start))
        self._used.append(self._path(start))

    def chunks(self) -> Iterator[Result]:
        return map(load, self._used)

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
                if earlier.get(key) != value:
                    raise self.refusal(key)
        else:
            self.discard()


def explain_in_chunks(
    explain: Callable[[Frame], Result],
    inputs: RunInputs,
    checkpoints: Checkpoints | None,
    chunk_rows: int | None,
) -> Iterator[Result]:
    """Every chunk in order, whether restored or computed."""
    rows, cursor, console = inputs.rows, inputs.data.cursor(), Console(inputs.request.quiet)

    def compute(wanted: range) -> Result:
        with warnings.catch_warnings():  # unfinished rows are counted once, for the whole run
            warnings.filterwarnings("ignore", ".* rows used up budget", FlowshapWarning)
            return explain(inputs.labelled(cursor.take(wanted)))

    left, chunk = rows, None
    while checkpoints and left and (restored := checkpoints.restore(left.start)) is not None:
        if chunk is None and not _same(restored.rows([0]), compute(left[:1])):
            raise checkpoints.refusal("model, which gives other values")
        left, chunk = left[len(restored) :], restored
        yield chunk
    if chunk is not None:
        console.say(f"Resuming after {len(rows) - len(left):,} finished rows")
    elif checkpoints and len(rows) > _LONG_RUN_ROWS:
        console.say(f"Keeping finished rows in {checkpoints.folder}; repeat the command to resume")
    with progress_bar(len(left), not console.quiet) as bar:
        while left:
            wanted = left[: chunk_rows or _next_size(chunk, len(rows) - len(left))]
            restored = checkpoints.restore(left.start) if checkpoints else None
            chunk = compute(wanted) if restored is None else restored
            if checkpoints and restored is None:
                checkpoints.keep(left.start, chunk)
            bar.update(len(chunk))
            left = left[len(chunk) :]
            yield chunk


def _next_size(last: Result | None, n_done: int) -> int:
    """Small at first, to fail early, then as large as memory and a few minutes' work allow. The
    clock plays no part, so a resumed run cuts where an unbroken one does."""
    if last is None:
        return _FIRST_ROWS
    by_memory = _MOST_CREDITS // max(last.credit[0].size, last.cells.codes[0].size)
    by_work = int(_MOST_MODEL_ROWS / max(float(last.row_cost.mean()), 1))
    return max(_FIRST_ROWS, min(3 * n_done, by_memory, by_work))


def _same(saved: Result, fresh: Result) -> bool:
    """A model from a module may have changed in ways that no file shows."""
    if first_difference(saved, fresh):
        return False
    size = max(np.abs(saved.credit).max(), np.abs(saved.output).max())
    return bool(np.abs(saved.credit - fresh.credit).max() <= ROUNDING * size)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
