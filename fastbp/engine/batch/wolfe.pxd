# A line search for the Wolfe conditions that takes one probe an epoch.

from fastbp.engine.batch.interpolation cimport backtrack
from fastbp.engine.maths.simd cimport at_most, less, mask, mul_add, mul_sub, splat, vec, where

cdef struct Line:
    vec error, descent  # at the start; descent is minus the slope
    vec low, low_error, low_descent  # the longest step known to be too short
    vec high, high_error  # the shortest known to be too long; zero until there is one
    vec probes


cdef inline void begin(Line* line, mask chosen, vec error, vec descent) noexcept nogil:
    line.error = where(chosen, error, line.error)
    line.descent = where(chosen, descent, line.descent)
    line.low = where(chosen, splat(0), line.low)
    line.low_error = where(chosen, error, line.low_error)
    line.low_descent = where(chosen, descent, line.low_descent)
    line.high = where(chosen, splat(0), line.high)
    line.probes = where(chosen, splat(0), line.probes)


cdef inline mask accepts(Line* line, vec step, vec error, vec descent) noexcept nogil:
    """Whether the step will do. If it will not, it narrows the bracket."""
    cdef mask fell = at_most(error, mul_sub(splat(1e-4) * step, line.descent, line.error))
    cdef mask too_short = fell & less(splat(0.9) * line.descent, descent)
    line.probes = line.probes + splat(1)
    line.low = where(too_short, step, line.low)
    line.low_error = where(too_short, error, line.low_error)
    line.low_descent = where(too_short, descent, line.low_descent)
    line.high = where(fell, line.high, step)
    line.high_error = where(fell, line.high_error, error)
    return fell & (~too_short | exhausted(line))


cdef inline mask exhausted(const Line* line) noexcept nogil:
    return at_most(splat(20), line.probes)


cdef inline vec next_step(const Line* line) noexcept nogil:
    cdef vec width = line.high - line.low
    cdef vec share = backtrack(line.low_descent * width, line.high_error - line.low_error)
    return where(less(splat(0), line.high), mul_add(share, width, line.low), splat(4) * line.low)
