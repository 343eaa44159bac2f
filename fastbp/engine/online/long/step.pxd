# The Kalman step for each frequency and partition of a long filter (Enzner and Vary, 2006). With
# X a partition's inputs, E the block's errors and ψ their smoothed power,
#
#     g = P / (Σ P|X|² + ψ)        ΔW = g X* E        P ← (1 − q)(1 − 0.3 g|X|²) P + q |W|²
#
# and ΔW is cut back to the partition's taps. Someone talking raises ψ, which holds the weights.
# So does a new room, and a shadow filter that takes NBP's step tells the two apart.

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastbp.engine.maths.fourier cimport (
    BLOCK, BLOCK_VECS, Complex, Spectrum, against, bin_of, plus_product, set_bin, squared,
    transform, transform_back,
)
from fastbp.engine.maths.simd cimport (
    REAL_MAX, REAL_TINY, less, maximum, mul_add, real, splat, vec, where,
)
from fastbp.engine.online.lines cimport inner, power_of, total_of, within
from fastbp.engine.online.long.state cimport (
    DRIFT, MAIN, SHADOW, Filter, Levels, Partition, line_of, partition, rounding_power, taps_of,
    weights_of,
)

cdef struct Sums:
    # Over the partitions, for each bin.
    Spectrum shadow, drift  # what each would have added to the outputs
    vec doubt[BLOCK_VECS]  # Σ P|X|²
    vec power[BLOCK_VECS]  # Σ |X|²
    real rounding  # the part of that which may be rounding error


cdef inline vec _reciprocal(vec value) noexcept nogil:
    return where(less(splat(REAL_TINY), value), splat(1) / value, splat(0))


cdef inline Complex _scaled(Complex a, vec factor) noexcept nogil:
    return Complex(a.re * factor, a.im * factor)


cdef inline Complex _minus(Complex a, Complex b) noexcept nogil:
    return Complex(a.re - b.re, a.im - b.im)


cdef inline Complex _lead(const Partition* part, Py_ssize_t v) noexcept nogil:
    return _minus(bin_of(&part.filters[<int>SHADOW], v), bin_of(&part.filters[<int>MAIN], v))


cdef inline void transform_weights(const Filter* fir, Py_ssize_t j, Spectrum* to) noexcept nogil:
    cdef real taps[BLOCK]
    memset(taps, 0, sizeof(taps))
    memcpy(taps, weights_of(fir, j), taps_of(fir, j) * sizeof(real))
    transform(fir.roots, taps, NULL, to)


cdef inline void _add_up(const Filter* fir, Sums* sums) noexcept nogil:
    cdef const Partition* part
    cdef Py_ssize_t j, v
    cdef Complex x
    memset(sums, 0, sizeof(Sums))
    for j in range(fir.references):
        sums.rounding += <real>(2 * BLOCK) * fir.partitions * rounding_power(line_of(fir, j))
    for j in range(fir.references * fir.partitions):
        part = partition(fir, j)
        for v in range(BLOCK_VECS):
            x = bin_of(&part.inputs, v)
            set_bin(&sums.shadow, v, plus_product(bin_of(&sums.shadow, v), _lead(part, v), x))
            set_bin(&sums.drift, v, plus_product(bin_of(&sums.drift, v),
                                                 bin_of(&part.filters[<int>DRIFT], v), x))
            sums.doubt[v] = mul_add(part.variance[v], squared(x), sums.doubt[v])
            sums.power[v] = sums.power[v] + squared(x)


cdef inline real _errors_left(const Filter* fir, Spectrum* outputs) noexcept nogil:
    """Turn more outputs into the errors that they would leave, and return the power of those."""
    cdef vec left[BLOCK_VECS]
    cdef Py_ssize_t v
    transform_back(fir.roots, outputs, True, <real*>left)
    for v in range(BLOCK_VECS):
        left[v] = ((<vec*>fir.shared.errors)[v] - left[v]) * (<vec*>fir.shared.heard)[v]
    transform(fir.roots, NULL, <real*>left, outputs)
    return power_of(left, BLOCK_VECS)


cdef inline void _adapt_wander(Levels* levels, const Spectrum* errors, const Spectrum* left,
                               const vec* trust) noexcept nogil:
    """Raise q while the weights' last moves, made once more, would have lessened the errors."""
    cdef vec terms[3][BLOCK_VECS]
    cdef Complex error, foreseen
    cdef Py_ssize_t v
    for v in range(BLOCK_VECS):
        error = bin_of(errors, v)
        foreseen = _minus(error, bin_of(left, v))
        terms[0][v] = against(error, foreseen).re
        terms[1][v], terms[2][v] = squared(error), squared(foreseen)
    cdef real scale = <real>sqrt(inner(terms[1], 1, trust, BLOCK_VECS)
                                 * inner(terms[2], 1, trust, BLOCK_VECS))
    if scale > 0:
        levels.wander *= 1 + <real>0.5 * inner(terms[0], 1, trust, BLOCK_VECS) / scale
    levels.wander = within(levels.wander, 1e-7, 1e-3)


cdef inline void _move_main(const Filter* fir, Py_ssize_t j, const Spectrum* errors,
                            const vec* trust) noexcept nogil:
    cdef Partition* part = partition(fir, j)
    cdef Spectrum* drift = &part.filters[<int>DRIFT]
    cdef real* weights = weights_of(fir, j)
    cdef real change[BLOCK]
    cdef Spectrum moved
    cdef Complex step
    cdef Py_ssize_t v, i
    cdef vec variance, wander = splat(fir.levels.wander)
    for v in range(BLOCK_VECS):
        set_bin(&moved, v, against(_scaled(bin_of(errors, v), trust[v]),
                                   _scaled(bin_of(&part.inputs, v), part.variance[v])))
    transform_back(fir.roots, &moved, False, change)
    for i in range(taps_of(fir, j)):
        weights[i] += change[i]
    transform_weights(fir, j, &moved)
    # Some of the wander is spread evenly, for the bins in which the weights are now near zero.
    cdef vec mean = splat(<real>0.3 / <real>BLOCK * power_of(<vec*>&moved, 2 * BLOCK_VECS))
    for v in range(BLOCK_VECS):
        step = _minus(bin_of(&moved, v), bin_of(&part.filters[<int>MAIN], v))
        set_bin(drift, v, Complex(mul_add(splat(0.9), drift.re[v], step.re),
                                  mul_add(splat(0.9), drift.im[v], step.im)))
        set_bin(&part.filters[<int>MAIN], v, bin_of(&moved, v))
        variance = part.variance[v]
        variance = variance * (splat(1) - splat(0.3) * variance * squared(bin_of(&part.inputs, v))
                               * trust[v])
        part.variance[v] = mul_add(
            wander, mul_add(splat(0.7), squared(bin_of(&moved, v)), mean) - variance, variance)


cdef inline void _move_shadow(Partition* part, const Spectrum* pull) noexcept nogil:
    cdef Spectrum* shadow = &part.filters[<int>SHADOW]
    cdef Complex x
    cdef Py_ssize_t v
    for v in range(BLOCK_VECS):
        x = Complex(part.inputs.re[v], -part.inputs.im[v])
        set_bin(shadow, v, plus_product(bin_of(shadow, v), bin_of(pull, v), x))


cdef inline void _cut_shadow(const Filter* fir, Py_ssize_t j, real* taps) noexcept nogil:
    """Back to the partition's taps, which are written too."""
    cdef Spectrum* shadow = &partition(fir, j).filters[<int>SHADOW]
    transform_back(fir.roots, shadow, False, taps)
    memset(taps + taps_of(fir, j), 0, (BLOCK - taps_of(fir, j)) * sizeof(real))
    transform(fir.roots, taps, NULL, shadow)


cdef inline void _take_shadow(const Filter* fir, Py_ssize_t j) noexcept nogil:
    cdef Partition* part = partition(fir, j)
    cdef real taps[BLOCK]
    cdef Py_ssize_t v
    _cut_shadow(fir, j, taps)
    for v in range(BLOCK_VECS):
        part.variance[v] = maximum(part.variance[v], splat(4) * squared(_lead(part, v)))
    memcpy(weights_of(fir, j), taps, taps_of(fir, j) * sizeof(real))
    part.filters[<int>MAIN] = part.filters[<int>SHADOW]


cdef inline void _judge_shadow(const Filter* fir) noexcept nogil:
    cdef Levels* levels = fir.levels
    cdef Py_ssize_t j
    if 2 * levels.shadow_level < levels.error_level:
        levels.error_level = levels.shadow_level
        for j in range(fir.references * fir.partitions):
            _take_shadow(fir, j)
    elif levels.shadow_level > 4 * levels.error_level:
        levels.shadow_level = levels.error_level
        for j in range(fir.references * fir.partitions):
            partition(fir, j).filters[<int>SHADOW] = partition(fir, j).filters[<int>MAIN]


cdef inline void learn_block(const Filter* fir) noexcept nogil:
    cdef Levels* levels = fir.levels
    cdef vec* noise = fir.shared.noise
    cdef vec trust[BLOCK_VECS]
    cdef Spectrum errors
    cdef Sums sums
    cdef real taps[BLOCK]
    cdef Py_ssize_t j, v
    _add_up(fir, &sums)
    levels.error_level = (<real>0.9 * levels.error_level
                          + power_of(<vec*>fir.shared.errors, BLOCK_VECS))
    levels.shadow_level = <real>0.9 * levels.shadow_level + _errors_left(fir, &sums.shadow)
    _errors_left(fir, &sums.drift)
    transform(fir.roots, NULL, fir.shared.errors, &errors)
    cdef vec floor = splat(<real>0.01 * total_of(sums.power, BLOCK_VECS) / <real>BLOCK)
    if total_of(sums.power, BLOCK_VECS) <= <real>BLOCK * sums.rounding:  # the shadow then holds
        floor = splat(REAL_MAX)
    for v in range(BLOCK_VECS):
        noise[v] = mul_add(splat(0.2), squared(bin_of(&errors, v)) - noise[v], noise[v])
        trust[v] = _reciprocal(noise[v] + sums.doubt[v])
        set_bin(&sums.shadow, v, _scaled(bin_of(&sums.shadow, v),
                                         splat(0.7) * _reciprocal(sums.power[v] + floor)))
    _adapt_wander(levels, &errors, &sums.drift, trust)
    for j in range(fir.references * fir.partitions):
        _move_main(fir, j, &errors, trust)
        _move_shadow(partition(fir, j), &sums.shadow)
        if j % 4 == levels.turn:  # for a shadow, every fourth block is often enough
            _cut_shadow(fir, j, taps)
    levels.turn = levels.turn + 1 if levels.turn < 3 else 0
    _judge_shadow(fir)
