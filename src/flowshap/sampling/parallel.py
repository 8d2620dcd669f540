"""Running one function over chunks of rows: in this thread, in threads, or through joblib."""

import hashlib
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import cloudpickle

Chunk = TypeVar("Chunk")
Outcome = TypeVar("Outcome")

_PROGRESS_DELAY_SECONDS = 2.0
_WAIT_SECONDS = 0.2
_ATTEMPTS_PER_CHUNK = 3
_CHUNKS_PER_TURN = 32

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_blas_lock = threading.Lock()
_unpacked: dict[str, Callable[[Any], Any]] = {}


def count_workers(n_jobs: int | None, compiled: bool) -> int:
    """By default compiled work takes every core, and a black box, which may have threads of its
    own or be unsafe to share, is called from one. `joblib.parallel_config` overrides both."""
    import joblib

    if n_jobs is None:
        configured = joblib.parallel.get_active_backend()[1]
        n_jobs = configured or (-1 if compiled or _backend_is_chosen() else 1)
    return int(joblib.effective_n_jobs(n_jobs))


def map_chunks(
    work: Callable[[Chunk], Outcome], chunks: Sequence[Chunk], n_workers: int, compiled: bool
) -> Iterator[Outcome]:
    """`work` on each chunk, in order. `compiled` work releases the GIL, so threads suffice."""
    if _backend_is_chosen():
        return _through_joblib(work, chunks, n_workers)
    if n_workers == 1 or len(chunks) == 1:
        return map(work, chunks)
    return (_in_threads if compiled else _through_joblib)(work, chunks, n_workers)


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread, so long work in the others has to look for it."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError


def progress_bar(total: int, progress: bool | None) -> Any:
    """Shown on long work in a terminal or notebook, or always or never on request."""
    from tqdm import tqdm

    if (visible := progress) is None:
        visible = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    delay = 0 if progress else _PROGRESS_DELAY_SECONDS
    return tqdm(total=total, unit="row", desc="Explaining", delay=delay, disable=not visible)


def _backend_is_chosen() -> bool:
    """Whether the caller set up a joblib backend, such as Dask, around this call."""
    import joblib

    backend = joblib.parallel.get_active_backend()[0]
    return not isinstance(backend, joblib.parallel.LokyBackend) and not backend.nesting_level


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy and SciPy each bring a pool of threads, which fight over small matrices."""
    with ExitStack() as stack:
        # The limit is global, so of several callers only the first sets and restores it.
        if _blas_lock.acquire(blocking=False):
            stack.callback(_blas_lock.release)
            stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # only libraries that are loaded are found
    return ThreadpoolController()


def _in_threads(
    work: Callable[[Chunk], Outcome], chunks: Sequence[Chunk], n_workers: int
) -> Iterator[Outcome]:
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(n_workers, initializer=_abandoned.set, initargs=(abandoned,))
    with ExitStack() as stack:
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        stack.callback(abandoned.set)
        stack.enter_context(one_blas_thread())
        pending = deque(pool.submit(work, chunk) for chunk in chunks)
        while pending:
            # Once polars is imported, Ctrl-C no longer breaks a wait that has no end.
            if wait([pending[0]], _WAIT_SECONDS).done:
                yield pending.popleft().result()


def _through_joblib(
    work: Callable[[Chunk], Outcome], chunks: Sequence[Chunk], n_workers: int
) -> Iterator[Outcome]:
    """If a worker dies and takes the pool or the parcel with it, go on from the first chunk that
    is missing."""
    import joblib

    # joblib's Dask backend sends a large argument to each worker once.
    parcel = cloudpickle.dumps(work)
    token = hashlib.sha256(parcel).hexdigest()
    # Some backends, such as "multiprocessing", return nothing until they have done all their work.
    streams = joblib.parallel.get_active_backend()[0].supports_return_generator
    form = "generator" if streams else "list"
    done = failures = 0
    while done < len(chunks):
        run = joblib.Parallel(n_workers, return_as=form, max_nbytes=None, batch_size=1)
        turn = chunks[done:] if streams else chunks[done : done + _CHUNKS_PER_TURN * n_workers]
        try:
            for outcome in run(joblib.delayed(_run)(token, parcel, chunk) for chunk in turn):
                done, failures = done + 1, 0
                yield outcome
        except (BrokenExecutor, CancelledError):
            failures += 1
            if failures == _ATTEMPTS_PER_CHUNK:
                raise


def _run(token: str, parcel: bytes, chunk: Any) -> Any:
    """A worker unpacks the work once, and keeps the plans that it builds between chunks
    and calls."""
    work = _unpacked.get(token)
    if work is None:
        _unpacked.clear()
        work = _unpacked[token] = cloudpickle.loads(parcel)
    return work(chunk)
