"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
        self.header = tuple("" if name.startswith("__index_level_") else name for name in names)

    def raw_rows(self, positions: Sequence[int]) -> Iterator[RawRows]:
        names = [self.header[position] for position in positions]
        done = 0
        with self._opened() as file:
            for block in file.iter_batches(
                max(BLOCK_ROWS, _BLOCK_CELLS // len(names)), columns=names
            ):
                yield RawRows([block[name] for name in names], np.arange(len(block)) + done + 1)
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
