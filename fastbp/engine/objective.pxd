# What training minimises: the loss in the task's layout, plus the L2 penalty.

cimport fastbp.engine.lanes as lanes
cimport fastbp.engine.tiles as tiles
from fastbp.engine.algebra cimport dot
from fastbp.engine.simd cimport mul_add, splat, vec
from fastbp.engine.task cimport Data, Task
from fastbp.engine.workspace cimport Point, Workspace


cdef inline void loss(const Task* task, const Data* data, Workspace* work, Point* points,
                      int count) noexcept nogil:
    cdef int k
    if task.space.tiled:
        for k in range(count):
            points[k].error = tiles.evaluate(task, data, work, points[k].weights,
                                             points[k].gradient)
    else:
        lanes.evaluate(task, data, work, points, count)


cdef inline void _penalise(const Task* task, vec* pull, Point* point) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(task.space.vecs):
        pull[j] = task.decay[j] * point.weights[j]
        point.gradient[j] = point.gradient[j] + pull[j]
    point.error = mul_add(splat(0.5), dot(&task.space, pull, point.weights), point.error)


cdef inline void evaluate(const Task* task, Workspace* work, Point* points,
                          int count) noexcept nogil:
    cdef int k
    loss(task, &task.training, work, points, count)
    for k in range(count if task.decay != NULL else 0):
        _penalise(task, work.spare, &points[k])
