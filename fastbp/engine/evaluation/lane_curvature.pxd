# The Gauss–Newton matrix in the lane layout: JᵀJ, plus the penalty on the diagonal.

cimport fastbp.engine.evaluation.lanes as lanes
cimport fastbp.engine.network.loss as losses
from fastbp.engine.evaluation.problem cimport (
    LANE_ROWS, Data, Problem, Strand, add_strand, block_vecs, strand_at,
)
from fastbp.engine.evaluation.workspace cimport Workspace, inputs_of
from fastbp.engine.maths.algebra cimport clear
from fastbp.engine.maths.lane_matrices cimport SIDE, square_of
from fastbp.engine.maths.simd cimport round_up, vec
from fastbp.engine.network.outputs cimport Outputs, finish
from fastbp.engine.network.shape cimport Layer


cdef inline Py_ssize_t size_of(const Problem* problem) noexcept nogil:
    return round_up(problem.shape.weights, SIDE)


cdef inline Py_ssize_t _depth(const Problem* problem) noexcept nogil:
    return problem.training.strand * LANE_ROWS * problem.shape.outputs


cdef inline Py_ssize_t jacobian_vecs(const Problem* problem) noexcept nogil:
    """A strand's Jacobian, weight by weight, and for spread rows its square."""
    return size_of(problem) * (_depth(problem) + size_of(problem) * problem.training.spread)


cdef inline void _fill_jacobian(const Problem* problem, Workspace* work, const vec* weights,
                                const vec* block, vec* jacobian) noexcept nogil:
    """Backpropagate the output deltas, keeping each row's gradient apart."""
    cdef Py_ssize_t unit, i, r, stride = _depth(problem)
    cdef int level
    cdef Layer layer
    cdef vec delta[LANE_ROWS]
    cdef const vec* inputs
    cdef vec* to
    for level in range(problem.shape.depth - 1, -1, -1):
        layer, inputs = problem.shape.layers[level], inputs_of(work, block, level)
        to = jacobian + layer.offset * stride
        if level:
            lanes.backward(problem, work, weights, level)
        for unit in range(layer.units):
            for r in range(LANE_ROWS):
                delta[r] = work.deltas[level % 2][unit * LANE_ROWS + r]
            for i in range(layer.inputs):
                for r in range(LANE_ROWS):
                    to[r] = delta[r] * inputs[i * LANE_ROWS + r]
                to += stride
            if layer.columns > layer.inputs:
                for r in range(LANE_ROWS):
                    to[r] = delta[r]
                to += stride


cdef inline void gauss_newton(const Problem* problem, Workspace* work, const vec* weights,
                              vec* jacobian, vec* matrix) noexcept nogil:
    """`jacobian` has `jacobian_vecs`, which start as zeros."""
    cdef const Data* data = &problem.training
    cdef Py_ssize_t size = size_of(problem), stride = _depth(problem), first = 0, depth, index, k
    cdef vec* spread = jacobian + size * stride
    cdef const vec* block
    cdef Strand strand
    cdef Outputs out
    if data.spread:
        clear(matrix, size * size)
    while first < data.count:
        strand, depth = strand_at(problem, data, first), 0
        for index in range(strand.count):
            block = strand.blocks + index * block_vecs(problem)
            out = lanes.forward(problem, work, block, weights)
            out.span = LANE_ROWS
            finish(&out)
            for k in range(out.units):
                losses.curvature_factor(problem.loss, &out, k,
                                        work.deltas[(problem.shape.depth - 1) % 2])
                _fill_jacobian(problem, work, weights, block, jacobian + depth)
                depth += LANE_ROWS
        square_of(jacobian, size, depth, stride, first > 0 and not data.spread,
                  spread if data.spread else matrix)
        for k in range(size if data.spread else 0):
            add_strand(data, spread + k * size, k + 1, matrix + k * size)
        first += data.strand
    for k in range(problem.shape.weights if problem.decay != NULL else 0):
        matrix[k * size + k] = matrix[k * size + k] + problem.decay[k]
