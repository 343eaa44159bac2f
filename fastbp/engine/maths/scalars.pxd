# The names of simd.pxd for single numbers, so that one text can serve a stream and the lanes.

from fastbp.engine.maths.simd cimport real

ctypedef real vec
ctypedef bint mask


cdef inline vec splat(real x) noexcept nogil:
    return x


cdef inline mask less(vec a, vec b) noexcept nogil:
    return a < b


cdef inline mask at_most(vec a, vec b) noexcept nogil:
    return a <= b


cdef inline mask equal(vec a, vec b) noexcept nogil:
    return a == b


cdef inline vec where(mask chosen, vec yes, vec no) noexcept nogil:
    return yes if chosen else no


cdef inline vec minimum(vec a, vec b) noexcept nogil:
    return a if a < b else b
