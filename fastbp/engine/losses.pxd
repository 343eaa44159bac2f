# Losses and their derivatives over one block of rows, in either layout.

from fastbp.engine.activations cimport LINEAR, SOFTMAX, Activation, activate_columns, slope
from fastbp.engine.simd cimport (
    absolute, maximum, mul_add, mul_sub, splat, square_root, vec, vec_exp, vec_log1p, vec_logistic,
)
from fastbp.engine.task cimport Task, row_weights_of, targets_of

cdef struct Outputs:
    # Each array has one column of `span` vectors per unit, of which `vecs` are in use.
    vec* nets  # the output layer's net inputs; a loss may overwrite them
    const vec* targets
    const vec* row_weights
    Py_ssize_t units, span, vecs
    Activation activation
    bint cross_entropy


cdef inline Outputs outputs_of(const Task* task, const vec* block, vec* nets,
                               Py_ssize_t vecs) noexcept nogil:
    return Outputs(nets, targets_of(task, block), row_weights_of(task, block), task.shape.outputs,
                   task.span, vecs, task.shape.layers[task.shape.depth - 1].activation,
                   task.cross_entropy)


cdef inline void _squared(const Outputs* out, Activation activation, vec* deltas,
                          vec* row_losses) noexcept nogil:
    cdef const vec* outputs = out.nets
    cdef const vec* targets = out.targets
    cdef Py_ssize_t v, unit, at, units = out.units, span = out.span
    cdef vec miss, row_weight, weighted, total
    activate_columns(activation, out.nets, units, span, out.vecs)
    for v in range(out.vecs):
        total, row_weight = splat(0), out.row_weights[v]
        for unit in range(units):
            at = unit * span + v
            miss = outputs[at] - targets[at]
            weighted = miss * row_weight
            total = mul_add(miss, weighted, total)
            deltas[at] = weighted * slope(activation, outputs[at])
        row_losses[v] = splat(0.5) * total


cdef inline void _logistic_entropy(const Outputs* out, vec* deltas, vec* row_losses) noexcept nogil:
    cdef Py_ssize_t v, unit, at
    cdef vec net, total
    for v in range(out.vecs):
        total = splat(0)
        for unit in range(out.units):
            at = unit * out.span + v
            net = out.nets[at]
            total = total + (mul_sub(out.targets[at], net, maximum(splat(0), net))
                             + vec_log1p(vec_exp(-absolute(net))))
            deltas[at] = (vec_logistic(net) - out.targets[at]) * out.row_weights[v]
        row_losses[v] = total * out.row_weights[v]


cdef inline vec exponentiate(vec* nets, Py_ssize_t units, Py_ssize_t span,
                             vec* powers) noexcept nogil:
    """The stable heart of softmax: shift `nets` to a top of zero, and sum their exponentials."""
    cdef Py_ssize_t unit
    cdef vec top = nets[0], total = splat(0)
    for unit in range(1, units):
        top = maximum(top, nets[unit * span])
    for unit in range(units):
        nets[unit * span] = nets[unit * span] - top
        powers[unit * span] = vec_exp(nets[unit * span])
        total = total + powers[unit * span]
    return total


cdef inline void _softmax_entropy(const Outputs* out, vec* deltas, vec* row_losses) noexcept nogil:
    cdef Py_ssize_t v, unit, at
    cdef vec total, mass, loss, share
    for v in range(out.vecs):
        total = exponentiate(out.nets + v, out.units, out.span, deltas + v)
        mass = splat(0)
        loss = splat(0)
        for unit in range(out.units):
            at = unit * out.span + v
            mass = mass + out.targets[at]
            loss = mul_sub(out.targets[at], out.nets[at], loss)
        row_losses[v] = mul_add(mass, vec_log1p(total - splat(1)), loss) * out.row_weights[v]
        share = mass / total
        for unit in range(out.units):
            at = unit * out.span + v
            deltas[at] = mul_add(deltas[at], share, -out.targets[at]) * out.row_weights[v]


cdef inline void score(const Outputs* out, vec* deltas, vec* row_losses) noexcept nogil:
    """Each row's weighted loss, and its derivatives by the net inputs."""
    if out.activation == LINEAR:
        _squared(out, LINEAR, deltas, row_losses)
    elif not out.cross_entropy:
        _squared(out, out.activation, deltas, row_losses)
    elif out.activation == SOFTMAX:
        _softmax_entropy(out, deltas, row_losses)
    else:
        _logistic_entropy(out, deltas, row_losses)


cdef inline void finish_outputs(const Outputs* out) noexcept nogil:
    """Replace the net inputs by the network's outputs."""
    cdef Py_ssize_t v, unit
    cdef vec total
    activate_columns(out.activation, out.nets, out.units, out.span, out.vecs)
    if out.activation == SOFTMAX:
        for v in range(out.vecs):
            total = exponentiate(out.nets + v, out.units, out.span, out.nets + v)
            for unit in range(out.units):
                out.nets[unit * out.span + v] = out.nets[unit * out.span + v] / total


cdef inline void curvature_factor(const Outputs* out, Py_ssize_t k, vec* deltas) noexcept nogil:
    """Column k of an R such that R Rᵀ is the loss's Gauss–Newton matrix in the net inputs.

    Needs `finish_outputs` first.
    """
    cdef Py_ssize_t v, unit
    cdef vec output, size
    for v in range(out.vecs):
        output = out.nets[k * out.span + v]
        if out.activation == SOFTMAX:
            size = square_root(out.row_weights[v] * output)
        elif out.cross_entropy:
            size = square_root(out.row_weights[v] * slope(out.activation, output))
        else:
            size = square_root(out.row_weights[v]) * slope(out.activation, output)
        for unit in range(out.units):
            deltas[unit * out.span + v] = splat(0)
            if out.activation == SOFTMAX:
                deltas[unit * out.span + v] = -size * out.nets[unit * out.span + v]
        deltas[k * out.span + v] = deltas[k * out.span + v] + size
