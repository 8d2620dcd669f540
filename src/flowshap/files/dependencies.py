"""Noting which of the user's own files a model reads while it loads."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

_watchers: list[set[str]] = []


@contextmanager
def watching_reads() -> Iterator[set[str]]:
    """Gathers the modules that are imported, and the files that Python opens for reading."""
    _listen()
    read: set[str] = set()
    before = set(sys.modules)
    _watchers.append(read)
    try:
        yield read
    finally:
        _watchers.pop()
    sources = (getattr(sys.modules[name], "__file__", None) for name in set(sys.modules) - before)
    read.update(source for source in sources if isinstance(source, str))


def own_files(read: set[str], model_file: Path | None) -> dict[str, Path]:
    """Those below the model's folder or the working one, by their path from there. Libraries and
    caches are left out, as they change while the model does not."""
    model_file = model_file and model_file.resolve()
    folders = [model_file.parent, Path.cwd()] if model_file else [Path.cwd()]
    libraries = (sys.prefix, sys.base_prefix, "/proc", "/sys")
    found = {}
    for name in sorted(read):
        file = Path(name).absolute()
        folder = next(filter(file.is_relative_to, folders), None)
        if folder and file != model_file and not any(map(file.is_relative_to, libraries)):
            inner = file.relative_to(folder)
            hidden = any(part.startswith((".", "__pycache__")) for part in inner.parts)
            if file.is_file() and not hidden:
                found[inner.as_posix()] = file
    return found


@cache
def _listen() -> None:
    sys.addaudithook(_note)  # a hook cannot be removed, so there is only ever one


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if _watchers and event == "open":
        path, _, flags = arguments
        if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
            _watchers[-1].add(os.fsdecode(path))
