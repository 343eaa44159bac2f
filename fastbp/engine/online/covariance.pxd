# The covariance P of a Kalman filter's weights.
#
# It lies in strips one line wide, each running over all the rows. A measurement's change to it is
# made on the way to the next product, so that a sample takes one pass.

from libc.math cimport sqrt
from libc.string cimport memset

from fastbp.engine.maths.simd cimport (
    LINE_REALS, LINE_VECS, apart, mul_add, mul_sub, real, round_up, splat, vec,
)
from fastbp.engine.online.lines cimport inner, vecs_for

cdef struct Covariance:
    # P = growth · (strips − root rootᵀ)
    Py_ssize_t size
    real* strips
    real* root
    real* growth


cdef inline Py_ssize_t covariance_reals(Py_ssize_t size) noexcept nogil:
    return (size + 1) * round_up(size, LINE_REALS)


cdef inline real* entry(const Covariance* P, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return P.strips + (column // LINE_REALS * P.size + row) * LINE_REALS + column % LINE_REALS


cdef inline real variance(const Covariance* P, Py_ssize_t i) noexcept nogil:
    return P.growth[0] * (entry(P, i, i)[0] - P.root[i] * P.root[i])


cdef inline void add_variance(const Covariance* P, Py_ssize_t i, real amount) noexcept nogil:
    entry(P, i, i)[0] += amount / P.growth[0]


cdef inline void clear_covariance(const Covariance* P) noexcept nogil:
    memset(P.strips, 0, P.size * vecs_for(P.size) * sizeof(vec))
    memset(P.root, 0, vecs_for(P.size) * sizeof(vec))
    P.growth[0] = 1


cdef inline void _add_row(vec* row, const vec* across, real down, real h, vec growth, bint grows,
                          vec* sums) noexcept nogil:
    cdef Py_ssize_t k
    cdef vec value
    for k in range(LINE_VECS):
        value = mul_sub(splat(down), across[k], row[k])
        row[k] = value = value * growth if grows else value
        sums[k] = mul_add(splat(h), value, sums[k])


cdef inline void _sweep(const Covariance* P, const real* h, vec* product,
                        bint grows) noexcept nogil:
    cdef vec across[LINE_VECS]
    cdef vec even[LINE_VECS]
    cdef vec odd[LINE_VECS]
    cdef vec growth = splat(P.growth[0])
    cdef vec* rows = <vec*>P.strips
    cdef const real* root = P.root
    cdef Py_ssize_t strip, i, k, n = P.size
    for strip in range(vecs_for(n) // LINE_VECS):
        for k in range(LINE_VECS):
            across[k] = (<const vec*>root)[strip * LINE_VECS + k]
            even[k] = odd[k] = splat(0)
        for i in range(0, n - 1, 2):
            _add_row(rows + i * LINE_VECS, across, root[i], h[i], growth, grows, even)
            _add_row(rows + (i + 1) * LINE_VECS, across, root[i + 1], h[i + 1], growth, grows, odd)
        if n & 1:
            _add_row(rows + (n - 1) * LINE_VECS, across, root[n - 1], h[n - 1], growth, grows, even)
        for k in range(LINE_VECS):
            product[strip * LINE_VECS + k] = even[k] + odd[k]
        rows += n * LINE_VECS


cdef inline apart multiply_by(const Covariance* P, const vec* h, vec* product,
                              real* doubt) noexcept nogil:
    """Write Ph and hᵀPh. `measure` must follow."""
    if P.growth[0] == 1:
        _sweep(P, <const real*>h, product, False)
    else:
        _sweep(P, <const real*>h, product, True)
    P.growth[0] = 1
    doubt[0] = inner(h, 1, product, vecs_for(P.size))


cdef inline void measure(const Covariance* P, const vec* product, real spread) noexcept nogil:
    """P ← P − Ph (Ph)ᵀ / spread"""
    cdef vec factor = splat(<real>(1 / sqrt(spread)))
    cdef Py_ssize_t v
    for v in range(vecs_for(P.size)):
        (<vec*>P.root)[v] = factor * product[v]
