# Normalised backpropagation: an epoch is one online pass over the rows. One trial at a time.

from libc.string cimport memset

cimport fastbp.engine.online.sample as sample
from fastbp.engine.online.layers cimport exchange_weights
from fastbp.engine.online.learner cimport Learner, reals_needed, set_up
from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport lanes_of, no_lanes, real, splat
from fastbp.engine.task cimport Task, row_at


cdef inline void propose(Search* search) noexcept nogil:
    cdef const Task* task = search.task
    cdef Py_ssize_t inputs = task.shape.inputs, outputs = task.shape.outputs, row, j
    cdef Py_ssize_t reals = reals_needed(&task.shape)
    cdef real* values = search.scratch + reals  # a row's inputs, a 1 and its targets
    cdef real* d = values + inputs + 1
    cdef real* y = d + outputs
    cdef const real* source
    cdef real step
    cdef double steps = 0
    cdef bint sound = True
    cdef Learner learner
    if lanes_of(search.fresh):
        memset(search.scratch, 0, reals * sizeof(real))
    set_up(&learner, &task.shape, search.settings, search.scratch)
    exchange_weights(&learner.stack, learner.biased, <real*>search.weights, True)
    for row in range(task.training.rows):
        source = row_at(task, &task.training, row)
        for j in range(inputs + 1 + outputs):
            values[j] = source[j * task.block_rows]
        sound &= sample.learn(&learner, values, d, y, y + outputs, &step)
        steps += step
    exchange_weights(&learner.stack, learner.biased, <real*>search.weights, False)
    search.rate = splat(<real>(steps / task.training.rows))
    search.stalled = no_lanes() if sound else ~no_lanes()


cdef inline Rule describe(const Task* task) noexcept nogil:
    cdef Rule rule = make_rule(propose, state_bytes=0, vectors=0, backtracks=False)
    rule.scratch_reals = reals_needed(&task.shape) + task.shape.inputs + 3 * task.shape.outputs + 1
    return rule
