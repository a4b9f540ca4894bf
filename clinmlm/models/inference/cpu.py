"""What this machine's CPU can do, and its threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from clinmlm.core.processes import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


def has_feature(name: str) -> bool:
    """By LLVM's name for it, as numba compiles."""
    return f"+{name}" in features()


def has_vnni() -> bool:
    """Whether it multiplies bytes in one instruction."""
    return has_feature("avx512vnni" if has_feature("avx512f") else "avxvnni")


@cache
def features() -> list[str]:
    from numba.core import codegen, config

    return (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")


def usable_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return (int(asked) if asked.isdecimal() else 0) or usable_cores()


def in_threads(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Threads share out whole items, never one sum, so the results do not depend on how many there are."""
    if min(threads, len(items)) <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
