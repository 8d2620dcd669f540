"""Running one function over chunks of rows: in this thread, in threads, or through joblib."""

import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Chunk = TypeVar("Chunk")
Outcome = TypeVar("Outcome")

_PROGRESS_DELAY_SECONDS = 2.0


def count_workers(n_jobs: int | None, compiled: bool) -> int:
    """By default compiled work takes every core, and a black box, which may have threads of its
    own or be unsafe to share, is called from one. `joblib.parallel_config` overrides both."""
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    if n_jobs is None:
        n_jobs = configured or (-1 if compiled or _is_chosen(backend) else 1)
    return int(joblib.effective_n_jobs(n_jobs))


def map_chunks(
    work: Callable[[Chunk], Outcome], chunks: Sequence[Chunk], n_workers: int, compiled: bool
) -> Iterator[Outcome]:
    """`work` on each chunk, in order. `compiled` work releases the GIL, so threads suffice."""
    import joblib

    if _is_chosen(joblib.parallel.get_active_backend()[0]):
        return _through_joblib(work, chunks, n_workers)
    if n_workers == 1 or len(chunks) == 1:
        return map(work, chunks)
    return (_in_threads if compiled else _through_joblib)(work, chunks, n_workers)


def progress_bar(total: int, progress: bool | None) -> Any:
    """Shown on long work in a terminal or notebook, or always or never on request."""
    from tqdm import tqdm

    if progress is None:
        visible = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    else:
        visible = progress
    delay = 0 if progress else _PROGRESS_DELAY_SECONDS
    return tqdm(total=total, unit="row", desc="Explaining", delay=delay, disable=not visible)


def _is_chosen(backend: Any) -> bool:
    """Whether the caller set up a joblib backend, such as Dask, around this call."""
    import joblib

    return not isinstance(backend, joblib.parallel.LokyBackend) and not backend.nesting_level


def _in_threads(
    work: Callable[[Chunk], Outcome], chunks: Sequence[Chunk], n_workers: int
) -> Iterator[Outcome]:
    pool = ThreadPoolExecutor(n_workers)
    pending: deque[Future[Outcome]] = deque()
    try:
        with _single_threaded_blas():
            for chunk in chunks:
                pending.append(pool.submit(work, chunk))
                if len(pending) > 2 * n_workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


_blas_lock = threading.Lock()


@contextmanager
def _single_threaded_blas() -> Iterator[None]:
    """The limit is global, so of several callers only the first sets and restores it."""
    from threadpoolctl import threadpool_limits

    if not _blas_lock.acquire(blocking=False):
        yield
        return
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        _blas_lock.release()


def _through_joblib(
    work: Callable[[Chunk], Outcome], chunks: Sequence[Chunk], n_workers: int
) -> Iterator[Outcome]:
    import cloudpickle
    import joblib

    token, parcel = uuid.uuid4().hex, cloudpickle.dumps(work)
    run = joblib.Parallel(n_workers, return_as="generator", max_nbytes=None, batch_size=1)
    yield from run(joblib.delayed(_run_parcel)(token, parcel, chunk) for chunk in chunks)


_unpacked: dict[str, Callable[[Any], Any]] = {}


def _run_parcel(token: str, parcel: bytes, chunk: Any) -> Any:
    """A worker unpacks the work once, and keeps the plans that it builds between chunks."""
    import cloudpickle

    work = _unpacked.get(token)
    if work is None:
        _unpacked.clear()
        work = _unpacked[token] = cloudpickle.loads(parcel)
    return work(chunk)
