# What an online rule sees, and what it declares.
#
# Each file of online/rules/ has a struct `Settings`, the functions of dispatch.pxd.in, and a
# function `describe` that returns its `Rule`. Predicting, scaling and the guards are sample.pxd's.

from libc.math cimport INFINITY
from libc.string cimport memcpy

from fastbp.engine.maths.simd cimport lane_of, real, round_up, splat, vec
from fastbp.engine.network.activation cimport activated, slope_reads_net
from fastbp.engine.network.shape cimport Layer, Shape
from fastbp.engine.online.layers cimport Stack, Stage
from fastbp.engine.online.lines cimport vecs_for
from fastbp.engine.online.scaling cimport ROWS, Scaling, scaling_at
from fastbp.engine.online.stream_step cimport Guards
from fastbp.engine.settings cimport Stored, stored

cdef struct Block:
    # Consecutive samples. Only `x` and `y` are needed to predict; `steps` may be NULL.
    Py_ssize_t count
    const real* x
    Py_ssize_t x_step  # from one sample's inputs to the next one's
    const real* d
    real* y
    real* e
    real* steps
    Py_ssize_t channels  # that take turns in `d`, `y`, `e` and `steps`

cdef struct Learner

ctypedef Py_ssize_t (*Run)(Learner* learner, Block block) noexcept nogil

cdef struct Rule:
    int kernel  # set by the dispatcher
    Stored settings
    bint guarded  # wants the guards of guards.pxd around its update
    real low, high  # the targets that they let through
    Py_ssize_t memory_reals  # that it keeps from one sample to the next
    Py_ssize_t table_bytes  # for constants, which are zeros at first, and neither saved nor undone
    # A rule that keeps its own delay lines takes whole blocks, of so many inputs a sample.
    Run run
    Py_ssize_t inputs

cdef struct Learner:
    # The rule's facts, apart, so that they can be restated as constants.
    int kernel
    const void* settings
    bint guarded, standardised
    real low, high
    Run run

    Stack stack
    Py_ssize_t inputs, outputs
    bint biased
    int level_parts  # of a target whose level stays in the error: 1, or 2 if complex. Otherwise 0

    # All that one sample leaves to the next lies in `state_reals` numbers from `guards` on, and
    # in as many straight after them: the state that was shelved when the input last dropped.
    Guards* guards
    Guards* shelved
    Py_ssize_t state_reals
    Scaling input_scaling, target_scaling
    vec* probe
    real* memory  # the rule's own, or NULL

    void* tables  # the rule's own
    vec* raw_input
    real miss  # the first output's error, as it came
    vec* direction  # the errors to learn from
    vec* believed  # the targets, without their outliers


cdef inline Rule make_rule(const void* settings, size_t settings_bytes) noexcept nogil:
    cdef Rule rule
    rule.kernel, rule.settings = -1, stored(settings, settings_bytes)
    rule.guarded, rule.low, rule.high, rule.memory_reals = False, -INFINITY, INFINITY, 0
    rule.table_bytes = 0
    rule.run, rule.inputs = NULL, 0
    return rule


cdef inline vec* _take(size_t* end, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    cdef size_t start = end[0]
    end[0] += round_up(count * size, 64)
    return <vec*>start


cdef inline vec* _vecs(size_t* end, Py_ssize_t count) noexcept nogil:
    return _take(end, count, sizeof(vec))


cdef inline size_t _lay_out(Learner* learner, const Shape* shape, const Rule* rule,
                            size_t start) noexcept nogil:
    """Share out the memory from `start` on, and return its end. From 0 it only measures."""
    cdef size_t end = start
    cdef Stage* stages = <Stage*>_take(&end, shape.depth, sizeof(Stage))
    cdef Py_ssize_t input_vecs = vecs_for(shape.inputs), output_vecs = vecs_for(shape.outputs)
    cdef Stage unused
    cdef Stage* stage
    cdef Layer layer
    cdef int level
    cdef vec* flowing = _vecs(&end, input_vecs)
    learner.tables = _take(&end, rule.table_bytes, 1)
    learner.raw_input = _vecs(&end, input_vecs)
    learner.direction = _vecs(&end, output_vecs)
    learner.believed = _vecs(&end, output_vecs)
    for level in range(shape.depth):
        layer, stage = shape.layers[level], stages + level if start else &unused
        stage.inputs, stage.units, stage.activation = layer.inputs, layer.units, layer.activation
        stage.input_vecs, stage.unit_vecs = vecs_for(layer.inputs), vecs_for(layer.units)
        stage.lifts_zero = lane_of(activated(layer.activation, splat(0)), 0) != 0
        stage.input = flowing
        stage.output = flowing = _vecs(&end, stage.unit_vecs)
        stage.net = _vecs(&end, stage.unit_vecs) if slope_reads_net(layer.activation) else flowing
        stage.delta = _vecs(&end, stage.unit_vecs)
        stage.tangent = _vecs(&end, stage.unit_vecs)

    learner.guards = <Guards*>_take(&end, 1, sizeof(Guards))
    learner.input_scaling = scaling_at(_vecs(&end, ROWS * input_vecs), input_vecs)
    learner.target_scaling = scaling_at(_vecs(&end, ROWS * output_vecs), output_vecs)
    learner.probe = _vecs(&end, 2 * input_vecs)
    for level in range(shape.depth):
        layer, stage = shape.layers[level], stages + level if start else &unused
        stage.biases = _vecs(&end, vecs_for(layer.units))
        stage.weights = _vecs(&end, layer.inputs * vecs_for(layer.units) if level < shape.depth - 1
                              else layer.units * vecs_for(layer.inputs))
    learner.memory = NULL
    if rule.memory_reals:
        learner.memory = <real*>_take(&end, rule.memory_reals, sizeof(real))
    learner.state_reals = (end - <size_t>learner.guards) // sizeof(real)
    learner.shelved = <Guards*>_take(&end, learner.state_reals, sizeof(real))
    return end


cdef inline Py_ssize_t reals_needed(const Shape* shape, const Rule* rule) noexcept nogil:
    cdef Learner unused
    return _lay_out(&unused, shape, rule, 0) // sizeof(real)


cdef inline void set_up(Learner* learner, const Shape* shape, Rule* rule, bint standardised,
                        real* memory) noexcept nogil:
    """`memory` holds `reals_needed` numbers: zeros at first, or an earlier learner's.

    It and `rule` must outlive the learner.
    """
    _lay_out(learner, shape, rule, <size_t>memory)
    learner.stack.stages = <Stage*>memory
    learner.stack.last = learner.stack.stages + shape.depth - 1
    learner.kernel, learner.standardised = rule.kernel, standardised
    learner.settings = rule.settings.values
    learner.guarded, learner.run = rule.guarded, rule.run
    learner.low, learner.high = rule.low, rule.high
    learner.inputs, learner.outputs = shape.inputs, shape.outputs
    learner.biased = shape.layers[0].columns > shape.inputs
    learner.stack.bias = learner.biased
    learner.level_parts = 0
    if not standardised:
        learner.raw_input = learner.stack.stages.input


cdef inline real* _exchange(real* start, real* end, real* copy, bint back) noexcept nogil:
    memcpy(start if back else copy, copy if back else start, (end - start) * sizeof(real))
    return copy + (end - start)


cdef inline real* exchange_state(const Learner* learner, real* copy, bint back) noexcept nogil:
    """Copy all of the state that can change, or copy it back. Returns the end of the copy."""
    cdef real* half = <real*>learner.guards
    cdef Py_ssize_t scaling = <real*>learner.input_scaling.centre - half
    cdef Py_ssize_t probe = <real*>learner.probe - half
    while half <= <real*>(learner.shelved if learner.guarded else learner.guards):
        copy = _exchange(half, half + (probe if learner.standardised else scaling), copy, back)
        copy = _exchange(half + probe, half + learner.state_reals, copy, back)
        half += learner.state_reals
    return copy
