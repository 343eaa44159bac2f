# Error and gradient of a tiny network, one trial per SIMD lane.
#
# LANE_ROWS rows go through each layer together: they share the loads of the weights, and their
# chains of dependent instructions overlap.

cimport fastbp.engine.losses as losses
from fastbp.engine.activations cimport LINEAR, Activation, activated, slope
from fastbp.engine.simd cimport mul_add, splat, vec
from fastbp.engine.task cimport LANE_ROWS, Data, Layer, Task, block_at
from fastbp.engine.workspace cimport Workspace, inputs_of


cdef inline void _forward(Layer layer, Activation activation, const vec* weights,
                          const vec* inputs, vec* outputs) noexcept nogil:
    cdef vec nets[LANE_ROWS]
    cdef vec bias = splat(0)
    cdef Py_ssize_t unit, i, r
    for unit in range(layer.units):
        if layer.columns > layer.inputs:
            bias = weights[layer.inputs]
        for r in range(LANE_ROWS):
            nets[r] = bias
        for i in range(layer.inputs):
            for r in range(LANE_ROWS):
                nets[r] = mul_add(weights[i], inputs[i * LANE_ROWS + r], nets[r])
        for r in range(LANE_ROWS):
            outputs[unit * LANE_ROWS + r] = activated(activation, nets[r])
        weights += layer.columns


cdef inline void _add_gradient(Layer layer, const vec* inputs, const vec* deltas, bint add,
                               vec* gradient) noexcept nogil:
    cdef vec delta[LANE_ROWS]
    cdef vec total
    cdef Py_ssize_t unit, i, r
    for unit in range(layer.units):
        for r in range(LANE_ROWS):
            delta[r] = deltas[unit * LANE_ROWS + r]
        for i in range(layer.inputs):
            total = gradient[i] if add else splat(0)
            for r in range(LANE_ROWS):
                total = mul_add(delta[r], inputs[i * LANE_ROWS + r], total)
            gradient[i] = total
        if layer.columns > layer.inputs:
            total = _sum_rows(delta)
            gradient[layer.inputs] = gradient[layer.inputs] + total if add else total
        gradient += layer.columns


cdef inline void _backward(Layer layer, Activation before, const vec* weights, const vec* inputs,
                           const vec* deltas, vec* earlier) noexcept nogil:
    cdef vec sums[LANE_ROWS]
    cdef Py_ssize_t unit, i, r
    for i in range(layer.inputs):
        for r in range(LANE_ROWS):
            sums[r] = weights[i] * deltas[r]
        for unit in range(1, layer.units):
            for r in range(LANE_ROWS):
                sums[r] = mul_add(weights[unit * layer.columns + i], deltas[unit * LANE_ROWS + r],
                                  sums[r])
        for r in range(LANE_ROWS):
            earlier[i * LANE_ROWS + r] = sums[r] * slope(before, inputs[i * LANE_ROWS + r])


cdef inline vec _sum_rows(const vec* rows) noexcept nogil:
    return (rows[0] + rows[1]) + (rows[2] + rows[3])


cdef inline vec evaluate(const Task* task, const Data* data, Workspace* work, const vec* weights,
                         vec* gradient) noexcept nogil:
    """The loss summed over the rows, and its gradient unless that is NULL."""
    cdef const Layer* layers = task.shape.layers
    cdef int level, last = task.shape.depth - 1
    cdef vec error = splat(0)
    cdef const vec* block
    cdef const vec* inputs
    cdef losses.Outputs out
    cdef Py_ssize_t index
    for index in range((data.rows + LANE_ROWS - 1) // LANE_ROWS):
        block = block_at(task, data, index)
        inputs = block
        for level in range(last + 1):
            _forward(layers[level], LINEAR if level == last else layers[level].activation,
                     weights + layers[level].offset, inputs, work.outputs[level])
            inputs = work.outputs[level]
        out = losses.outputs_of(task, block, work.outputs[last], LANE_ROWS)
        losses.score(&out, work.deltas[last % 2], work.row_losses)
        error = error + _sum_rows(work.row_losses)
        if gradient == NULL:
            continue
        for level in range(last, -1, -1):
            inputs = inputs_of(work, block, level)
            if level:
                _backward(layers[level], layers[level - 1].activation,
                          weights + layers[level].offset, inputs, work.deltas[level % 2],
                          work.deltas[(level - 1) % 2])
            _add_gradient(layers[level], inputs, work.deltas[level % 2], index > 0,
                          gradient + layers[level].offset)
    return error
