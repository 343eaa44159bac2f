# NBP's step and its levels, for one learner in each lane.

from fastbp.engine.maths.simd cimport (
    REAL_MAX, at_most, equal, less, mask, minimum, real, splat, vec, where,
)

cdef struct Guards:
    vec samples, input_level, gradient_level, error_level, target_level, quiet_run

include "nbp_step.pxi"
