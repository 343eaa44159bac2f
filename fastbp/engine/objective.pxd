# What training minimises: the loss in the task's layout, plus the L2 penalty.

cimport fastbp.engine.lanes as lanes
cimport fastbp.engine.tiles as tiles
from fastbp.engine.algebra cimport dot
from fastbp.engine.simd cimport mul_add, splat, vec
from fastbp.engine.task cimport Data, Task
from fastbp.engine.workspace cimport Workspace


cdef inline vec loss(const Task* task, const Data* data, Workspace* work, const vec* weights,
                     vec* gradient) noexcept nogil:
    if task.space.tiled:
        return tiles.evaluate(task, data, work, weights, gradient)
    return lanes.evaluate(task, data, work, weights, gradient)


cdef inline vec evaluate(const Task* task, Workspace* work, const vec* weights,
                         vec* gradient) noexcept nogil:
    cdef vec error = loss(task, &task.training, work, weights, gradient)
    cdef Py_ssize_t j
    if task.decay == NULL:
        return error
    for j in range(task.space.vecs):
        work.spare[j] = task.decay[j] * weights[j]
        gradient[j] = gradient[j] + work.spare[j]
    return mul_add(splat(0.5), dot(&task.space, work.spare, weights), error)
