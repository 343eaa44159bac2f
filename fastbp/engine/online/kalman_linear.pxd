# What lets a linear Kalman filter do without settings: its prior, its forgetting and its restarts.
# docs/streams.md says which stream needs each.

from libc.math cimport sqrt
from libc.string cimport memcpy

cimport fastbp.engine.online.covariance as covariance
from fastbp.engine.maths.algebra cimport clear
from fastbp.engine.maths.simd cimport REAL_EPSILON, REAL_MAX, apart, mul_add, real, vec
from fastbp.engine.online.kalman_state cimport ROUND, Filter, Levels, Settings
from fastbp.engine.online.lines cimport add_scaled, inner, magnitude, within
from fastbp.engine.online.stream_step cimport is_moderate


cdef inline real _follow_peak(real total, real squares, real* level, real peak) noexcept nogil:
    """The peak of a variance over some 500 samples, in which no round counts for too much."""
    cdef real mean = total / <real>ROUND, power = squares / <real>ROUND
    cdef real variance = max(power - mean * mean, <real>1e-5 * power)
    level[0] += (min(variance, 30 * peak) - level[0]) / 32 if peak else variance
    return max(peak, level[0])


cdef inline real _prior(const Filter* kalman, Py_ssize_t i) noexcept nogil:
    """The variance of a weight that alone could explain the target many times over."""
    cdef real peak = (<real*>kalman.input_peaks)[i]
    # Without its floor, which grows with P. In float32 the two would raise each other without end.
    cdef real noise = kalman.levels.noise - kalman.levels.least_noise
    cdef real prior = 100 * max(kalman.levels.target_peak, noise) / peak
    return prior if peak > 0 and is_moderate(prior) else 0


cdef inline apart end_round(Filter* kalman, const Settings* settings) noexcept nogil:
    """Forget, and keep each weight's variance near its prior at most."""
    cdef Levels* levels = kalman.levels
    cdef Py_ssize_t i, n = kalman.P.size
    cdef real* peaks = <real*>kalman.input_peaks
    cdef real prior, variance, doubt, off_centre, diagonal = 0
    # Nothing is forgotten while nothing is learnt, as when noise drowns the signal.
    cdef real growth = 1 + levels.haste * min(<real>ROUND * (1 - settings.forgetting),
                                              2 * levels.learnt / n)
    levels.target_peak = _follow_peak(levels.target_sum, levels.target_squares,
                                      &levels.target_level, levels.target_peak)
    levels.growth *= growth
    for i in range(n):
        peaks[i] = _follow_peak((<real*>kalman.sums)[i], (<real*>kalman.squares)[i],
                                <real*>kalman.input_levels + i, peaks[i])
        prior, variance = _prior(kalman, i), covariance.variance(&kalman.P, i)
        if variance <= 0:
            covariance.add_variance(&kalman.P, i, prior - variance)
        elif variance > 4 * prior > 0:  # measure it at its present value
            clear(kalman.h, kalman.vecs)
            (<real*>kalman.h)[i] = 1
            covariance.multiply_by(&kalman.P, kalman.h, kalman.product, &doubt)
            covariance.measure(&kalman.P, kalman.product, doubt + max(prior, doubt / 100))
        off_centre = (<real*>kalman.sums)[i] / <real>ROUND - (<real*>kalman.centre)[i]
        diagonal += covariance.variance(&kalman.P, i) * (peaks[i] + off_centre * off_centre)
    # hᵀPh is rounded like this sum. A tone without noise would take R below that, and P with it.
    levels.least_noise = REAL_EPSILON * (1000 * diagonal + 100 * REAL_EPSILON * levels.target_peak)
    if not is_moderate(magnitude(levels.least_noise)):  # P is far too large for these inputs
        levels.least_noise = 0
        doubt_everything(kalman)
    clear(kalman.sums, kalman.vecs)
    clear(kalman.squares, kalman.vecs)
    levels.target_sum = levels.target_squares = levels.learnt = 0


cdef inline void gather(Filter* kalman, real target) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(kalman.vecs):
        kalman.sums[v] = kalman.sums[v] + kalman.h[v]
        kalman.squares[v] = mul_add(kalman.h[v], kalman.h[v], kalman.squares[v])
    kalman.levels.target_sum += target
    kalman.levels.target_squares += target * target


cdef inline void follow_means(Filter* kalman, real target, real weight) noexcept nogil:
    """Of all the samples since the plant last changed. `h` holds this one's inputs less theirs.

    An offset that adapted as fast as the weights would take a slow wanted signal with it.
    """
    cdef Levels* levels = kalman.levels
    levels.centred = min(levels.centred + weight, <real>100000)
    if levels.centred > 0:
        add_scaled(weight / levels.centred, kalman.h, kalman.vecs, kalman.centre)
        levels.target_centre += (target - levels.target_centre) * (weight / levels.centred)


cdef inline real present_noise(const Levels* levels) noexcept nogil:
    """R: a steady level, unless the last errors are far above it, as when someone talks.

    One that followed every swell would weigh the samples by the very signal that is to be kept.
    """
    return max(levels.noise, levels.recent_noise / 4)


cdef inline real noise_of(Levels* levels, real error, real doubt) noexcept nogil:
    """R, once this error has counted."""
    cdef real square = error * error, noise = levels.noise or square
    cdef real recent = levels.recent_noise or square
    if noise > 0 and recent > 0:
        square = min(square, 25 * (recent + doubt)) * (recent / (recent + doubt))
        levels.age = min(levels.age + 1, <real>8000)
        noise += (min(square, 25 * noise) - noise) / (8 + levels.age / 8)
        recent += (square - recent) / 32
    levels.noise = max(noise, levels.least_noise)
    levels.recent_noise = max(recent, levels.noise / 100)
    return present_noise(levels)


cdef inline void settle(Filter* kalman, real earlier_noise) noexcept nogil:
    """At first R falls only because the weights were wrong. P follows, so those samples count."""
    cdef Levels* levels = kalman.levels
    cdef real noise = present_noise(levels)
    if levels.settled < 256 + 4 * kalman.P.size:
        levels.settled += 1
        levels.growth *= noise / earlier_noise if 0 < noise < earlier_noise else 1


cdef inline void adapt_haste(Filter* kalman, real error, real spread) noexcept nogil:
    """Forget faster while that would have made the errors smaller."""
    cdef Levels* levels = kalman.levels
    cdef real foreseen = inner(kalman.drift, 1, kalman.h, kalman.vecs)
    cdef real power = foreseen * foreseen / spread
    if not is_moderate(power):
        clear(kalman.drift, kalman.vecs)
        return
    levels.drift_power += (power - levels.drift_power) / 64
    cdef real scale = spread * <real>sqrt(levels.drift_power)
    if 0 < scale <= REAL_MAX:
        levels.haste *= 1 + <real>0.02 * within(error * foreseen / scale, -2, 2)
    levels.haste = within(levels.haste, 0.125, 16)
    add_scaled((error - foreseen) / spread, kalman.product, kalman.vecs, kalman.drift)


cdef inline bint plant_has_changed(Filter* kalman, const vec* x, Py_ssize_t vecs, real power,
                                   real error) noexcept nogil:
    """Large errors are noise, unless the inputs explain them.

    A second filter learns to, and is then tested with its weights fixed.
    """
    cdef Levels* levels = kalman.levels
    cdef real miss = error - inner(kalman.tested, 1, x, vecs)
    cdef real step = <real>0.5 * (error - inner(kalman.shadow, 1, x, vecs)) / power
    cdef bint changed
    if is_moderate(step * power * step + miss * miss):
        add_scaled(step, x, vecs, kalman.shadow)
        levels.errors += error * error / 1024
        levels.shadow_errors += miss * miss / 1024
    levels.in_trial += 1
    if levels.in_trial < 48 + kalman.P.size:
        return False
    changed = 2 * levels.shadow_errors < levels.errors
    if changed:
        clear(kalman.shadow, vecs)
    memcpy(kalman.tested, kalman.shadow, vecs * sizeof(vec))
    levels.in_trial = levels.errors = levels.shadow_errors = 0
    return changed


cdef inline void doubt_everything(Filter* kalman) noexcept nogil:
    """The weights stay. The next round gives them their priors."""
    covariance.clear_covariance(&kalman.P)
    clear(kalman.drift, kalman.vecs)
    kalman.levels.age = kalman.levels.centred = 0
    kalman.levels.haste = max(kalman.levels.haste, <real>1)
