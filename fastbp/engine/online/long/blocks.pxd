# What a long filter does between two blocks: it follows the offsets, moves its spectra along,
# learns, and prepares the next outputs.

from libc.string cimport memcpy, memset

from fastbp.engine.maths.fourier cimport (
    BLOCK, BLOCK_VECS, Spectrum, bin_of, plus_product, set_bin, squared, transform, transform_back,
)
from fastbp.engine.maths.simd cimport maximum, mul_sub, real, splat, vec
from fastbp.engine.online.lines cimport (
    add_scaled, all_finite, magnitude, power_of, total_of, vecs_for, vector_at, within,
)
from fastbp.engine.online.long.state cimport (
    MAIN, SHADOW, Filter, Levels, Line, Partition, line_of, partition, rounding_power, taps_of,
    weights_of,
)
from fastbp.engine.online.long.step cimport learn_block, transform_weights
from fastbp.engine.online.stream_step cimport is_moderate

cdef enum:
    LASTING = 64  # blocks, after which a reference's new level is taken for its offset


cdef inline real _sum_of_weights(const Filter* fir, Py_ssize_t j) noexcept nogil:
    cdef vec taps[BLOCK_VECS]
    cdef Py_ssize_t v
    for v in range(BLOCK_VECS):
        taps[v] = vector_at(weights_of(fir, j), taps_of(fir, j), v)
    return total_of(taps, BLOCK_VECS)


cdef inline real _gain(const Filter* fir, Py_ssize_t reference) noexcept nogil:
    """Of a constant input."""
    cdef Py_ssize_t k
    cdef real total = 0
    for k in range(fir.partitions):
        total += _sum_of_weights(fir, reference * fir.partitions + k)
    return total


cdef inline void begin(const Filter* fir) noexcept nogil:
    """From the weights as they are."""
    cdef Levels* levels = fir.levels
    cdef Partition* part
    cdef Py_ssize_t j
    for j in range(fir.references * fir.partitions):
        part = partition(fir, j)
        memset(part.filters, 0, sizeof(part.filters) + sizeof(part.variance))
        transform_weights(fir, j, &part.filters[<int>MAIN])
        part.filters[<int>SHADOW] = part.filters[<int>MAIN]
    for j in range(fir.references):
        line_of(fir, j).age = line_of(fir, j).inputs = line_of(fir, j).errors = 0
    memset(fir.shared.noise, 0, sizeof(fir.shared.noise))
    levels.muted = levels.error_level = levels.shadow_level = 0
    levels.on_trial = power_of(<vec*>fir.weights, vecs_for(fir.references * fir.taps)) == 0
    levels.trial_targets = levels.trial_errors = 0
    levels.begun, levels.wander, levels.offset_weight = 1, 1e-5, 0


cdef inline void _start_afresh(const Filter* fir) noexcept nogil:
    memset(fir.weights, 0, fir.references * fir.taps * sizeof(real))
    begin(fir)


cdef inline void _recentre(const Filter* fir, Py_ssize_t reference) noexcept nogil:
    """Take the line's mean off its spectra. The outputs stay as they were."""
    cdef Line* line = line_of(fir, reference)
    cdef Partition* parts = partition(fir, reference * fir.partitions)
    cdef real shifts[BLOCK]
    cdef Spectrum change
    cdef Py_ssize_t k
    for k in range(BLOCK):
        shifts[k] = line.mean - line.centre
    transform(fir.roots, shifts, shifts, &change)
    for k in range(fir.partitions):
        add_scaled(-1, <vec*>&change, 2 * BLOCK_VECS, <vec*>&parts[k].inputs)
    fir.levels.offset += (line.mean - line.centre) * _gain(fir, reference)
    line.centre = line.mean


cdef inline void _follow_mean(const Filter* fir, Py_ssize_t reference, real share) noexcept nogil:
    """By the offset's `share` of this block, so that the offset stays the output at the centre.

    Otherwise the weights must make up the difference, and on steps and ramps they cannot. The mean
    jumps only at the start and to a level that lasts. Learning then waits for the line to fill.
    """
    cdef Line* line = line_of(fir, reference)
    cdef vec* newest = <vec*>(line.samples + <Py_ssize_t>BLOCK)
    cdef vec deviations[BLOCK_VECS]
    cdef Py_ssize_t v
    for v in range(BLOCK_VECS):
        deviations[v] = newest[v] - splat(line.mean)
    cdef real shift = total_of(deviations, BLOCK_VECS) / <real>BLOCK
    cdef real power = power_of(deviations, BLOCK_VECS) / <real>BLOCK
    cdef real believed = min(power, 10 * line.level)
    cdef bint is_off = shift * shift > <real>0.8 * power
    cdef bint lasts = line.blocks_off >= LASTING and shift * shift > 3 * line.level
    line.blocks_off = line.blocks_off + 1 if is_off else 0
    if is_off and (line.blocks == 0 or lasts):
        line.mean += shift
        line.blocks = 1
        line.level = line.blocks_off = 0
        fir.levels.waiting = fir.partitions
    elif is_off:
        line.mean += share * shift
    elif power > 0:
        line.blocks = within(line.blocks + 1, 2, 256)
        line.level += (believed - line.level) / min(line.blocks, <real>64) if line.level else power
        line.mean += shift * (believed / power) / line.blocks
    shift = line.mean - line.centre
    if shift * shift > <real>0.25 * line.level or (line.centre != 0 and line.blocks < 256):
        _recentre(fir, reference)


cdef inline void _move_along(const Filter* fir, Py_ssize_t reference) noexcept nogil:
    cdef Line* line = line_of(fir, reference)
    cdef Partition* parts = partition(fir, reference * fir.partitions)
    cdef vec centred[2 * BLOCK_VECS]
    cdef Py_ssize_t k, v
    for k in range(fir.partitions - 1, 0, -1):
        parts[k].inputs = parts[k - 1].inputs
    for v in range(2 * BLOCK_VECS):
        centred[v] = (<vec*>line.samples)[v] - splat(line.centre)
    transform(fir.roots, <real*>centred, <real*>centred + <Py_ssize_t>BLOCK, &parts.inputs)
    memcpy(line.samples, line.samples + <Py_ssize_t>BLOCK, BLOCK * sizeof(real))


cdef inline real _offset_share(const Filter* fir, real heard) noexcept nogil:
    """This block's share in the errors' mean over some 1,000, of which quiet ones count for more.

    An offset that adapted as fast as the weights would take a slow wanted signal with it. So it
    starts afresh only after 16 blocks whose errors are nearly constant, and of one sign.
    """
    cdef Levels* levels = fir.levels
    cdef vec* errors = <vec*>fir.shared.errors
    cdef real power = power_of(errors, BLOCK_VECS), mean = total_of(errors, BLOCK_VECS) / heard
    cdef real lean = (mean > 0) - (mean < 0) if mean * mean * heard > <real>0.9 * power else 0
    levels.leaning = levels.leaning + lean if levels.leaning * lean > 0 else lean
    if magnitude(levels.leaning) >= 16:
        levels.leaning = levels.offset_weight = 0
    if levels.waiting > 0:
        levels.offset_weight = 0
    cdef real level = <real>0.9 * levels.error_level + power
    cdef real share = 1 / (1 + min(levels.offset_weight * level, <real>1000))
    levels.offset_weight = 1 / (share * level) if levels.error_level > 0 else 0
    if not is_moderate(levels.offset_weight):
        levels.offset_weight = 0
    return share


cdef inline void _follow_offset(const Filter* fir, real heard, real share) noexcept nogil:
    cdef vec* errors = <vec*>fir.shared.errors
    cdef real change = share * (total_of(errors, BLOCK_VECS) / heard)
    cdef Py_ssize_t v
    if share == 1:  # an unknown offset has hidden what the weights explain
        fir.levels.trial_targets = fir.levels.trial_errors = 0
    fir.levels.offset += change
    for v in range(BLOCK_VECS):
        errors[v] = mul_sub(splat(change), (<vec*>fir.shared.heard)[v], errors[v])


cdef inline void _distrust_faint_past(const Filter* fir, Line* line, real power) noexcept nogil:
    """What a far fainter input has taught may be noise, unless it explains this one."""
    cdef bint leaps = power > 30 * line.peak
    if leaps and line.peak > 0 and not fir.levels.proven:
        _start_afresh(fir)
    line.peak = power if leaps else line.peak + max(power - line.peak, <real>0) / 16


cdef inline void _guess_variances(const Filter* fir, Py_ssize_t reference) noexcept nogil:
    """At first, P is what would explain the errors so far. Early taps get more, as in a room."""
    cdef Line* line = line_of(fir, reference)
    cdef Partition* parts = partition(fir, reference * fir.partitions)
    cdef real power = power_of(<vec*>&parts.inputs, 2 * BLOCK_VECS) / <real>(2 * BLOCK), shares = 0
    cdef Py_ssize_t k, v
    _distrust_faint_past(fir, line, power)
    if line.age >= 2 * fir.partitions or power <= rounding_power(line):
        return
    line.age += 1
    line.inputs += power / 1024
    line.errors += power_of(<vec*>fir.shared.errors, BLOCK_VECS) / 1024
    for k in range(fir.partitions):
        shares += <real>fir.references / (k + 1)
    for k in range(fir.partitions):
        for v in range(BLOCK_VECS):
            parts[k].variance[v] = maximum(
                splat(4 * line.errors / line.inputs / (shares * (k + 1))),
                splat(0.3) * squared(bin_of(&parts[k].filters[<int>MAIN], v)))


cdef inline void prepare_outputs(const Filter* fir) noexcept nogil:
    """All of the next block's that its own samples do not reach. So nothing is delayed."""
    cdef const Partition* parts
    cdef Spectrum outputs
    cdef Py_ssize_t reference, k, v
    cdef real centre, constant = fir.levels.offset
    memset(&outputs, 0, sizeof(outputs))
    fir.bias[0] = constant
    for reference in range(fir.references):
        parts, centre = partition(fir, reference * fir.partitions), line_of(fir, reference).centre
        constant -= centre * _sum_of_weights(fir, reference * fir.partitions)
        fir.bias[0] -= centre * _gain(fir, reference)
        for k in range(1, fir.partitions):
            for v in range(BLOCK_VECS):
                set_bin(&outputs, v, plus_product(bin_of(&outputs, v),
                                                  bin_of(&parts[k].filters[<int>MAIN], v),
                                                  bin_of(&parts[k - 1].inputs, v)))
    transform_back(fir.roots, &outputs, True, fir.shared.late)
    for v in range(BLOCK_VECS):
        (<vec*>fir.shared.late)[v] = (<vec*>fir.shared.late)[v] + splat(constant)


cdef inline bint _is_sound(const Filter* fir) noexcept nogil:
    """Whether nothing has overflowed, nor will in the next outputs."""
    cdef Py_ssize_t j
    cdef real total = power_of(<vec*>fir.weights, vecs_for(fir.references * fir.taps))
    for j in range(fir.references * fir.partitions):
        total += total_of(partition(fir, j).variance, BLOCK_VECS)
    return is_moderate(total) and all_finite(<real*>fir.levels, sizeof(Levels) // sizeof(real))


cdef inline bint are_significant(const Filter* fir, real ratio) noexcept nogil:
    """Whether the power of each reference's weights is over `ratio` times their variance."""
    cdef const Partition* part
    cdef Py_ssize_t reference, k
    cdef real power, variance
    for reference in range(fir.references):
        power = variance = 0
        for k in range(fir.partitions):
            part = partition(fir, reference * fir.partitions + k)
            power += power_of(<const vec*>&part.filters[<int>MAIN], 2 * BLOCK_VECS)
            variance += total_of(part.variance, BLOCK_VECS)
        if power < ratio * variance:
            return False
    return True


cdef inline void _judge_trial(const Filter* fir) noexcept nogil:
    """Weights fitted to noise would only add to it, as from dither while the near end talks."""
    cdef Levels* levels = fir.levels
    cdef bint helps = levels.trial_errors < levels.trial_targets
    cdef bint helps_much = levels.trial_errors < <real>0.7 * levels.trial_targets
    if helps_much or (helps and are_significant(fir, 1)):
        levels.on_trial = 0
    levels.trial_targets *= <real>0.9
    levels.trial_errors *= <real>0.9


cdef inline void _drop_weights(const Filter* fir) noexcept nogil:
    """The offset and the centres are then found anew, unless the outputs never had the weights."""
    cdef Levels before = fir.levels[0]
    cdef Py_ssize_t reference
    _start_afresh(fir)
    if before.on_trial:
        fir.levels.offset_weight = before.offset_weight
        fir.levels.error_level = fir.levels.shadow_level = before.error_level
    else:
        for reference in range(fir.references):
            line_of(fir, reference).blocks = 0


cdef inline void end_block(const Filter* fir) noexcept nogil:
    cdef Levels* levels = fir.levels
    cdef real heard = total_of(<vec*>fir.shared.heard, BLOCK_VECS)
    cdef Py_ssize_t reference
    if levels.muted:
        _drop_weights(fir)
        heard = 0
    if heard and levels.on_trial:
        _judge_trial(fir)
    cdef real share = _offset_share(fir, heard) if heard else 0
    for reference in range(fir.references):
        if heard:
            _follow_mean(fir, reference, share)
        _move_along(fir, reference)
    if heard:
        _follow_offset(fir, heard, 1 if levels.waiting > 0 else share)
    if levels.waiting > 0:
        levels.waiting -= 1
    elif heard:
        for reference in range(fir.references):
            _guess_variances(fir, reference)
        learn_block(fir)
        if not _is_sound(fir):
            _start_afresh(fir)
    prepare_outputs(fir)
