# Error and gradient of a tiny network, one trial per SIMD lane.
#
# LANE_ROWS rows go through each unit together: they share the loads of the weights, and their
# chains of dependent instructions overlap. "Rows" below are arrays of LANE_ROWS vectors.

cimport fastbp.engine.losses as losses
from fastbp.engine.activations cimport LINEAR, LOGISTIC, TANH, Activation, activated, slope
from fastbp.engine.simd cimport mul_add, splat, vec
from fastbp.engine.task cimport LANE_ROWS, Data, Layer, Task, block_at
from fastbp.engine.workspace cimport Point, Workspace, inputs_of


cdef inline vec _sum_rows(const vec* rows) noexcept nogil:
    return (rows[0] + rows[1]) + (rows[2] + rows[3])


cdef inline void _start_nets(Layer layer, const vec* weights, vec* nets) noexcept nogil:
    cdef vec bias = weights[layer.inputs] if layer.columns > layer.inputs else splat(0)
    cdef int r
    for r in range(LANE_ROWS):
        nets[r] = bias


cdef inline void _add_rows(vec weight, const vec* rows, vec* sums) noexcept nogil:
    cdef int r
    for r in range(LANE_ROWS):
        sums[r] = mul_add(weight, rows[r], sums[r])


cdef inline void _unit_outputs(Layer layer, Activation activation, const vec* weights,
                               const vec* inputs, vec* outputs) noexcept nogil:
    cdef vec nets[LANE_ROWS]
    cdef Py_ssize_t i
    _start_nets(layer, weights, nets)
    for i in range(layer.inputs):
        _add_rows(weights[i], inputs + i * LANE_ROWS, nets)
    for i in range(LANE_ROWS):
        outputs[i] = activated(activation, nets[i])


cdef inline void _add_weight_gradient(const vec* delta, const vec* rows, bint add,
                                      vec* gradient) noexcept nogil:
    cdef vec total = gradient[0] if add else splat(0)
    cdef int r
    for r in range(LANE_ROWS):
        total = mul_add(delta[r], rows[r], total)
    gradient[0] = total


cdef inline void _add_bias_gradient(Layer layer, const vec* delta, bint add,
                                    vec* gradient) noexcept nogil:
    cdef vec total = _sum_rows(delta)
    if layer.columns > layer.inputs:
        gradient[layer.inputs] = gradient[layer.inputs] + total if add else total


cdef inline void _add_unit_gradient(Layer layer, const vec* delta, const vec* inputs, bint add,
                                    vec* gradient) noexcept nogil:
    cdef Py_ssize_t i
    _add_bias_gradient(layer, delta, add, gradient)
    for i in range(layer.inputs):
        _add_weight_gradient(delta, inputs + i * LANE_ROWS, add, gradient + i)


cdef inline void _hidden_delta(Layer above, Activation activation, const vec* weights,
                               const vec* deltas, const vec* outputs, vec* delta) noexcept nogil:
    """`weights` is the first of those from this unit to the layer above."""
    cdef vec sums[LANE_ROWS]
    cdef Py_ssize_t k
    for k in range(LANE_ROWS):
        sums[k] = weights[0] * deltas[k]
    for k in range(1, above.units):
        _add_rows(weights[k * above.columns], deltas + k * LANE_ROWS, sums)
    for k in range(LANE_ROWS):
        delta[k] = sums[k] * slope(activation, outputs[k])


cdef inline vec _score(const Task* task, const vec* block, vec* nets, Py_ssize_t units, bint plain,
                       vec* deltas) noexcept nogil:
    """`plain` promises linear outputs, and so squared errors."""
    cdef vec row_losses[LANE_ROWS]
    cdef losses.Outputs out = losses.outputs_of(task, block, nets, LANE_ROWS)
    out.units, out.span = units, LANE_ROWS  # as constants, where the caller has them
    if plain:
        out.activation = LINEAR
    losses.score(&out, deltas, row_losses)
    return _sum_rows(row_losses)


cdef inline vec _any_block(const Task* task, Workspace* work, const vec* block, const vec* weights,
                           bint add, vec* gradient) noexcept nogil:
    cdef int level, last = task.shape.depth - 1
    cdef Layer layer
    cdef Py_ssize_t k
    cdef const vec* inputs
    cdef vec* deltas = work.deltas[last % 2]
    cdef vec error
    for level in range(last + 1):
        layer, inputs = task.shape.layers[level], inputs_of(work, block, level)
        for k in range(layer.units):
            _unit_outputs(layer, LINEAR if level == last else layer.activation,
                          weights + layer.offset + k * layer.columns, inputs,
                          work.outputs[level] + k * LANE_ROWS)
    error = _score(task, block, work.outputs[last], task.shape.outputs, False, deltas)
    for level in range(last if gradient != NULL else -1, -1, -1):
        layer, inputs = task.shape.layers[level], inputs_of(work, block, level)
        deltas = work.deltas[level % 2]
        for k in range(layer.inputs if level else 0):
            _hidden_delta(layer, task.shape.layers[level - 1].activation,
                          weights + layer.offset + k, deltas, inputs + k * LANE_ROWS,
                          work.deltas[(level - 1) % 2] + k * LANE_ROWS)
        for k in range(layer.units):
            _add_unit_gradient(layer, deltas + k * LANE_ROWS, inputs, add,
                               gradient + layer.offset + k * layer.columns)
    return error


cdef inline void _fill_hidden(Layer layer, const vec* block, const vec* weights,
                              vec* hidden) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(layer.units):
        _unit_outputs(layer, layer.activation, weights + k * layer.columns, block,
                      hidden + k * LANE_ROWS)


cdef inline vec _finish_shallow(const Task* task, Layer first, Layer top, const vec* block,
                                const vec* hidden, const vec* weights, bint add,
                                vec* gradient) noexcept nogil:
    """The same sums as `_any_block` from the hidden layer on, with the deltas in registers."""
    cdef vec nets[LANE_ROWS]
    cdef vec top_delta[LANE_ROWS]
    cdef vec rows[LANE_ROWS]
    cdef vec delta[LANE_ROWS]
    cdef vec error
    cdef Py_ssize_t k, r
    _unit_outputs(top, LINEAR, weights + top.offset, hidden, nets)
    error = _score(task, block, nets, 1, top.activation == LINEAR, top_delta)
    _add_bias_gradient(top, top_delta, add, gradient + top.offset)
    for k in range(first.units):
        for r in range(LANE_ROWS):
            rows[r] = hidden[k * LANE_ROWS + r]
        _hidden_delta(top, first.activation, weights + top.offset + k, top_delta, rows, delta)
        _add_unit_gradient(first, delta, block, add, gradient + k * first.columns)
        _add_weight_gradient(top_delta, rows, add, gradient + top.offset + k)
    return error


cdef inline void _shallow_block(const Task* task, Layer first, Layer top, vec* hidden,
                                const vec* block, bint add, Point* points,
                                int count) noexcept nogil:
    """All activations come first: they wait on nothing."""
    cdef Py_ssize_t k, room = first.units * LANE_ROWS
    for k in range(count):
        _fill_hidden(first, block, points[k].weights, hidden + k * room)
    for k in range(count):
        points[k].error = points[k].error + _finish_shallow(
            task, first, top, block, hidden + k * room, points[k].weights, add, points[k].gradient)


cdef inline void _shallow(const Task* task, Activation activation, Py_ssize_t known_inputs,
                          vec* hidden, Point* points, int count) noexcept nogil:
    """One hidden layer and one output. `known_inputs` promises biases and a linear output too."""
    cdef Layer first = task.shape.layers[0], top = task.shape.layers[1]
    cdef Py_ssize_t index
    first.activation, top.units, top.inputs = activation, 1, first.units
    if known_inputs:
        first.inputs, first.columns = known_inputs, known_inputs + 1
        top.activation, top.columns = LINEAR, top.inputs + 1
        _shallow_block(task, first, top, hidden, task.training.blocks, False, points, count)
    for index in range(known_inputs != 0, (task.training.rows + LANE_ROWS - 1) // LANE_ROWS):
        _shallow_block(task, first, top, hidden, block_at(task, &task.training, index), index > 0,
                       points, count)


cdef inline void _shallow_by_inputs(const Task* task, Activation activation, vec* hidden,
                                    Point* points, int count) noexcept nogil:
    """With so few inputs their loops cost as much as their sums, unless the count is a constant."""
    cdef Layer first = task.shape.layers[0]
    cdef bint usual = first.columns > first.inputs and task.shape.layers[1].activation == LINEAR
    if usual and first.inputs == 1:
        _shallow(task, activation, 1, hidden, points, count)
    elif usual and first.inputs == 2:
        _shallow(task, activation, 2, hidden, points, count)
    elif usual and first.inputs == 3:
        _shallow(task, activation, 3, hidden, points, count)
    else:
        _shallow(task, activation, 0, hidden, points, count)


cdef inline void evaluate(const Task* task, const Data* data, Workspace* work, Point* points,
                          int count) noexcept nogil:
    """The loss summed over the rows, and its gradient unless that is NULL."""
    cdef Activation activation = task.shape.layers[0].activation
    cdef bint shallow = task.shape.depth == 2 and task.shape.outputs == 1 and data == &task.training
    cdef Py_ssize_t index, k
    for k in range(count):
        points[k].error = splat(0)
    if shallow and activation == TANH:
        _shallow_by_inputs(task, TANH, work.outputs[0], points, count)
    elif shallow and activation == LOGISTIC:
        _shallow_by_inputs(task, LOGISTIC, work.outputs[0], points, count)
    else:
        for index in range((data.rows + LANE_ROWS - 1) // LANE_ROWS):
            for k in range(count):
                points[k].error = points[k].error + _any_block(
                    task, work, block_at(task, data, index), points[k].weights, index > 0,
                    points[k].gradient)
