"""Saved results: an uncompressed ZIP of JSON and NumPy arrays, with no pickle.

A file holds one or more parts, each a run of rows, so that a long run is written without ever
being in memory whole. Nothing is compressed, so loading takes no more than the file's size shows.
"""

import json
import math
import os
import zipfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from flowshap import limits
from flowshap.errors import FlowshapError
from flowshap.files.atomic import replacing
from flowshap.files.layout import VERSION, Shape, put_together, require, take_apart, upgraded
from flowshap.files.paths import existing_file
from flowshap.results.base import Result
from flowshap.results.concat import concat
from flowshap.types import AnyArray

SUFFIX = ".flowshap"

_HEADER = "flowshap.json"


def save_parts(parts: Iterable[Result], path: str | os.PathLike[str]) -> None:
    """One file that loads as the parts joined. Equal results give equal bytes."""
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        n_parts = 0
        for part in parts:
            description, arrays = take_apart(part)
            _write_json(archive, f"{n_parts}/part.json", description)
            for name, array in arrays.items():
                entry = zipfile.ZipInfo(f"{n_parts}/{name}.npy")
                with archive.open(entry, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
            n_parts += 1
        _write_json(archive, _HEADER, {"version": VERSION, "parts": n_parts})


def load(path: str | os.PathLike[str]) -> Any:
    """Read the `Explanation` or `FlowExplanation` that `save` wrote. No code in the file runs."""
    file = existing_file(path, "saved result")
    with file.open("rb") as stream:
        try:
            return concat(_read_parts(stream, file))
        except (FlowshapError, MemoryError):
            raise
        except Exception as error:  # zipfile, json and NumPy each have many ways to say "damaged"
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FlowshapError(
                f"{file} is damaged or is not a saved flowshap result ({str(cause)[:200]}). "
                "Copy it again, or save the result again."
            ) from error


def _read_parts(stream: IO[bytes], file: Path) -> list[Result]:
    with zipfile.ZipFile(stream) as archive:
        header = _read_json(archive, _HEADER, file)
        version = header["version"]
        if version > VERSION:
            raise FlowshapError(
                f"{file} has format version {version}, and this flowshap reads up to "
                f"version {VERSION}. Upgrade flowshap."
            )
        require(version in range(1, VERSION + 1) and header["parts"] > 0, "a wrong header")
        claimed = sum(entry.file_size for entry in archive.infolist())
        require(claimed <= file.stat().st_size, "entries larger than the file")
        return [
            put_together(
                upgraded(_read_json(archive, f"{part}/part.json", file), version),
                partial(_read_array, archive, part),
            )
            for part in range(header["parts"])
        ]


def _write_json(archive: zipfile.ZipFile, name: str, value: Any) -> None:
    text = json.dumps(value, default=lambda number: number.tolist())
    archive.writestr(zipfile.ZipInfo(name), text)


def _entry(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    entry = archive.NameToInfo[name]
    require(entry.compress_type == zipfile.ZIP_STORED, "a compressed entry")
    require(entry.compress_size == entry.file_size, "an entry of the wrong size")
    return entry


def _read_json(archive: zipfile.ZipFile, name: str, file: Path) -> Any:
    entry = _entry(archive, name)
    limits.SAVED_DESCRIPTION.check(entry.file_size, f"The description in {file}")
    return json.loads(archive.read(entry))


def _read_array(
    archive: zipfile.ZipFile, part: int, name: str, kinds: str, expected: Shape
) -> AnyArray:
    entry = _entry(archive, f"{part}/{name}.npy")
    with archive.open(entry) as member:
        # NumPy allocates what the header claims, so hold the claim against the entry's size first.
        require(np.lib.format.read_magic(member) == (1, 0), f"an unknown encoding of {name}")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        fits = len(shape) == len(expected) and all(
            length in (None, found) for length, found in zip(expected, shape, strict=True)
        )
        require(fits and dtype.kind in kinds, f"the wrong shape or type of {name}")
        size = member.tell() + math.prod(shape) * dtype.itemsize
        require(size == entry.file_size, f"the wrong size of {name}")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
