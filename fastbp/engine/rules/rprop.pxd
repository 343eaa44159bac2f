# iRprop+ (Igel and Hüsken, 2000): one step size per weight, driven by the gradient's sign.

from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport (
    clamp, equal, less, mask, real, splat, vec, where, with_sign_of,
)

cdef struct Settings:
    real first_step, grow, shrink, min_step, max_step

cdef struct State:
    vec error


cdef inline void propose(Search* search) noexcept nogil:
    cdef Settings settings = (<const Settings*>search.settings)[0]
    cdef State* state = <State*>search.state
    cdef vec* weights = search.weights
    cdef const vec* gradient = search.gradient
    cdef vec* earlier = search.vectors[0]
    cdef vec* sizes = search.vectors[1]
    cdef mask fresh = search.fresh, rose = less(state.error, search.error), flipped, still
    cdef vec zero = splat(0), g, agreement, size, resized
    cdef Py_ssize_t j

    state.error = search.error
    search.rate = splat(settings.first_step)
    for j in range(search.space.vecs):
        g = gradient[j]
        agreement = g * earlier[j]
        flipped = less(agreement, zero)
        size = where(fresh, splat(settings.first_step), sizes[j])
        resized = where(less(zero, agreement), size * splat(settings.grow), size)
        resized = clamp(where(flipped, size * splat(settings.shrink), resized),
                        settings.min_step, settings.max_step)
        # After a flip, stepping the old size along the new gradient takes the last step back.
        still = equal(g, zero) | (flipped & ~rose)
        weights[j] = where(still, weights[j],
                           weights[j] - with_sign_of(g, where(flipped, size, resized)))
        sizes[j] = resized
        earlier[j] = where(flipped, zero, g)


cdef inline Rule describe() noexcept nogil:
    return make_rule(propose, state_bytes=sizeof(State), vectors=2, backtracks=False)
