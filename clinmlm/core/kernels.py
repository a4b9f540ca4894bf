"""Functions that numba compiles at their first use, and keeps on disk for later processes."""

import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from numba import cfunc, njit

from clinmlm.core.simd.features import features

_OPTIONS = {"error_model": "numpy"}
# For what only kernels call. It allocates nothing, since counting references costs more than a short row's work, and
# has no wrappers for other callers, which are slow to compile.
_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
subroutine, inlined = njit(**_INNER), njit(forceinline=True, **_INNER)


def kernel(function: Callable[..., Any], allocates: bool = True) -> Any:
    """For Python to call. It releases the GIL."""
    return _kept_on_disk(partial(njit, nogil=True, no_cfunc_wrapper=True, _nrt=allocates), function)


def c_kernel(function: Callable[..., None]) -> Any:
    """A C function of one pointer, which allocates nothing. It is compiled at once."""
    return _kept_on_disk(partial(cfunc, "void(voidptr)", _nrt=False), function)


def _kept_on_disk(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    function.__qualname__ = f"{function.__name__}_{_checksum(Path(function.__code__.co_filename).parent):x}"
    try:
        return compiler(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba may write neither beside the package nor at home, so each process compiles it
        return compiler(**_OPTIONS)(function)


@cache
def _checksum(folder: Path) -> int:
    """Of what a kernel may use, for its name in the cache: the modules beside it, those of `simd`, and the CPU.

    numba would miss a change in another file than the kernel's own, and unlike machines that compile at the same time
    onto one disk could be given each other's code.
    """
    here = Path(__file__)
    sources = [here, *sorted(here.with_name("simd").glob("*.py")), *sorted(folder.glob("*.py"))]
    return zlib.crc32(b"".join([*(path.read_bytes() for path in sources), "".join(features()).encode()]))
