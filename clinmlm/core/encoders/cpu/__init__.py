"""An encoder's arithmetic for a CPU, which numba compiles at its first use and keeps on disk.

`launching` runs a kernel on tensors. The other modules hold the kernels, written with `clinmlm.core.simd`, each beside
the function that autograd calls. tests/core/test_cpu_kernels.py says the same in plain torch.
"""
