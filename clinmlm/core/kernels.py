"""Functions that numba compiles at their first use, and keeps on disk for later processes."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """It releases the GIL. Where numba may write neither beside the package nor at home, each process compiles it."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:
        return njit(function, **options)
