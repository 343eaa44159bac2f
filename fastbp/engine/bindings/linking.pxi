# A rule that was compiled at run time, behind the protocol of the built-in ones.

from fastbp.engine.batch.protocol cimport Trials
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.maths.simd cimport LANES, mask, real, vec

cdef extern from "compiled_rule.h" nogil:
    ctypedef struct CompiledRule:
        int lanes, real_bytes, tiled
        Py_ssize_t weights, settings, memory_vecs
        void (*propose)(vec*, const vec*, vec*, const vec*, const vec*, const mask*,
                        vec*) noexcept nogil

cdef struct Link:
    # It stands in place of the rule's state, which the compiled code keeps and resets itself.
    const CompiledRule* rule
    vec* memory


cdef void propose_by_link(Trials* trials) noexcept nogil:
    cdef const Link* link = <const Link*>trials.state
    link.rule.propose(trials.weights, <const vec*>trials.settings, link.memory, trials.gradient,
                      <vec*>&trials.error, &trials.fresh, <vec*>&trials.rate)


cdef const CompiledRule* checked_rule(size_t address, Py_ssize_t settings,
                                      const Problem* problem) except NULL:
    cdef const CompiledRule* rule = <const CompiledRule*>address
    if (rule.lanes != LANES or rule.real_bytes != sizeof(real) or rule.settings != settings
            or rule.tiled != problem.space.tiled or rule.weights != problem.shape.weights):
        raise ValueError("the engine expected a rule compiled for this build, network and layout")
    return rule


cdef Link* new_link(const CompiledRule* rule, Arena arena) except NULL:
    cdef Link* link = <Link*>arena.take(1, sizeof(Link))
    link.rule = rule
    link.memory = arena.vecs(rule.memory_vecs)
    return link
