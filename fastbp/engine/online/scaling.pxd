# Standardising by the mean and spread of the samples seen so far.
#
# Samples are gathered, and then taken in together: a root and a division for every sample would
# cost a third of a small network's time.

from fastbp.engine.maths.algebra cimport clear
from fastbp.engine.maths.simd cimport (
    REAL_MAX, absolute, lane_of, lanes_of, less, mask, maximum, minimum, mul_add, real, splat,
    square_root, vec, where, with_sign_of,
)

cdef enum:
    ROWS = 8
    GATHERED = 16  # samples

cdef struct Scaling:
    # Rows that follow each other in memory, with an entry for each quantity.
    Py_ssize_t vecs
    vec* centre
    vec* spread
    vec* gain  # 1 / spread, or 0 for a quantity that has never varied
    vec* reach  # the largest deviation so far, and at least five spreads
    vec* count  # the weight of the past, in samples
    vec* sums  # of the gathered deviations
    vec* squares
    real* gathered  # how many, in the first entry


cdef inline Scaling scaling_at(vec* rows, Py_ssize_t vecs) noexcept nogil:
    return Scaling(vecs, rows, rows + vecs, rows + 2 * vecs, rows + 3 * vecs, rows + 4 * vecs,
                   rows + 5 * vecs, rows + 6 * vecs, <real*>(rows + 7 * vecs))


cdef inline void forget(Scaling* scaling) noexcept nogil:
    clear(scaling.centre, ROWS * scaling.vecs)


cdef inline vec standardised(const Scaling* scaling, Py_ssize_t v, vec value) noexcept nogil:
    return (value - scaling.centre[v]) * scaling.gain[v]


cdef inline vec _admit(Scaling* scaling, Py_ssize_t v, vec deviation, mask extreme) noexcept nogil:
    """A new extreme counts as at most twice the last, and halves the weight of the past.

    So one outlier does little, and a louder signal is soon followed. A bound in spreads would
    instead shrink the spread of a rare but real event to nothing.
    """
    cdef vec reach = scaling.reach[v], count = scaling.count[v]
    cdef mask varied = less(splat(0), reach)
    cdef vec size = minimum(absolute(deviation), where(varied, reach + reach, splat(REAL_MAX)))
    scaling.reach[v] = where(extreme & less(splat(0), count), size, reach)
    scaling.count[v] = where(extreme & varied, splat(0.5) * count, count)
    return with_sign_of(deviation, size)


cdef inline void _take_in(Scaling* scaling, bint centred) noexcept nogil:
    cdef vec gathered = splat(scaling.gathered[0]), count, share, shift, variance, spread
    cdef Py_ssize_t v
    for v in range(scaling.vecs):
        count, spread = scaling.count[v], scaling.spread[v]
        share = splat(1) / (count + gathered)
        shift = scaling.sums[v] * share if centred else splat(0)
        variance = count * share * spread * spread + (scaling.squares[v] * share - shift * shift)
        scaling.centre[v] = scaling.centre[v] + shift
        scaling.spread[v] = spread = square_root(maximum(variance, splat(0)))
        scaling.gain[v] = where(less(splat(0), spread), splat(1) / spread, splat(0))
        scaling.reach[v] = maximum(scaling.reach[v], splat(5) * spread)
        # Counting a sample as a quarter weighs the n-th by n³, so that a bad start fades.
        scaling.count[v] = mul_add(where(less(count, splat(GATHERED)), splat(1), splat(0.25)),
                                   gathered, count)
        scaling.sums[v] = scaling.squares[v] = splat(0)
    scaling.gathered[0] = 0


cdef inline void track(Scaling* scaling, const vec* values, bint centred,
                       bint urgent) noexcept nogil:
    cdef Py_ssize_t v
    cdef vec deviation
    cdef mask extreme
    urgent = urgent or lane_of(scaling.count[0], 0) < <real>GATHERED
    for v in range(scaling.vecs):
        deviation = values[v] - scaling.centre[v]
        extreme = less(scaling.reach[v], absolute(deviation))
        if lanes_of(extreme):
            deviation, urgent = _admit(scaling, v, deviation, extreme), True
        scaling.sums[v] = scaling.sums[v] + deviation
        scaling.squares[v] = mul_add(deviation, deviation, scaling.squares[v])
    scaling.gathered[0] += 1
    if urgent or scaling.gathered[0] >= <real>GATHERED:
        _take_in(scaling, centred)
