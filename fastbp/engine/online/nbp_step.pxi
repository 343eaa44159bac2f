# Normalised backpropagation. Equation (15) of Mandic and Chambers gives the rate that removes the
# linearised error e of one output. With a share μ of that step, and a floor ε,
#
#     η = μ / (‖∇y‖² + ε)        Δw = η e ∇y
#
# The guards set ε and limit e from running levels; docs/streams.md says which stream needs each.
# stream_step.pxd includes this text for one learner, and lane_step.pxd for one in each lane.

cdef enum:
    LEVEL_MEMORY = 1000  # samples
    BEFORE_HOLD = 32  # quiet samples in a row

cdef struct Loudness:
    mask heard  # or else quiet for a while, so that every level stays as it was
    mask loud
    vec share  # of this sample in the levels


cdef inline vec rate(real mu, vec gradient_power, vec eps) noexcept nogil:
    return splat(mu) / (gradient_power + eps)


cdef inline mask is_moderate(vec square) noexcept nogil:
    """Whether a square is far enough from overflow to be summed and multiplied a little."""
    return at_most(square, splat(REAL_MAX * <real>1e-6))


cdef inline mask is_safe(vec distance, vec gradient_power) noexcept nogil:
    return is_moderate(distance * gradient_power * distance)


cdef inline real least_slope(real steepest) noexcept nogil:
    """Of an output unit, lest saturation end the learning."""
    return <real>0.05 * steepest


cdef inline vec _follow(vec level, vec value, vec share) noexcept nogil:
    cdef vec believed = minimum(value, splat(10) * level)
    return where(equal(level, splat(0)), value, level + (believed - level) * share)


cdef inline Loudness listen(Guards* guards, vec power) noexcept nogil:
    """Compare the power of the inputs with its level, and update that."""
    cdef vec level = guards.input_level, samples = guards.samples
    cdef vec run = where(less(power, splat(0.01) * level), guards.quiet_run + splat(1), splat(0))
    cdef mask heard = at_most(run, splat(BEFORE_HOLD)), known = less(splat(0), level)
    samples = where(heard, where(known, minimum(samples + splat(1), splat(LEVEL_MEMORY)), splat(1)),
                    samples)
    cdef Loudness loudness
    loudness.heard, loudness.loud = heard, known & less(splat(10) * level, power)
    loudness.share = splat(1) / samples
    guards.quiet_run, guards.samples = run, samples
    guards.input_level = where(heard, _follow(level, power, loudness.share), level)
    return loudness


cdef inline vec regulariser(Guards* guards, Loudness loudness, vec steepest) noexcept nogil:
    """ε, given what ‖∇y‖² would be with the output units at their steepest."""
    cdef vec level = guards.gradient_level
    guards.gradient_level = where(loudness.heard & is_moderate(steepest),
                                  _follow(level, steepest, loudness.share), level)
    return splat(0.1) * level


cdef inline vec limited_error(Guards* guards, Loudness loudness, vec error,
                              vec target) noexcept nogil:
    """How much to believe of an error. Both arguments are magnitudes."""
    cdef vec errors = guards.error_level, targets = guards.target_level
    cdef mask known = less(splat(0), errors)
    cdef vec share = where(known, splat(0.05), splat(1))
    error = where(known, minimum(error, splat(10) * errors), error)
    cdef mask telling = loudness.heard & less(splat(0), error)
    guards.error_level = where(telling, errors + share * (error - errors), errors)
    guards.target_level = where(telling, targets + share * (target - targets), targets)
    return error


cdef inline mask fitted_to_noise(const Guards* guards, Loudness loudness) noexcept nogil:
    """Whether the input has grown loud, and the weights do far worse than none at all."""
    return loudness.loud & less(splat(2) * guards.target_level, guards.error_level)
