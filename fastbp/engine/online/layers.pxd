# A network that takes one sample at a time.
#
# A hidden layer runs across its units: it stores, for each vector of units, the weights from
# every input. The output layer, which is narrow, runs across its inputs: it stores a row per unit.

from libc.math cimport isfinite

from fastbp.engine.maths.simd cimport LANES, lane_of, mul_add, real, splat, vec
from fastbp.engine.network.activation cimport Activation, activated, slope
from fastbp.engine.online.lines cimport add_scaled, inner, power_of

cdef struct Stage:
    # A layer, with its part of the sample in hand.
    Py_ssize_t inputs, units, input_vecs, unit_vecs
    Activation activation
    bint lifts_zero  # whether a net input of 0 gives another output, as the padding must not
    vec* weights
    vec* biases
    vec* input
    vec* net
    vec* output
    vec* delta  # of the direction in which the network's output is to move
    vec* tangent
    real power  # of the input, the bias's included

cdef struct Stack:
    Stage* stages
    Stage* last
    real bias  # the power of a bias's input: 0 if there are no biases


cdef inline void _combine(const Stage* stage, Py_ssize_t v, int width, const vec* values,
                          vec* sums) noexcept nogil:
    """Add the weighted `values` to `sums`, for one or two vectors of hidden units from `v` on."""
    cdef const real* z = <const real*>values
    cdef Py_ssize_t inputs = stage.inputs, i, k
    cdef const vec* weights = stage.weights + v * inputs
    cdef vec odd[2]
    odd[0] = odd[1] = splat(0)
    for i in range(0, inputs - 1, 2):
        for k in range(width):
            sums[k] = mul_add(splat(z[i]), weights[k * inputs + i], sums[k])
            odd[k] = mul_add(splat(z[i + 1]), weights[k * inputs + i + 1], odd[k])
    for k in range(width):
        if inputs & 1:
            sums[k] = mul_add(splat(z[inputs - 1]), weights[(k + 1) * inputs - 1], sums[k])
        sums[k] = sums[k] + odd[k]


cdef inline void _fire(const Stage* stage, Py_ssize_t v, int width) noexcept nogil:
    cdef vec nets[2]
    cdef int k
    for k in range(width):
        nets[k] = stage.biases[v + k]
    _combine(stage, v, width, stage.input, nets)
    for k in range(width):
        stage.net[v + k] = nets[k]
        stage.output[v + k] = activated(stage.activation, nets[k])


cdef inline vec* row_of(const Stage* last, Py_ssize_t unit) noexcept nogil:
    return last.weights + unit * last.input_vecs


cdef inline real output_slope(const Stage* last, Py_ssize_t unit) noexcept nogil:
    return lane_of(slope(last.activation, splat((<real*>last.net)[unit]),
                         splat((<real*>last.output)[unit])), 0)


cdef inline void forward(const Stack* stack) noexcept nogil:
    cdef const Stage* stage = stack.stages
    cdef Py_ssize_t v, unit
    cdef real net
    while stage != stack.last:
        for v in range(0, stage.unit_vecs - 1, 2):
            _fire(stage, v, 2)
        if stage.unit_vecs & 1:
            _fire(stage, stage.unit_vecs - 1, 1)
        if stage.lifts_zero:
            for unit in range(stage.units, stage.unit_vecs * LANES):
                (<real*>stage.output)[unit] = 0
        stage += 1
    for unit in range(stage.units):
        net = inner(row_of(stage, unit), 1, stage.input, stage.input_vecs)
        net += (<real*>stage.biases)[unit]
        (<real*>stage.net)[unit] = net
        (<real*>stage.output)[unit] = lane_of(activated(stage.activation, splat(net)), 0)


cdef inline real backward(const Stack* stack, real output_power) noexcept nogil:
    """Spread the output deltas, whose power is given, and return ‖gradient‖² = Σ ‖s‖² (‖z‖² + b).

    The first stage's `power` must be set.
    """
    cdef Stage* stage = stack.last
    cdef const Stage* before
    cdef Py_ssize_t v, j
    cdef real total = 0, delta_power = output_power
    cdef vec pull
    while stage != stack.stages:
        before = stage - 1
        stage.power = power_of(stage.input, stage.input_vecs) + stack.bias
        total += delta_power * stage.power
        if stage != stack.last:
            for j in range(stage.inputs):
                (<real*>before.delta)[j] = inner(stage.weights + j, stage.inputs, stage.delta,
                                                 stage.unit_vecs)
        for v in range(before.unit_vecs):
            if stage == stack.last:
                pull = splat(0)
                for j in range(stage.units):
                    pull = mul_add(splat((<real*>stage.delta)[j]), row_of(stage, j)[v], pull)
            else:
                pull = before.delta[v]
            before.delta[v] = pull * slope(before.activation, before.net[v], before.output[v])
        delta_power = power_of(before.delta, before.unit_vecs)
        stage -= 1
    return total + delta_power * stage.power


cdef inline void push_forward(const Stack* stack) noexcept nogil:
    """Leave in the last `tangent` how fast the output units' net inputs follow the gradient."""
    cdef const Stage* stage = stack.stages
    cdef Py_ssize_t v, unit
    cdef vec moved
    cdef real* tangent = <real*>stack.last.tangent
    while stage != stack.last:
        for v in range(stage.unit_vecs):
            moved = stage.delta[v] * splat(stage.power)
            if stage != stack.stages:
                _combine(stage, v, 1, (stage - 1).tangent, &moved)
            stage.tangent[v] = moved * slope(stage.activation, stage.net[v], stage.output[v])
        stage += 1
    for unit in range(stage.units):
        tangent[unit] = (<real*>stage.delta)[unit] * stage.power
        if stage != stack.stages:
            tangent[unit] += inner(row_of(stage, unit), 1, (stage - 1).tangent, stage.input_vecs)


cdef inline void _move_units(const Stage* stage, Py_ssize_t v, int width, real distance,
                             real bias) noexcept nogil:
    cdef const real* z = <const real*>stage.input
    cdef Py_ssize_t inputs = stage.inputs, i, k
    cdef vec* weights = stage.weights + v * inputs
    cdef vec pulls[2]
    cdef vec value
    for k in range(width):
        pulls[k] = stage.delta[v + k] * splat(distance)
        stage.biases[v + k] = mul_add(splat(bias), pulls[k], stage.biases[v + k])
    for i in range(inputs):
        value = splat(z[i])
        for k in range(width):
            weights[k * inputs + i] = mul_add(value, pulls[k], weights[k * inputs + i])


cdef inline bint can_move(const Stack* stack, real distance) noexcept nogil:
    """`move` multiplies by the inputs last, so tiny ones do not keep it from overflowing."""
    cdef const Stage* stage = stack.stages
    cdef Py_ssize_t unit
    while stage <= stack.last:
        for unit in range(stage.units):
            if not isfinite((<real*>stage.delta)[unit] * distance):
                return False
        stage += 1
    return True


cdef inline void move(const Stack* stack, real distance) noexcept nogil:
    """Add `distance` times the gradient to the weights."""
    cdef const Stage* stage = stack.stages
    cdef Py_ssize_t v, unit
    cdef real pull
    while stage != stack.last:
        for v in range(0, stage.unit_vecs - 1, 2):
            _move_units(stage, v, 2, distance, stack.bias)
        if stage.unit_vecs & 1:
            _move_units(stage, stage.unit_vecs - 1, 1, distance, stack.bias)
        stage += 1
    for unit in range(stage.units):
        pull = (<real*>stage.delta)[unit] * distance
        add_scaled(pull, stage.input, stage.input_vecs, row_of(stage, unit))
        (<real*>stage.biases)[unit] += stack.bias * pull


cdef inline real* first_weight(const Stage* hidden, Py_ssize_t unit) noexcept nogil:
    """The unit's others follow LANES apart."""
    return <real*>(hidden.weights + unit // LANES * hidden.inputs) + unit % LANES


cdef inline void exchange(real* own, real* other, bint load) noexcept nogil:
    if load:
        own[0] = other[0]
    else:
        other[0] = own[0]


cdef inline void exchange_weights(const Stack* stack, bint biased, real* flat,
                                  bint load) noexcept nogil:
    """Copy the weights from the flat order if `load`, and otherwise to it."""
    cdef const Stage* stage = stack.stages
    cdef Py_ssize_t unit, i, step
    cdef real* first
    while stage <= stack.last:
        for unit in range(stage.units):
            if stage == stack.last:
                first, step = <real*>row_of(stage, unit), 1
            else:
                first, step = first_weight(stage, unit), LANES
            for i in range(stage.inputs):
                exchange(first + i * step, flat + i, load)
            if biased:
                exchange(<real*>stage.biases + unit, flat + stage.inputs, load)
            flat += stage.inputs + biased
        stage += 1
