# What a training rule sees, and what it declares.
#
# A rule is a state machine. Each epoch it gets the error and gradient at its last proposal, and
# writes the next one. It runs on a vector of trials at once, so it decides with `where`, and a
# trial's result may not depend on its neighbours. Stopping and restarting are the driver's.

from fastbp.engine.algebra cimport Space
from fastbp.engine.simd cimport aligned_vec, mask, real, vec
from fastbp.engine.task cimport Task

ctypedef void (*Curvature)(const Task* task, void* workspace, const real* weights,
                           real* matrix) noexcept nogil

cdef struct Search:
    Space space
    vec* weights  # the last proposal, to be replaced by the next
    vec* gradient  # there; the rule may overwrite it, or swap it for one of its vectors
    aligned_vec error
    mask fresh  # trials at their first evaluation; the rule's memory of them is all zeros

    aligned_vec rate  # for the history: the rule's learning rate or step length
    mask stalled  # trials on which the rule would repeat a failed step for ever
    mask settled  # trials at a point that the rule cannot improve
    mask restart  # trials for which the rule wants new weights

    const real* settings  # the fields of the rule's Python class, in order
    void* state  # a struct of `vec`
    vec** vectors

    # For rules that take one trial at a time, in the tile layout:
    real* scratch  # not cleared between trials
    const Task* task
    Curvature curvature
    void* workspace

cdef struct Rule:
    void (*propose)(Search* search) noexcept nogil
    Py_ssize_t state_bytes, vectors, scratch_reals
    bint backtracks  # takes bad steps back, so a huge or NaN error is not divergence
    bint uses_curvature


cdef inline Rule make_rule(void (*propose)(Search* search) noexcept nogil, Py_ssize_t state_bytes,
                           Py_ssize_t vectors, bint backtracks) noexcept nogil:
    return Rule(propose, state_bytes, vectors, 0, backtracks, False)
