"""Loading any saved file; and saved results, which are JSON and NumPy arrays with no pickle.

A result's file holds one or more parts, each a run of rows, so that a long run is written without
ever being in memory whole.
"""

import math
import os
import zipfile
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.files.archive import (
    HEADER,
    checked_version,
    content_of,
    read_json,
    reading,
    require,
    write_json,
    writing,
)
from flowshap.files.fitted import load_fitted
from flowshap.files.layout import VERSION, Shape, put_together, take_apart, upgraded
from flowshap.files.paths import existing_file
from flowshap.results.base import Result
from flowshap.results.concat import concat
from flowshap.types import AnyArray, Name

SUFFIX = ".flowshap"


def save_parts(parts: Iterable[Result], path: str | os.PathLike[str]) -> None:
    """One file that loads as the parts joined. Equal results give equal bytes."""
    with writing(path) as archive:
        n_parts = 0
        for part in parts:
            description, arrays = take_apart(part)
            write_json(archive, f"{n_parts}/part.json", description)
            for name, array in arrays.items():
                entry = zipfile.ZipInfo(f"{n_parts}/{name}.npy")
                with archive.open(entry, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
            n_parts += 1
        write_json(archive, HEADER, {"version": VERSION, "parts": n_parts})


def load(
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    mechanisms: Mapping[Name, Any] | None = None,
    **options: Any,
) -> Any:
    """Read the result, graph or explainer that its `save` wrote. No code in the file runs.

    Args:
        model: For an explainer, the model that it was made with. It must repeat the predictions
            that the file holds.
        mechanisms: For a graph or a flow explainer, your own functions and fitted estimators, by
            node. They must repeat the outputs that the file holds.
        options: For an explainer, `n_jobs` and `progress`, which are not saved, and `tol`,
            `budget` and `loss` in place of the saved ones.
    """
    file = existing_file(path, "saved file")
    content = content_of(file)
    given = {"model": model, "mechanisms": mechanisms, **options}
    takes = {"result": (), "graph": ("mechanisms",)}.get(content, given)
    for name, value in given.items():
        if value is not None and name not in takes:
            raise FlowshapError(f"{file} holds a {content}, which takes no `{name}`. Leave it out.")
    if content == "result":
        return load_result(file)
    return load_fitted(file, model, mechanisms or {}, options)


def load_result(path: str | os.PathLike[str]) -> Any:
    file = existing_file(path, "saved result")
    with reading(file) as archive:
        header = read_json(archive, HEADER, file)
        if "holds" in header:
            raise FlowshapError(f"{file} holds a saved {header['holds']}, and not a result.")
        version = checked_version(header, VERSION, file)
        require(header["parts"] > 0, "a wrong header")
        return concat([_read_part(archive, part, version, file) for part in range(header["parts"])])


def _read_part(archive: zipfile.ZipFile, part: int, version: int, file: Path) -> Result:
    description = upgraded(read_json(archive, f"{part}/part.json", file), version)
    return put_together(description, partial(_read_array, archive, part))


def _read_array(
    archive: zipfile.ZipFile, part: int, name: str, kinds: str, expected: Shape
) -> AnyArray:
    entry = archive.NameToInfo[f"{part}/{name}.npy"]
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
