"""Runs a kernel on tensors, in torch's own threads.

A kernel is a C function of one pointer, its job, which is what OpenMP can start with no GIL. It calls `take` for its
part's number and its arguments. It allocates nothing and checks no bounds, so its caller answers for the shapes.
"""

import ctypes
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from clinmlm.core.kernels import c_kernel, inlined
from clinmlm.core.simd.features import has_bf16
from clinmlm.core.simd.matrices import Matrix

LEAST_SHARED_WORK = 2**15  # values; fewer are not worth waking other threads for
_DTYPES = {torch.float32, torch.bfloat16} if has_bf16() else {torch.float32}
_MATRIX = types.NamedUniTuple(types.int64, len(Matrix._fields), Matrix)


def suits(rows: Tensor, *more: torch.dtype) -> bool:
    """Whether the kernels can work in this tensor's place and precision, and in `more` precisions."""
    return not torch.compiler.is_compiling() and rows.is_cpu and {rows.dtype, *more} <= _DTYPES


@contextmanager
def in_plain_torch() -> Iterator[None]:
    """Inside, no kernel suits, so that what counts torch's operators sees all the arithmetic."""
    known = set(_DTYPES)
    _DTYPES.clear()
    try:
        yield
    finally:
        _DTYPES.update(known)


def parts_for(work: int) -> int:
    return torch.get_num_threads() if work >= LEAST_SHARED_WORK else 1


def floats(*shape: int) -> Tensor:
    """Not yet filled. Kernels take their scratch for fp32, whatever torch's default type is."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def launch(kernel: Callable[..., None], parts: int, *arguments: Tensor | float | None) -> None:
    """Each argument reaches the kernel as a Matrix. A number has one value in 32 bits, and None has no columns."""
    tensors = [each if each is None or isinstance(each, Tensor) else _tensor_of(each) for each in arguments]
    job = array("q", [0, parts, *(field for each in tensors for field in _matrix_of(each))])
    compiled, address = _compiled(kernel), ctypes.c_void_p(job.buffer_info()[0])
    if parts > 1 and (start_threads := _openmp()):
        start_threads(compiled, address, parts, 0)
    while job[0] < parts:  # OpenMP may give fewer threads than it is asked for
        compiled(address)


@intrinsic(prefer_literal=True)
def take(_typing: Any, job: Any, count: Any) -> Any:
    """In a kernel: the number of the next part that nobody has taken, the number of parts, and `count` arguments."""
    rest = types.Tuple([types.int64, types.UniTuple(_MATRIX, count.literal_value)])
    result = types.Tuple([types.int64, *rest])

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        one = context.get_constant(types.int64, 1)
        part = builder.atomic_rmw("add", builder.bitcast(values[0], one.type.as_pointer()), one, "monotonic")
        fields = builder.gep(builder.bitcast(values[0], one.type.as_pointer()), [one])
        given = builder.load(builder.bitcast(fields, context.get_value_type(rest).as_pointer()))
        return context.make_tuple(builder, result, [part, *(builder.extract_value(given, at) for at in (0, 1))])

    return result(job, count), generate


@inlined
def share(count: int, part: int, parts: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)


def _tensor_of(number: float) -> Tensor:
    return torch.full((), number, dtype=torch.int32 if isinstance(number, int) else torch.float32)


def _matrix_of(tensor: Tensor | None) -> tuple[int, ...]:
    """Fewer than two dimensions make one row, which is then the same for any row's number."""
    if tensor is None:
        return 0, 0, 0, 0, 4, 4
    size = tensor.element_size()
    rows, columns = (1, 1, *tensor.shape)[-2:]
    row_step, column_step = (0, 0, *tensor.stride())[-2:]
    column_step = column_step if columns > 1 else 1
    assert tensor.ndim <= 2 and (size == 4 or suits(tensor)) and (1 in (row_step, column_step) or not tensor.numel())
    return tensor.data_ptr(), rows, columns, row_step * size, column_step * size, size


@cache
def _compiled(kernel: Callable[..., None]) -> Any:
    compiled = c_kernel(kernel)
    function = compiled.ctypes
    function.code = compiled  # which must outlive the pointer to it
    return function


@cache
def _openmp() -> Any:
    """The call that a C compiler makes of `#pragma omp parallel`, in the library that torch has loaded."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
