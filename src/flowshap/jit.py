"""How every numba kernel is compiled. Import it only from modules that load on demand."""

from collections.abc import Callable
from typing import Any, TypeVar, cast
from zlib import crc32

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# These let sums vectorise, yet keep the meaning of NaN and infinity.
_SAFE_FAST_MATH = {"reassoc", "contract", "nsz"}
_INLINED = {
    "_nrt": False,
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile without the GIL. Keep kernels that call each other in one file: numba's cache
    does not notice a change in another."""
    return _compile(function, _SAFE_FAST_MATH)


def bare_kernel(function: Function) -> Function:
    """A `kernel` that makes no arrays. It is spared counting references to those that it is given,
    which can cost more than the arithmetic of short loops."""
    return _compile(function, _SAFE_FAST_MATH, _nrt=False)


def inlined_kernel(function: Function) -> Function:
    """A `bare_kernel` that is built into those that call it. Python must not call it."""
    return _compile(function, _SAFE_FAST_MATH, **_INLINED)


def strict_kernel(function: Function) -> Function:
    """A `kernel` that rounds as written, so a row's result is the same to the bit in any batch."""
    return _compile(function, False)


def strict_bare_kernel(function: Function) -> Function:
    return _compile(function, False, _nrt=False)


def strict_inlined_kernel(function: Function) -> Function:
    return _compile(function, False, **_INLINED)


def special_function(name: str) -> Callable[[float, int], float]:
    """One of `scipy.special`, for kernels to call. Its second argument is Cython's own: pass 0."""
    from llvmlite.binding import add_symbol
    from numba.extending import get_cython_function_address

    # By name and not by address, so that the kernel can be cached.
    add_symbol(
        f"flowshap_{name}", get_cython_function_address("scipy.special.cython_special", name)
    )
    signature = numba.float64(numba.float64, numba.intc)
    return cast(
        Callable[[float, int], float], numba.types.ExternalFunction(f"flowshap_{name}", signature)
    )


def _compile(function: Function, fastmath: set[str] | bool, **more: bool) -> Function:
    # numba's cache outlives an upgrade, and fails to load if it names a class that has moved.
    function.__qualname__ += f"_{crc32(repr(function.__annotations__ | more).encode()):x}"
    settings = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, **more}
    try:
        return cast(Function, numba.njit(cache=True, **settings)(function))
    except RuntimeError:  # a read-only install with no writable cache folder
        return cast(Function, numba.njit(**settings)(function))
