"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from flowshap.errors import FlowshapError
from flowshap.files.data.source import BLOCK_ROWS, RawRows, Source

_BLOCK_CELLS = 1 << 19


class Parquet(Source):
    typed = True

    def __init__(self, path: Path) -> None:
        self.path, self.title = path, str(path)
        with self._opened() as file:
            names = file.schema_arrow.names
            self._ranges = _named_ranges(file)
        stored = ("" if name.startswith("__index_level_") else name for name in names)
        self.header = (*stored, *self._ranges)

    @property
    def column_names(self) -> list[str]:
        return [name for name in self.names if name not in self._ranges]

    def raw_rows(self, positions: Sequence[int]) -> Iterator[RawRows]:
        names = [self.header[position] for position in positions]
        stored = [name for name in names if name not in self._ranges]
        done = 0
        with self._opened() as file:
            for block in file.iter_batches(
                max(BLOCK_ROWS, _BLOCK_CELLS // len(names)), columns=stored
            ):
                rows = np.arange(done, done + len(block))
                index = {
                    n: pa.array(own.start + own.step * rows) for n, own in self._ranges.items()
                }
                yield RawRows([block[n] if n in stored else index[n] for n in names], rows + 1)
                done += len(block)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with pa.OSFile(str(self.path)) as stream:
                yield pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise FlowshapError(
                f"{self.path} is damaged or is not a Parquet file ({error})."
            ) from error


def _named_ranges(file: Any) -> dict[str, range]:
    """pandas stores an evenly spaced index as its ends and step. Another program that changed
    the rows may have kept that note, so it counts only if its length is still right."""
    ranges = {}
    with suppress(AttributeError, KeyError, TypeError, ValueError):  # no note, or not pandas' own
        for index in file.schema_arrow.pandas_metadata["index_columns"]:
            if isinstance(index, dict) and index["name"] not in (None, *file.schema_arrow.names):
                ranges[str(index["name"])] = range(index["start"], index["stop"], index["step"])
    return {name: own for name, own in ranges.items() if len(own) == file.metadata.num_rows}
