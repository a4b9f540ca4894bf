"""A CPU's vector instructions (SIMD) for numba. The kernels that train and those that predict are written with them.

Left to vectorize plain loops, the compiler cannot use bf16 or int8 products, and does the end of each short row one by
one. So these modules write the code of LLVM, numba's compiler, by hand. None of them imports torch.

A *vector* is several fp32 values that one instruction works on, and a *lane* is the place of one of them. A *word* is
32 bits: one fp32 value, two of bf16, or four bytes. A *tile* is a small part of a matrix product, whose sums all fit
in the core's registers.

`features` says what this CPU can do. `vectors` has the type and its arithmetic, and `functions` has exp and GELU.
`matrices` reads and writes rows of any width, and `arrays` padded rows, which is faster. `tiles` multiplies either.
"""
