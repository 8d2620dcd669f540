"""Opening the files that users name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from flowshap.errors import FlowshapError


def existing_file(path: str | os.PathLike[str], role: str) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        cause = "is not a regular file" if file.exists() else "does not exist"
        raise FlowshapError(f"The {role} {file} {cause}.")
    return file


@contextmanager
def open_text(file: Path) -> Iterator[TextIO]:
    """A stream of any size, in the encoding that its first line beyond ASCII shows."""
    from bs4 import UnicodeDammit

    with file.open(encoding="latin-1") as lines:  # one character for each byte
        line = next((line for line in lines if not line.isascii()), "").encode("latin-1")
    # Latin-1 takes any bytes, so the library never goes on to look for a declaration, or to guess.
    found = UnicodeDammit(line + b"\n", user_encodings=["utf-8", "windows-1252", "latin-1"])
    try:
        with file.open(encoding=found.detector.sniffed_encoding or found.original_encoding) as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
    except UnicodeError as error:
        raise FlowshapError(f"{file} is cut short or mixes encodings. Save it as UTF-8.") from error
