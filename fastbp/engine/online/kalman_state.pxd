# What a Kalman rule remembers. Files store it as it lies here: change the layout only with them.

from fastbp.engine.maths.simd cimport LINE_REALS, real, round_up, vec
from fastbp.engine.online.covariance cimport Covariance, covariance_reals

cdef enum:
    LEVELS = 32  # numbers set aside for them
    ROUND = 16  # samples between two looks at the levels

cdef struct Settings:
    real forgetting, prior, guarded
    real size  # the number of weights
    real offset  # 1 if a filter without a bias takes the means off its signals
    real window  # the samples that a filter's delay lines take to fill

cdef struct Levels:
    real begun, in_round, growth
    real noise  # R, the variance of the errors that the weights cannot explain
    # For a linear unit alone:
    real target_sum, target_squares, target_level, target_peak
    real learnt  # the sum over this round of hᵀPh / (R + hᵀPh)
    real haste, drift_power  # a factor on the forgetting, and the level by which it adapts
    real age, recent_noise  # samples since the last restart
    real centred, target_centre  # the samples in the means, and the target's
    real in_trial, errors, shadow_errors
    real waited, settled  # samples at the start: for the delay lines, and for R
    real least_noise

cdef struct Filter:
    Levels* levels
    Covariance P
    Py_ssize_t vecs
    vec* h  # the output's gradient by the state
    vec* product  # Ph
    # For a linear unit alone:
    vec* sums  # of this round's inputs
    vec* squares
    vec* input_levels
    vec* input_peaks
    vec* centre  # the inputs' means, if they are taken off
    vec* drift  # how the weights would differ had they forgotten faster
    vec* shadow  # learns the errors from the inputs, by NBP's step
    vec* tested  # the shadow as it was when this trial began


cdef inline Py_ssize_t filter_reals(Py_ssize_t size) noexcept nogil:
    return LEVELS + 10 * round_up(size, LINE_REALS) + covariance_reals(size)


cdef inline Filter filter_at(real* memory, Py_ssize_t size, Py_ssize_t n) noexcept nogil:
    """`n` vectors hold `size` numbers."""
    cdef Levels* levels = <Levels*>memory
    cdef vec* v = <vec*>(memory + <Py_ssize_t>LEVELS)
    return Filter(levels, Covariance(size, <real*>(v + 11 * n), <real*>(v + 10 * n),
                                     &levels.growth), n, v, v + n, v + 2 * n, v + 3 * n, v + 4 * n,
                  v + 5 * n, v + 6 * n, v + 7 * n, v + 8 * n, v + 9 * n)
