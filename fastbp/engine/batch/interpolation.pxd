# Where to try next after a step that went too far.

from fastbp.engine.maths.simd cimport maximum, minimum, splat, vec


cdef inline vec backtrack(vec promised_drop, vec rise) noexcept nogil:
    """The share of the step at the bottom of the fitted parabola, within [0.1, 0.5]; 0.1 for NaN.

    `promised_drop` is what the slope at its start promised, and `rise` is what the error did.
    """
    cdef vec share = splat(0.5) * promised_drop / (rise + promised_drop)
    return minimum(maximum(share, splat(0.1)), splat(0.5))
