# The covariance P of a Kalman filter's weights.
#
# It lies in strips one line wide, each running over all the rows. A measurement's change to it is
# made on the way to the next product, so that a sample takes one pass. If it is too large for the
# first cache, each strip is kept only from the diagonal down, and serves as its mirror image too.

from libc.math cimport sqrt
from libc.string cimport memset

from fastbp.engine.maths.algebra cimport clear, fold
from fastbp.engine.maths.simd cimport (
    LINE_REALS, LINE_VECS, apart, flattened, mul_add, mul_sub, real, round_up, splat, vec,
)
from fastbp.engine.online.lines cimport inner, vecs_for

cdef enum:
    LARGEST_WHOLE = 64

cdef struct Covariance:
    # P = growth · (strips − root rootᵀ)
    Py_ssize_t size
    real* strips
    real* root
    real* growth

cdef struct Sweep:
    Py_ssize_t size
    vec* strips
    vec* mirror
    const real* root
    const real* h
    vec growth
    bint grows

cdef struct Strip:
    vec* rows
    vec across[LINE_VECS]  # its own columns of the root
    vec own_h[LINE_VECS]
    vec sums[2][LINE_VECS]  # of the even rows, and of the odd ones


cdef inline Py_ssize_t covariance_reals(Py_ssize_t size) noexcept nogil:
    return (size + 1) * round_up(size, LINE_REALS)


cdef inline real* entry(const Covariance* P, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return P.strips + (column // LINE_REALS * P.size + row) * LINE_REALS + column % LINE_REALS


cdef inline real variance(const Covariance* P, Py_ssize_t i) noexcept nogil:
    return P.growth[0] * (entry(P, i, i)[0] - P.root[i] * P.root[i])


cdef inline void add_variance(const Covariance* P, Py_ssize_t i, real amount) noexcept nogil:
    entry(P, i, i)[0] += amount / P.growth[0]


cdef inline void add_doubt(const Covariance* P, real distance, const real* along) noexcept nogil:
    """P ← P + vvᵀ, where v is `distance` times `along`."""
    cdef Py_ssize_t i, j
    for j in range(P.size):
        for i in range(P.size):
            entry(P, i, j)[0] += (distance * along[i]) * (distance * along[j]) / P.growth[0]


cdef inline void clear_covariance(const Covariance* P) noexcept nogil:
    memset(P.strips, 0, P.size * vecs_for(P.size) * sizeof(vec))
    memset(P.root, 0, vecs_for(P.size) * sizeof(vec))
    P.growth[0] = 1


cdef inline void _add_row(Sweep sweep, Strip* strips, Py_ssize_t count, Py_ssize_t mirrored,
                          Py_ssize_t i, int parity) noexcept nogil:
    """Row i of `count` strips, of which the first `mirrored` are below the diagonal there."""
    cdef Py_ssize_t s, k, at
    cdef vec value, down = splat(sweep.root[i]), h = splat(sweep.h[i])
    cdef vec mirror
    for k in range(LINE_VECS):
        at = i * LINE_VECS + k
        mirror = sweep.mirror[at] if mirrored else splat(0)
        for s in range(count):
            value = mul_sub(down, strips[s].across[k], strips[s].rows[at])
            strips[s].rows[at] = value = value * sweep.growth if sweep.grows else value
            strips[s].sums[parity][k] = mul_add(h, value, strips[s].sums[parity][k])
            if s < mirrored:
                mirror = mul_add(strips[s].own_h[k], value, mirror)
        if mirrored:
            sweep.mirror[at] = mirror


cdef inline void _add_rows(Sweep sweep, Strip* strips, Py_ssize_t count, Py_ssize_t mirrored,
                           Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, end - 1, 2):
        _add_row(sweep, strips, count, mirrored, i, 0)
        _add_row(sweep, strips, count, mirrored, i + 1, 1)
    if (end - first) & 1:
        _add_row(sweep, strips, count, mirrored, end - 1, 0)


cdef inline void _sweep_strips(Sweep sweep, Py_ssize_t line, Py_ssize_t count, bint halved,
                               vec* product) noexcept nogil:
    """One strip or two, from this one on. Two share the loads of each row's factors."""
    cdef Strip strips[2]
    cdef Py_ssize_t s, k, at, n = sweep.size
    cdef Py_ssize_t first = line * LINE_REALS if halved else 0
    for s in range(count):
        at = (line + s) * LINE_VECS
        strips[s].rows = sweep.strips + at * n
        for k in range(LINE_VECS):
            strips[s].across[k] = (<const vec*>sweep.root)[at + k]
            strips[s].own_h[k] = (<const vec*>sweep.h)[at + k]
            strips[s].sums[0][k] = strips[s].sums[1][k] = splat(0)
    if not halved:
        _add_rows(sweep, strips, count, 0, 0, n)
    elif count == 1:
        _add_rows(sweep, strips, 1, 0, first, min(first + LINE_REALS, n))
        _add_rows(sweep, strips, 1, 1, min(first + LINE_REALS, n), n)
    else:
        first += LINE_REALS
        _add_rows(sweep, strips, 1, 0, first - LINE_REALS, first)
        _add_rows(sweep, strips, 2, 1, first, min(first + LINE_REALS, n))
        _add_rows(sweep, strips, 2, 2, min(first + LINE_REALS, n), n)
    for s in range(count):
        for k in range(LINE_VECS):
            product[(line + s) * LINE_VECS + k] = strips[s].sums[0][k] + strips[s].sums[1][k]


cdef inline void _sweep(const Covariance* P, const real* h, vec* product, bint grows,
                        bint halved) noexcept nogil:
    cdef Py_ssize_t line = 0, i, n = P.size, lines = vecs_for(n) // LINE_VECS
    cdef vec* strips = <vec*>P.strips
    # The mirror image's partial sums, for all rows but the first line's, lie above the diagonal.
    cdef vec* mirror = strips + ((lines - 1) * n - LINE_REALS) * LINE_VECS
    cdef Sweep sweep = Sweep(n, strips, mirror, P.root, h, splat(P.growth[0]), grows)
    if halved:
        clear(mirror + LINE_REALS * LINE_VECS, (n - LINE_REALS) * LINE_VECS)
    while LINE_VECS <= 2 and line + 2 <= lines:  # or else the registers are too few
        _sweep_strips(sweep, line, 2, halved, product)
        line += 2
    while line < lines:
        _sweep_strips(sweep, line, 1, halved, product)
        line += 1
    for i in range(LINE_REALS, n if halved else 0):
        (<real*>product)[i] += fold(mirror + i * LINE_VECS, LINE_VECS)


cdef inline flattened _sweep_by_kind(const Covariance* P, const vec* h,
                                     vec* product) noexcept nogil:
    if P.size > LARGEST_WHOLE and P.growth[0] == 1:
        _sweep(P, <const real*>h, product, False, True)
    elif P.size > LARGEST_WHOLE:
        _sweep(P, <const real*>h, product, True, True)
    elif P.growth[0] == 1:
        _sweep(P, <const real*>h, product, False, False)
    else:
        _sweep(P, <const real*>h, product, True, False)


cdef inline apart multiply_by(const Covariance* P, const vec* h, vec* product,
                              real* doubt) noexcept nogil:
    """Write Ph and hᵀPh. `measure` must follow."""
    _sweep_by_kind(P, h, product)
    P.growth[0] = 1
    doubt[0] = inner(h, 1, product, vecs_for(P.size))


cdef inline void measure(const Covariance* P, const vec* product, real spread) noexcept nogil:
    """P ← P − Ph (Ph)ᵀ / spread"""
    cdef vec factor = splat(<real>(1 / sqrt(spread)))
    cdef Py_ssize_t v
    for v in range(vecs_for(P.size)):
        (<vec*>P.root)[v] = factor * product[v]
