"""Opening the files that users name."""

import os
from pathlib import Path

from flowshap.errors import FlowshapError


def existing_file(path: str | os.PathLike[str], role: str) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        cause = "is not a regular file" if file.exists() else "does not exist"
        raise FlowshapError(f"The {role} {file} {cause}.")
    return file


def encoding_of(sample: bytes, file: Path) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    # Nearly any bytes are valid Windows-1252, and `best()` takes "a → b" in UTF-8 for it.
    match = min(matches, key=lambda found: found.encoding == "cp1252", default=None)
    if match is None:
        raise FlowshapError(f"{file} is not text in UTF-8, UTF-16 or Windows-1252. Save it as one.")
    return match.encoding.replace("utf_8", "utf_8_sig")


def read_text(file: Path) -> str:
    return file.read_text(encoding_of(file.read_bytes(), file))
