# A long linear filter, sample by sample. Its first 128 taps are applied here, and the rest was
# prepared at the end of the last block.

cimport fastbp.engine.online.long.blocks as blocks
cimport fastbp.engine.online.stream_step as nbp
from fastbp.engine.maths.fourier cimport BLOCK, Roots
from fastbp.engine.maths.simd cimport LANES, REAL_MAX, mul_add, real, splat, vec
from fastbp.engine.online.guards cimport (
    explains_targets, extrapolates, has_foreseen_targets, note_sample,
)
from fastbp.engine.online.learner cimport Block, Learner, Rule, make_rule
from fastbp.engine.online.lines cimport magnitude, within
from fastbp.engine.online.long.state cimport (
    Filter, Line, Settings, filter_reals, line_of, open_filter, taps_of,
)

cdef enum:
    TOGETHER = 8  # vectors of outputs
    SIGNIFICANT = 100  # the weights' power over their variance, for an output that extrapolates


cdef inline bint _can_square(real value) noexcept nogil:
    return nbp.is_moderate(value * value)


cdef inline Py_ssize_t _take_in(const Filter* fir, nbp.Guards* guards, const real* x,
                                Py_ssize_t step, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Returns the place of a sample that is not finite, or else `count`."""
    cdef Py_ssize_t reference, n
    cdef Line* line
    cdef real value
    for reference in range(fir.references):
        line = line_of(fir, reference)
        for n in range(count):
            value = x[n * step + reference]
            if not _can_square(value):
                if not magnitude(value) <= REAL_MAX:
                    return n
                value, guards.saw_overflow = line.centre, 1
            line.samples[BLOCK + first + n] = value
    return count


cdef inline void _respond(const Filter* fir, Py_ssize_t first, vec* outputs) noexcept nogil:
    """Some vectors of outputs. Those of samples yet to come mean nothing."""
    cdef vec sums[TOGETHER]
    cdef const real* x
    cdef const real* weights
    cdef Py_ssize_t reference, i, k
    for k in range(TOGETHER):
        sums[k] = (<const vec*>(fir.shared.late + first))[k]
    for reference in range(fir.references):
        x = line_of(fir, reference).samples + <Py_ssize_t>BLOCK + first
        weights = fir.weights + reference * fir.taps
        for i in range(taps_of(fir, 0)):
            for k in range(TOGETHER):
                sums[k] = mul_add(splat(weights[i]), (<const vec*>(x - i))[k], sums[k])
    for k in range(TOGETHER):
        outputs[k] = sums[k]


cdef inline bint _follows_click(const Filter* fir, Py_ssize_t n) noexcept nogil:
    """Whether one of a reference's last 128 samples, up to the block's n-th, has most power."""
    cdef const Line* line
    cdef Py_ssize_t reference, i
    cdef real deviation, total, largest
    for reference in range(fir.references):
        line = line_of(fir, reference)
        total = largest = 0
        for i in range(n + 1, n + 1 + BLOCK):
            deviation = line.samples[i] - line.centre
            total += deviation * deviation
            largest = max(largest, deviation * deviation)
        if 2 * largest > total:
            return True
    return False


cdef inline real _believed(const Filter* fir, nbp.Guards* guards, Py_ssize_t n, real target,
                           real error) noexcept nogil:
    cdef real size = magnitude(target - fir.levels.offset)
    cdef real limit = nbp.limited_error(guards, nbp.Loudness(True, False, 0), magnitude(error),
                                        size)
    note_sample(guards, target, error)
    if fir.levels.on_trial:
        fir.levels.trial_targets += size * size
        fir.levels.trial_errors += error * error
    # The last word's level counts too: in the gap after it, even a fair filter does harm.
    fir.levels.target_level = max(guards.target_level, <real>0.999 * fir.levels.target_level)
    if guards.error_level > <real>1.5 * fir.levels.target_level and fir.levels.offset_weight > 0:
        fir.levels.muted = 1
    if limit < magnitude(error) and _follows_click(fir, n):  # its echo is no outlier
        return error
    return within(error, -limit, limit)


cdef inline Py_ssize_t _run(Learner* learner, Block block) noexcept nogil:
    cdef Filter fir
    cdef nbp.Guards guards = learner.guards[0]
    cdef real outputs[BLOCK]
    cdef real y
    cdef bint heard
    cdef Py_ssize_t done = 0, first, count, n, at, finite
    open_filter(&fir, learner)
    while done < block.count:
        first = <Py_ssize_t>within(fir.levels.filled, 0, BLOCK - 1)
        count = min(block.count - done, BLOCK - first)
        if not fir.levels.begun:
            fir.levels.offset = fir.bias[0]
            blocks.begin(&fir)
            blocks.prepare_outputs(&fir)
        finite = _take_in(&fir, &guards, block.x + done * block.x_step, block.x_step, first, count)
        if finite < count:
            return done + finite
        for n in range(first // (TOGETHER * LANES), (first + count - 1) // (TOGETHER * LANES) + 1):
            _respond(&fir, n * TOGETHER * LANES, <vec*>outputs + n * TOGETHER)
        for n in range(first, first + count):
            at = (done + n - first) * block.channels
            heard = block.d != NULL
            if heard and extrapolates(&guards, outputs[n]) and not fir.levels.muted:
                fir.levels.muted = not (has_foreseen_targets(&guards)
                                        and blocks.are_significant(&fir, SIGNIFICANT))
            y = fir.levels.offset if fir.levels.muted else outputs[n]
            block.y[at] = fir.levels.offset if fir.levels.on_trial else y
            if learner.level_parts:
                block.y[at] -= fir.levels.offset
            if heard:
                if not magnitude(block.d[at]) <= REAL_MAX:
                    return done + n - first
                if not _can_square(y):
                    block.y[at] = y = 0
                    fir.levels.muted = 1
                block.e[at] = block.d[at] - block.y[at]
                if not _can_square(block.d[at]):
                    heard, guards.saw_overflow = False, 1
            fir.shared.heard[n] = heard
            fir.shared.errors[n] = (_believed(&fir, &guards, n, block.d[at], block.d[at] - y)
                                    if heard else 0)
        done += count
        fir.levels.filled = (first + count) % BLOCK
        if first + count == BLOCK:
            if fir.levels.offset_weight == 0:  # its peak may be that of an unknown offset
                fir.levels.target_level = guards.target_level
            fir.levels.proven = explains_targets(&guards)
            blocks.end_block(&fir)
    learner.guards[0] = guards
    return done


cdef inline Rule describe(Settings settings) noexcept nogil:
    cdef Rule rule = make_rule(&settings, sizeof(settings))
    rule.memory_reals = filter_reals(<Py_ssize_t>settings.taps, <Py_ssize_t>settings.references)
    rule.table_bytes = sizeof(Roots)
    rule.run, rule.inputs = _run, <Py_ssize_t>settings.references
    return rule
