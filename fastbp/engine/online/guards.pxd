# The running levels that guard NBP. docs/streams.md says which stream needs each.

from fastbp.engine.maths.simd cimport REAL_MAX, real, splat, vec
from fastbp.engine.online.lines cimport add_scaled, clear, inner, power_of, vecs_for

cdef enum:
    LEVEL_MEMORY = 1000  # samples
    BEFORE_HOLD = 32  # quiet samples in a row
    SHORTEST_PROBE = 256  # samples
    LONGEST_PAUSE = 1000000  # samples

cdef enum Loudness:
    HELD  # quiet for a while: every level stays as it was
    USUAL
    LOUD

cdef struct Guards:
    real samples, input_level, gradient_level, error_level, target_level
    real quiet_run, probe_power, probe_errors, probe_misses
    real shelved_for
    real saw_unreachable, saw_overflow


cdef inline bint is_moderate(real square) noexcept nogil:
    """Whether a square is far enough from overflow to be summed and multiplied a little."""
    return square <= REAL_MAX * <real>1e-6


cdef inline real _follow(const Guards* guards, real level, real value) noexcept nogil:
    if level == 0:
        return value
    return level + (min(value, <real>10 * level) - level) * (<real>1 / guards.samples)


cdef inline Loudness listen(Guards* guards, real power) noexcept nogil:
    """Compare the power of the inputs with its level, and update that."""
    cdef real level = guards.input_level
    guards.quiet_run = guards.quiet_run + 1 if power < <real>0.01 * level else 0
    if guards.quiet_run > <real>BEFORE_HOLD:
        return HELD
    guards.samples = min(guards.samples + 1, <real>LEVEL_MEMORY) if level > 0 else 1
    guards.input_level = _follow(guards, level, power)
    return LOUD if power > <real>10 * level > 0 else USUAL


cdef inline real regulariser(Guards* guards, Loudness loudness, real steepest) noexcept nogil:
    """ε, given what ‖gradient‖² would be with the output units at their steepest."""
    cdef real level = guards.gradient_level
    if loudness != HELD and is_moderate(steepest):
        guards.gradient_level = _follow(guards, level, steepest)
    return <real>0.1 * level


cdef inline real limited_error(Guards* guards, Loudness loudness, real error,
                               real target) noexcept nogil:
    """How much to believe of an error. Both arguments are magnitudes."""
    cdef real rate = 0.05
    if guards.error_level > 0:
        error = min(error, <real>10 * guards.error_level)
    else:
        rate = 1
    if loudness != HELD and error > 0:
        guards.error_level += rate * (error - guards.error_level)
        guards.target_level += rate * (target - guards.target_level)
    return error


cdef inline bint fitted_to_noise(const Guards* guards, Loudness loudness) noexcept nogil:
    """Whether the input has grown loud, and the weights do far worse than none at all."""
    return loudness == LOUD and guards.error_level > <real>2 * guards.target_level


cdef inline bint probe(Guards* guards, vec* weights, vec* x, Py_ssize_t inputs, bint centred,
                       real error) noexcept nogil:
    """During a hold, say whether the faint input is a signal after all.

    A second filter learns to predict the error from it, and is then tested with its weights fixed.
    If it halves the error's power, what seemed silence is worth learning from.
    `weights` is followed by the mean of `x`, which is taken off it if `centred`.
    """
    cdef real length = <real>(SHORTEST_PROBE + 4 * inputs)
    cdef real age = guards.quiet_run - <real>BEFORE_HOLD, miss, power, change = 0
    cdef Py_ssize_t v, vecs = vecs_for(inputs)
    cdef vec* mean = weights + vecs
    if age == 1:
        clear(weights, 2 * vecs)
        guards.probe_power = guards.probe_errors = guards.probe_misses = 0
    for v in range(vecs if centred else 0):
        if age <= length:
            mean[v] = mean[v] + (x[v] - mean[v]) / splat(age)
        x[v] = x[v] - mean[v]
    power = power_of(x, vecs)
    miss = error - inner(weights, 1, x, vecs)
    if age <= length and power > 0:
        guards.probe_power += (power - guards.probe_power) / age
        change = <real>0.5 * miss / (power + guards.probe_power)
    if not is_moderate(error * error + miss * miss + change * power * change):
        guards.quiet_run = BEFORE_HOLD
    elif age <= length:
        add_scaled(change, x, vecs, weights)
    else:
        guards.probe_errors += error * error / length
        guards.probe_misses += miss * miss / length
        if age >= 2 * length:
            guards.quiet_run = BEFORE_HOLD
            return 2 * guards.probe_misses < guards.probe_errors
    return False


cdef inline bint pause_is_over(Guards* shelved, real power) noexcept nogil:
    """Whether the input is back at the level of a shelved state. A level of 0 marks none."""
    if shelved.input_level == 0:
        return False
    shelved.shelved_for += 1
    if shelved.shelved_for > <real>LONGEST_PAUSE:
        shelved.input_level = 0
    return power > <real>0.1 * shelved.input_level > 0


cdef inline void forget_levels(Guards* guards) noexcept nogil:
    guards.input_level = guards.gradient_level = guards.error_level = guards.target_level = 0
