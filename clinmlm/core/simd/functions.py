"""Powers of two and GELU, of each lane of a vector. What is not a number stays so."""

import math
from typing import Any

from clinmlm.core.kernels import inlined
from clinmlm.core.simd.vectors import as_exponents, larger, magnitude, smaller, where_less

LOG2_E = math.log2(math.e)  # exp(x) is exp2(x * LOG2_E)
_LEAST_EXPONENT = -80  # below it exp2 gives 0, since values near the least float slow some cores down
_ROUNDER = 1.5 * 2**23 + 127  # added to a float, it leaves the nearest integer in the lowest bits, as an exponent
_FAR = 8.0  # past this size, GELU is a straight line to within a float's precision


@inlined
def exp2(x: Any) -> Any:
    """For x up to 0, within 3e-7 of its value: a whole power of two, times Taylor's series for the rest."""
    shifted = x + _ROUNDER
    rest = x - (shifted - _ROUNDER)
    series = (((rest * 0.0001540353 + 0.0013333558) * rest + 0.0096181291) * rest + 0.0555041087) * rest + 0.2402265070
    return where_less(x, _LEAST_EXPONENT, 0, ((series * rest + 0.6931471806) * rest + 1) * as_exponents(shifted))


@inlined
def gelu(x: Any) -> Any:
    size = smaller(magnitude(x), _FAR)
    return larger(0, x) - size * _normal_tail(size)


@inlined
def gelu_slope(x: Any) -> Any:
    tail = _normal_tail(smaller(magnitude(x), _FAR))
    return where_less(x, 0, tail, 1 - tail) + x * (2 * math.pi) ** -0.5 * exp2(x * x * (-0.5 * LOG2_E))


@inlined
def _normal_tail(size: Any) -> Any:
    """The share of a standard normal that lies above `size`, by Abramowitz and Stegun's 7.1.28, to within 1e-6."""
    z = size * 0.5**0.5
    p = (((z * 0.0000430638 + 0.0002765672) * z + 0.0001520143) * z + 0.0092705272) * z + 0.0422820123
    p = (p * z + 0.0705230784) * z + 1
    p *= p
    p *= p
    p *= p
    return 0.5 / (p * p)
