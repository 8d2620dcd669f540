"""Writing a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flowshap.errors import FlowshapError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary path with the same suffix, which takes `path`'s place on success."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FlowshapError(f"Cannot write {path}: its folder does not exist.")
    temporary = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield temporary
        if target.exists():
            temporary.chmod(target.stat().st_mode)  # a private file stays private
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
