"""An encoder's arithmetic for a CPU, which numba compiles at its first use and keeps on disk.

`vectors` gives kernels the core's vector instructions, and `launching` runs them on tensors. The other modules hold
the kernels, each beside the function that autograd calls. tests/core/test_cpu_kernels.py says the same in plain torch.
"""
