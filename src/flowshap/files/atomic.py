"""Writing a file whole or not at all."""

import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flowshap.errors import FlowshapError

UNFINISHED = ".unfinished"

_DESCRIPTORS = Path("/proc/self/fd")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary path, with no telling suffix, which takes `path`'s place on success.
    Where the system allows, the file has no name until it is whole, so a kill leaves nothing."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FlowshapError(f"Cannot write {path}: its folder does not exist.")
    named = temporary = target.with_name(f"{_stem(target)}.{secrets.token_hex(4)}{UNFINISHED}")
    descriptor = _nameless_file(target.parent)
    try:
        if descriptor is not None:
            temporary = _DESCRIPTORS / str(descriptor)
        yield temporary
        with temporary.open("ab") as file:
            os.fsync(file.fileno())  # a network disk may not say that it is full until now
        if target.exists():
            temporary.chmod(target.stat().st_mode)  # a private file stays private
        if descriptor is not None:
            os.link(temporary, named, src_dir_fd=descriptor)  # so that Python calls linkat
        named.replace(target)
    except OSError as error:
        if not error.errno or error.filename not in (None, str(temporary), str(named)):
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error
    finally:
        if descriptor is not None:
            os.close(descriptor)
        with suppress(OSError):
            named.unlink()


def remove_unfinished(target: Path) -> None:
    """What killed writes left. The caller must know that no other write is under way."""
    for file in target.parent.glob(f"{glob.escape(_stem(target))}.{'[0-9a-f]' * 8}{UNFINISHED}"):
        file.unlink()


def _stem(target: Path) -> str:
    return os.fsdecode(os.fsencode(target.name)[:200])  # leaves room within a name's 255 bytes


def _nameless_file(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):  # not every file system has them
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
