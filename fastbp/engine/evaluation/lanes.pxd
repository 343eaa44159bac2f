# Error and gradient of a tiny network, one trial per SIMD lane.
#
# LANE_ROWS rows go through each unit together: they share the loads of the weights, and their
# chains of dependent instructions overlap. "Rows" below are arrays of LANE_ROWS vectors.

cimport fastbp.engine.network.loss as losses
from fastbp.engine.evaluation.problem cimport (
    LANE_ROWS, Data, Problem, Strand, add_strand, block_vecs, strand_at,
)
from fastbp.engine.evaluation.workspace cimport INTERLEAVED, Point, Workspace, inputs_of, outputs_of
from fastbp.engine.maths.simd cimport COMPACT_CODE, mul_add, read_weights_anew, splat, vec
from fastbp.engine.network.activation cimport (
    LINEAR, LOGISTIC, TANH, Activation, activate, activated, slope, slope_reads_net,
)
from fastbp.engine.network.outputs cimport Outputs
from fastbp.engine.network.shape cimport Layer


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
    read_weights_anew()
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
                               const vec* deltas, const vec* nets, const vec* outputs,
                               vec* delta) noexcept nogil:
    """`weights` is the first of those from this unit to the layer above."""
    cdef vec sums[LANE_ROWS]
    cdef Py_ssize_t k
    read_weights_anew()
    for k in range(LANE_ROWS):
        sums[k] = weights[0] * deltas[k]
    for k in range(1, above.units):
        _add_rows(weights[k * above.columns], deltas + k * LANE_ROWS, sums)
    for k in range(LANE_ROWS):
        delta[k] = sums[k] * slope(activation, nets[k], outputs[k])


cdef inline vec _score(losses.Loss loss, Outputs out, vec* deltas) noexcept nogil:
    cdef vec row_losses[LANE_ROWS]
    out.span = LANE_ROWS
    losses.score(loss, &out, deltas, row_losses)
    return _sum_rows(row_losses)


cdef inline Outputs forward(const Problem* problem, Workspace* work, const vec* block,
                            const vec* weights) noexcept nogil:
    """Everything up to the net inputs of the output layer."""
    cdef int level, last = problem.shape.depth - 1
    cdef Layer layer
    cdef Py_ssize_t k
    for level in range(last + 1):
        layer = problem.shape.layers[level]
        for k in range(layer.units):
            _unit_outputs(layer, LINEAR, weights + layer.offset + k * layer.columns,
                          inputs_of(work, block, level), work.nets[level] + k * LANE_ROWS)
        if level < last:
            activate(layer.activation, work.nets[level], work.outputs[level],
                     layer.units * LANE_ROWS)
    return outputs_of(problem, work, block, LANE_ROWS)


cdef inline void backward(const Problem* problem, Workspace* work, const vec* weights,
                          int level) noexcept nogil:
    """From the deltas of layer `level` to those of the layer before it."""
    cdef Layer layer = problem.shape.layers[level]
    cdef Py_ssize_t k
    for k in range(layer.inputs):
        _hidden_delta(layer, problem.shape.layers[level - 1].activation, weights + layer.offset + k,
                      work.deltas[level % 2], work.nets[level - 1] + k * LANE_ROWS,
                      work.outputs[level - 1] + k * LANE_ROWS,
                      work.deltas[(level - 1) % 2] + k * LANE_ROWS)


cdef inline vec _any_block(const Problem* problem, Workspace* work, const vec* block,
                           const vec* weights, bint add, vec* gradient) noexcept nogil:
    cdef int level, last = problem.shape.depth - 1
    cdef Layer layer
    cdef Py_ssize_t k
    cdef vec error = _score(problem.loss, forward(problem, work, block, weights),
                            work.deltas[last % 2])
    for level in range(last if gradient != NULL else -1, -1, -1):
        layer = problem.shape.layers[level]
        if level:
            backward(problem, work, weights, level)
        for k in range(layer.units):
            _add_unit_gradient(layer, work.deltas[level % 2] + k * LANE_ROWS,
                               inputs_of(work, block, level), add,
                               gradient + layer.offset + k * layer.columns)
    return error


cdef inline void _fill_hidden(Layer layer, const vec* block, const vec* weights,
                              vec* hidden) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(layer.units):
        _unit_outputs(layer, layer.activation, weights + k * layer.columns, block,
                      hidden + k * LANE_ROWS)


cdef inline vec _finish_shallow(const Problem* problem, Layer first, Layer top, losses.Loss loss,
                                const vec* block, const vec* hidden, const vec* weights, bint add,
                                vec* gradient) noexcept nogil:
    """The same sums as `_any_block` from the hidden layer on, with the deltas in registers."""
    cdef vec nets[LANE_ROWS]
    cdef vec top_delta[LANE_ROWS]
    cdef vec rows[LANE_ROWS]
    cdef vec delta[LANE_ROWS]
    cdef const vec* targets = block + (first.inputs + 1) * LANE_ROWS
    cdef vec error
    cdef Py_ssize_t k, r
    _unit_outputs(top, LINEAR, weights + top.offset, hidden, nets)
    error = _score(loss, Outputs(&nets[0], &nets[0], targets, targets + LANE_ROWS, 1, LANE_ROWS,
                                 LANE_ROWS, top.activation, False, problem.quantile), top_delta)
    if gradient == NULL:
        return error
    _add_bias_gradient(top, top_delta, add, gradient + top.offset)
    for k in range(first.units):
        for r in range(LANE_ROWS):
            rows[r] = hidden[k * LANE_ROWS + r]
        _hidden_delta(top, first.activation, weights + top.offset + k, top_delta, rows, rows, delta)
        _add_unit_gradient(first, delta, block, add, gradient + k * first.columns)
        _add_weight_gradient(top_delta, rows, add, gradient + top.offset + k)
    return error


cdef inline void _shallow_block(const Problem* problem, Layer first, Layer top, losses.Loss loss,
                                vec* hidden, const vec* block, bint add, Point* points,
                                int count) noexcept nogil:
    """All activations come first: they wait on nothing."""
    cdef Py_ssize_t k, room = first.units * LANE_ROWS
    for k in range(count):
        _fill_hidden(first, block, points[k].weights, hidden + k * room)
    for k in range(count):
        points[k].error = points[k].error + _finish_shallow(
            problem, first, top, loss, block, hidden + k * room, points[k].weights, add,
            points[k].gradient)


cdef inline void _shallow(const Problem* problem, Activation activation, Py_ssize_t known_inputs,
                          Strand strand, vec* hidden, Point* points,
                          int count) noexcept nogil:
    """One hidden layer and one output. `known_inputs` promises biases and least squares."""
    cdef Layer first = problem.shape.layers[0], top = problem.shape.layers[1]
    cdef losses.Loss loss = problem.loss
    cdef bint first_apart = known_inputs != 0 and not COMPACT_CODE
    cdef Py_ssize_t index
    first.activation, top.units, top.inputs = activation, 1, first.units
    if known_inputs:
        first.inputs, first.columns = known_inputs, known_inputs + 1
        top.activation, top.columns, loss = LINEAR, top.inputs + 1, losses.SQUARED
    if first_apart:
        _shallow_block(problem, first, top, loss, hidden, strand.blocks, False, points, count)
    for index in range(first_apart, strand.count):
        _shallow_block(problem, first, top, loss, hidden,
                       strand.blocks + index * (first.inputs + 3) * LANE_ROWS, index > 0, points,
                       count)


cdef inline void _shallow_by_inputs(const Problem* problem, Activation activation, Strand strand,
                                    vec* hidden, Point* points, int count) noexcept nogil:
    """With so few inputs their loops cost as much as their sums, unless the count is a constant."""
    cdef Layer first = problem.shape.layers[0]
    cdef bint usual = (first.columns > first.inputs and problem.loss == losses.SQUARED
                       and problem.shape.layers[1].activation == LINEAR)
    if usual and first.inputs == 1:
        _shallow(problem, activation, 1, strand, hidden, points, count)
    elif usual and first.inputs == 2:
        _shallow(problem, activation, 2, strand, hidden, points, count)
    elif usual and first.inputs == 3:
        _shallow(problem, activation, 3, strand, hidden, points, count)
    else:
        _shallow(problem, activation, 0, strand, hidden, points, count)


cdef inline void _evaluate_strand(const Problem* problem, Strand strand, Workspace* work,
                                  Point* points, int count) noexcept nogil:
    cdef Activation activation = problem.shape.layers[0].activation
    cdef bint shallow = (problem.shape.depth == 2 and problem.shape.outputs == 1
                         and not slope_reads_net(problem.shape.layers[1].activation))
    cdef Py_ssize_t index, k
    for k in range(count):
        points[k].error = splat(0)
    if shallow and activation == TANH:
        _shallow_by_inputs(problem, TANH, strand, work.outputs[0], points, count)
    elif shallow and activation == LOGISTIC:
        _shallow_by_inputs(problem, LOGISTIC, strand, work.outputs[0], points, count)
    else:
        for index in range(strand.count):
            for k in range(count):
                points[k].error = points[k].error + _any_block(
                    problem, work, strand.blocks + index * block_vecs(problem), points[k].weights,
                    index > 0, points[k].gradient)


cdef inline void evaluate(const Problem* problem, const Data* data, Workspace* work, Point* points,
                          int count) noexcept nogil:
    """The loss summed over the rows, and its gradient unless that is NULL."""
    cdef Point parts[INTERLEAVED]
    cdef Py_ssize_t first = 0, j, k, n = 0 if points.gradient == NULL else problem.space.vecs
    cdef bint adds_all = data.spread or (COMPACT_CODE and data.strand < data.count)
    if not adds_all:
        _evaluate_strand(problem, strand_at(problem, data, 0), work, points, count)
        first = data.strand
    for k in range(count if first < data.count else 0):
        parts[k].weights, parts[k].gradient = points[k].weights, work.spare + k * n if n else NULL
        if adds_all:
            points[k].error = splat(0)
            for j in range(n):
                points[k].gradient[j] = splat(-0.0)  # which changes no sum, not even -0
    while first < data.count:
        _evaluate_strand(problem, strand_at(problem, data, first), work, parts, count)
        for k in range(count):
            add_strand(data, &parts[k].error, 1, &points[k].error)
            add_strand(data, parts[k].gradient, n, points[k].gradient)
        first += data.strand
