# Arithmetic on one sample. Vectors are padded with zeros to whole 64-byte lines, and a sum runs
# over two lines of partial sums, so no vector width changes its order.

from fastbp.engine.maths.algebra cimport CHAINS, fold
from fastbp.engine.maths.simd cimport (
    LANES, LINE_REALS, LINE_VECS, is_finite, lanes_of, load_part, mask, mul_add, no_lanes, real,
    round_up, splat, vec,
)


cdef inline Py_ssize_t vecs_for(Py_ssize_t count) noexcept nogil:
    return round_up(count, LINE_REALS) // LANES


cdef inline vec vector_at(const real* values, Py_ssize_t count, Py_ssize_t v) noexcept nogil:
    """Vector `v` of `count` values that have no padding."""
    cdef Py_ssize_t left = count - v * LANES
    if left >= LANES:
        return (<const vec*>values)[v]
    return load_part(values + v * LANES, <int>left) if left > 0 else splat(0)


cdef inline real inner(const vec* a, Py_ssize_t a_step, const vec* b,
                       Py_ssize_t vecs) noexcept nogil:
    cdef vec sums[CHAINS]
    cdef Py_ssize_t v = 0, k
    for k in range(CHAINS):
        sums[k] = splat(0)
    while v + CHAINS <= vecs:
        for k in range(CHAINS):
            sums[k] = mul_add(a[(v + k) * a_step], b[v + k], sums[k])
        v += CHAINS
    if v < vecs:
        for k in range(LINE_VECS):
            sums[k] = mul_add(a[(v + k) * a_step], b[v + k], sums[k])
    return fold(sums, CHAINS)


cdef inline real power_of(const vec* a, Py_ssize_t vecs) noexcept nogil:
    return inner(a, 1, a, vecs)


cdef inline real total_of(const vec* a, Py_ssize_t vecs) noexcept nogil:
    cdef vec one = splat(1)
    return inner(&one, 0, a, vecs)


cdef inline void add_scaled(real factor, const vec* along, Py_ssize_t vecs, vec* to) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(vecs):
        to[v] = mul_add(splat(factor), along[v], to[v])


cdef inline bint all_finite(const real* values, Py_ssize_t count) noexcept nogil:
    cdef mask bad = no_lanes()
    cdef Py_ssize_t v
    for v in range(vecs_for(count)):
        bad = bad | ~is_finite(vector_at(values, count, v))
    return not lanes_of(bad)


cdef inline real magnitude(real value) noexcept nogil:
    return max(value, -value)


cdef inline real within(real value, real low, real high) noexcept nogil:
    return min(max(value, low), high)
