"""The container of every saved file: a ZIP archive with a header of JSON.

Nothing is compressed, so loading takes no more memory than the file's size shows.
"""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flowshap import limits
from flowshap.errors import FlowshapError
from flowshap.files.atomic import replacing

HEADER = "flowshap.json"


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[zipfile.ZipFile]:
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        yield archive


@contextmanager
def reading(file: Path) -> Iterator[zipfile.ZipFile]:
    """Whatever goes wrong in the block is put down to the file."""
    with file.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                for entry in archive.infolist():
                    require(entry.compress_type == zipfile.ZIP_STORED, "a compressed entry")
                    require(entry.compress_size == entry.file_size, "an entry of the wrong size")
                claimed = sum(entry.file_size for entry in archive.infolist())
                require(claimed <= file.stat().st_size, "entries larger than the file")
                yield archive
        except (FlowshapError, MemoryError):
            raise
        except ModuleNotFoundError as error:
            raise FlowshapError(
                f"{file} needs a package that is missing: pip install {error.name}"
            ) from error
        except Exception as error:  # zipfile, json and NumPy each have many ways to say "damaged"
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FlowshapError(
                f"{file} is damaged or is not a saved flowshap file ({str(cause)[:200]}). "
                "Copy it again, or save it again."
            ) from error


def checked_version(header: dict[str, Any], newest: int, file: Path) -> int:
    version = header["version"]
    if version > newest:
        raise FlowshapError(
            f"{file} has format version {version}, and this flowshap reads up to "
            f"version {newest}. Upgrade flowshap."
        )
    require(version in range(1, newest + 1), "a wrong header")
    return int(version)


def write_json(archive: zipfile.ZipFile, name: str, value: Any) -> None:
    text = json.dumps(value, default=lambda number: number.tolist())
    archive.writestr(zipfile.ZipInfo(name), text)


def read_json(archive: zipfile.ZipFile, name: str, file: Path) -> Any:
    entry = archive.NameToInfo[name]
    limits.SAVED_DESCRIPTION.check(entry.file_size, f"The description in {file}")
    return json.loads(archive.read(entry))


def content_of(file: Path) -> str:
    """Whether it holds a "result", a "graph" or an "explainer"."""
    with reading(file) as archive:
        return str(read_json(archive, HEADER, file).get("holds", "result"))


def require(condition: object, fault: str) -> None:
    """For use inside `reading`, which reports the file as damaged."""
    if not condition:
        raise ValueError(f"it has {fault}")
