# One sample: predicting it, and the guards and scaling around a rule's update.

from libc.string cimport memcpy

cimport fastbp.engine.online.dispatch as dispatch
cimport fastbp.engine.online.guards as guards
cimport fastbp.engine.online.layers as layers
cimport fastbp.engine.online.scaling as scaling
cimport fastbp.engine.online.stream_step as nbp
from fastbp.engine.maths.algebra cimport clear
from fastbp.engine.maths.simd cimport REAL_MAX, real, vec
from fastbp.engine.network.activation cimport LINEAR
from fastbp.engine.online.learner cimport Learner
from fastbp.engine.online.lines cimport all_finite, magnitude, power_of, vector_at, within


cdef inline bint _scales_targets(const Learner* learner) noexcept nogil:
    return learner.standardised and learner.stack.last.activation == LINEAR


cdef inline real take_in(Learner* learner, const real* x) noexcept nogil:
    """Set the network's inputs, and return their power in the user's units."""
    cdef layers.Stage* first = learner.stack.stages
    cdef Py_ssize_t v
    cdef vec values
    for v in range(first.input_vecs):
        learner.raw_input[v] = values = vector_at(x, learner.inputs, v)
        if learner.standardised:
            first.input[v] = scaling.standardised(&learner.input_scaling, v, values)
    return power_of(learner.raw_input, first.input_vecs)


cdef inline void respond(Learner* learner, real* y) noexcept nogil:
    cdef const real* outputs = <const real*>learner.stack.last.output
    cdef Py_ssize_t k
    layers.forward(&learner.stack)
    for k in range(learner.outputs):
        y[k] = outputs[k]
        if _scales_targets(learner):
            y[k] = (y[k] * (<real*>learner.target_scaling.spread)[k]
                    + (<real*>learner.target_scaling.centre)[k])


cdef inline void _aim(Learner* learner, nbp.Loudness loudness, const real* d,
                      const real* y) noexcept nogil:
    """Turn the errors in `direction` into those that the guards believe, in the network's units."""
    cdef real* errors = <real*>learner.direction
    cdef real* believed = <real*>learner.believed
    cdef const scaling.Scaling* targets = &learner.target_scaling
    cdef real target, largest = 0, largest_target = 0, limit, centre, bound
    cdef Py_ssize_t k
    for k in range(learner.outputs):
        target = within(d[k], learner.low, learner.high)
        if target != d[k]:
            learner.guards.saw_unreachable = 1
        errors[k] = target - y[k]
        largest = max(largest, magnitude(errors[k]))
        largest_target = max(largest_target, magnitude(target))
    limit = nbp.limited_error(learner.guards, loudness, largest, largest_target)
    for k in range(learner.outputs):
        target = d[k]
        if limit < largest:
            errors[k] *= limit / largest
            target = y[k] + errors[k]
        if _scales_targets(learner):
            centre, bound = (<real*>targets.centre)[k], 2 * (<real*>targets.reach)[k]
            # A wild output must not widen the scale that made it.
            believed[k] = within(target, min(centre, d[k]), max(centre, d[k]))
            target = within(target - centre, -bound, bound) * (<real*>targets.gain)[k]
            errors[k] = target - (<real*>learner.stack.last.output)[k]


cdef inline void _probe(Learner* learner, const real* e) noexcept nogil:
    cdef real mixed = 0
    cdef Py_ssize_t k
    for k in range(learner.outputs):
        mixed += e[k] / <real>(k + 1)  # unequal shares, as errors often sum to zero
    if guards.probe(learner.guards, learner.probe, learner.raw_input, learner.inputs,
                    learner.biased, mixed):
        # The drop may yet prove to be a pause, so what was learnt before it is put by.
        if learner.shelved.input_level == 0:
            memcpy(learner.shelved, learner.guards, learner.state_reals * sizeof(real))
            learner.shelved.shelved_for = 0
        guards.forget_levels(learner.guards)
        scaling.forget(&learner.input_scaling)
        scaling.forget(&learner.target_scaling)


cdef inline void _end_pause(Learner* learner) noexcept nogil:
    learner.shelved.saw_unreachable = learner.guards.saw_unreachable
    learner.shelved.saw_overflow = learner.guards.saw_overflow
    memcpy(learner.guards, learner.shelved, learner.state_reals * sizeof(real))
    learner.shelved.input_level = 0


cdef inline bint _pass_over(Learner* learner, const real* x, const real* d, real* y,
                            real* e) noexcept nogil:
    """Get past a sample that overflows, if it is finite and the rule is guarded."""
    cdef Py_ssize_t k
    learner.guards.saw_overflow = 1
    for k in range(learner.outputs):
        if not magnitude(e[k]) <= REAL_MAX:
            y[k], e[k] = 0, d[k]
    return (learner.guarded and all_finite(x, learner.inputs)
            and all_finite(d, learner.outputs))


cdef inline bint learn(Learner* learner, const real* x, const real* d, real* y, real* e,
                       real* step) noexcept nogil:
    """Predict, then learn. Returns False for a sample that cannot be got past."""
    cdef layers.Stack* stack = &learner.stack
    cdef real power = take_in(learner, x)
    cdef bint sound = nbp.is_moderate(power), shallow = stack.stages == stack.last
    cdef bint smooth = learner.memory != NULL  # a rule with a memory would see the scaling jump
    cdef nbp.Loudness loudness = nbp.Loudness(True, False, 0)
    cdef Py_ssize_t k
    step[0] = 0
    if learner.guarded and sound:
        if guards.pause_is_over(learner.shelved, power):
            _end_pause(learner)
            take_in(learner, x)
        loudness = nbp.listen(learner.guards, power)
        if learner.standardised and loudness.heard:
            scaling.track(&learner.input_scaling, learner.raw_input, learner.biased, smooth)
    if learner.standardised:
        power = power_of(stack.stages.input, stack.stages.input_vecs)
    respond(learner, y)
    for k in range(learner.outputs):
        (<real*>learner.direction)[k] = e[k] = d[k] - y[k]
        sound = sound and nbp.is_moderate(d[k] * d[k]) and magnitude(e[k]) <= REAL_MAX
    if not sound:
        return _pass_over(learner, x, d, y, e)

    if learner.guarded:
        _aim(learner, loudness, d, y)
        if shallow and learner.biased:
            # The bias gets an input as strong as the others, whatever their units.
            stack.bias = learner.guards.input_level / <real>learner.inputs or 1
        if (shallow and stack.last.activation == LINEAR
                and nbp.fitted_to_noise(learner.guards, loudness)):
            clear(stack.last.weights, learner.outputs * stack.last.input_vecs)
            clear(learner.direction, stack.last.unit_vecs)
    stack.stages.power, learner.miss = power + stack.bias, e[0]
    step[0] = dispatch.update(learner, loudness)

    if not loudness.heard:
        _probe(learner, e)
    elif _scales_targets(learner):
        scaling.track(&learner.target_scaling, learner.believed, learner.biased, smooth)
    return True
