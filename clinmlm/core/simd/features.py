"""What this machine's CPU can do. NUMBA_CPU_FEATURES makes it seem another CPU."""

from functools import cache


def has_feature(name: str) -> bool:
    """By LLVM's name for it."""
    return f"+{name}" in features()


def has_bf16() -> bool:
    """Whether it multiplies pairs of bf16 values in one instruction."""
    return has_feature("avx512bf16")


def has_vnni() -> bool:
    """Whether it multiplies bytes in one instruction."""
    return has_feature("avx512vnni" if has_feature("avx512f") else "avxvnni")


@cache
def features() -> list[str]:
    """Those that numba compiles for."""
    from numba.core import codegen, config  # numba takes a while to import

    return (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
