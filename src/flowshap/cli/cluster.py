"""Running on a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from flowshap.errors import FlowshapError

_TIMEOUT_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[Callable[[], AbstractContextManager[Any]]]:
    """Yields a function that opens a block whose chunks go to the cluster. Fitting stays outside
    such blocks: scikit-learn would send its own small jobs there too."""
    if address is None:
        yield nullcontext
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise FlowshapError('--scheduler needs Dask: pip install ".[dask]" in a clone') from error
    import joblib

    try:
        client = Client(address, timeout=_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise FlowshapError(f"No Dask scheduler answers at {address} ({error}).") from error
    with client:
        yield partial(joblib.parallel_config, backend="dask")
