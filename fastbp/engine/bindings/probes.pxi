# Bare access to the vector maths and the FMA units, for accuracy tests and for benchmarks.

from libc.string cimport memcpy

from fastbp.engine.maths.simd cimport (
    HAS_FMA, LANES, lane_of, mul_add, real, splat, vec, vec_exp, vec_log1p,
)
from fastbp.engine.network.activation cimport LINEAR, Activation, activate, activation_named

fused = bool(HAS_FMA)
lanes_per_vector = <int>LANES


def apply(str function, values, out, Py_ssize_t repeats=1):
    cdef const real* source
    cdef Py_ssize_t _, j, count = borrow(values, sizeof(real), False, <void**>&source)
    cdef void* to = address(out, count, sizeof(real), True)
    cdef Py_ssize_t vecs = (count + LANES - 1) // LANES
    cdef Arena arena = Arena()
    cdef vec* work = arena.vecs(vecs)
    cdef bint is_exp = function == "exp", is_log = function == "log1p"
    cdef Activation kind = LINEAR if is_exp or is_log else activation_named(function)
    memcpy(work, source, count * sizeof(real))
    with nogil:
        for _ in range(repeats):  # each repeat works on the results of the last
            activate(kind, work, work, vecs)
            for j in range(vecs if is_exp or is_log else 0):
                work[j] = vec_exp(work[j]) if is_exp else vec_log1p(work[j])
    memcpy(to, work, count * sizeof(real))


def spin_fma(Py_ssize_t count):
    cdef vec sums[12]
    cdef vec total = splat(0)
    cdef Py_ssize_t _, k
    for k in range(12):
        sums[k] = splat(k + count)
    with nogil:
        for _ in range(count):
            for k in range(12):
                sums[k] = mul_add(sums[k], splat(0.5), splat(1))
    for k in range(12):
        total = total + sums[k]
    return 24 * LANES * count if lane_of(total, 0) > 0 else 0
