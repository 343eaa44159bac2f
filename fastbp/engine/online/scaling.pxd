# Standardising by the mean and spread of the samples seen so far.

from fastbp.engine.simd cimport (
    REAL_MAX, absolute, less, mask, maximum, minimum, mul_add, splat, square_root, vec, where,
    with_sign_of,
)

cdef struct Scaling:
    Py_ssize_t vecs
    vec* centre
    vec* spread
    vec* reach  # the largest deviation so far
    vec* count


cdef inline vec standardised(const Scaling* scaling, Py_ssize_t v, vec value) noexcept nogil:
    """A quantity that has never varied counts as zero."""
    cdef vec spread = scaling.spread[v]
    return where(less(splat(0), spread), (value - scaling.centre[v]) / spread, splat(0))


cdef inline vec credible(const Scaling* scaling, Py_ssize_t v, vec deviation) noexcept nogil:
    """At most twice the largest so far. A bound in spreads would starve a rare but real event."""
    cdef vec reach = scaling.reach[v]
    cdef vec bound = where(less(splat(0), reach), reach + reach, splat(REAL_MAX))
    return with_sign_of(deviation, minimum(absolute(deviation), bound))


cdef inline void track(Scaling* scaling, Py_ssize_t v, vec value, bint centred) noexcept nogil:
    cdef vec spread = scaling.spread[v], reach = scaling.reach[v], count = scaling.count[v]
    cdef vec deviation = credible(scaling, v, value - scaling.centre[v])
    cdef vec size = absolute(deviation), variance = spread * spread, rate, shift
    # A new extreme halves the weight of the past, so that a louder signal is soon followed.
    cdef mask extreme = less(splat(0), reach) & less(maximum(reach, splat(5) * spread), size)
    scaling.reach[v] = where(less(splat(0), count), maximum(reach, size), splat(0))
    count = where(extreme, splat(0.5) * count, count)
    # A sample counts as a quarter, which weighs the n-th by n³, so that a bad start fades.
    count = count + where(less(count, splat(16)), splat(1), splat(0.25))
    rate = splat(1) / count
    shift = rate * deviation if centred else splat(0)
    variance = mul_add(rate, mul_add(deviation, deviation - shift, -variance), variance)
    scaling.count[v] = count
    scaling.centre[v] = scaling.centre[v] + shift
    scaling.spread[v] = square_root(variance)


cdef inline void forget(Scaling* scaling) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(scaling.vecs):
        scaling.centre[v] = scaling.spread[v] = scaling.reach[v] = scaling.count[v] = splat(0)
