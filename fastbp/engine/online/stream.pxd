# Blocks of samples. Each function returns how many it got through.

cimport fastbp.engine.online.sample as sample
from fastbp.engine.maths.algebra cimport CHAINS, fold
from fastbp.engine.maths.simd cimport LANES, LINE_VECS, REAL_MAX, mul_add, real, splat, vec
from fastbp.engine.network.activation cimport LINEAR
from fastbp.engine.online.learner cimport Block, Learner
from fastbp.engine.online.lines cimport all_finite, magnitude, vector_at
from fastbp.engine.settings cimport Stored

# The step size of an update along the gradient, given ‖∂y/∂w‖².
ctypedef real (*Rate)(const void* settings, real power) noexcept nogil


cdef inline bint is_bare_linear_unit(const Learner* learner) noexcept nogil:
    return (learner.stack.stages == learner.stack.last and learner.outputs == 1
            and learner.stack.last.activation == LINEAR and not learner.guarded)


cdef inline void _sweep(vec* weights, vec pull, vec earlier, vec x, vec* product,
                        vec* power) noexcept nogil:
    cdef vec moved = mul_add(pull, earlier, weights[0])
    weights[0] = moved
    product[0] = mul_add(moved, x, product[0])
    power[0] = mul_add(x, x, power[0])


cdef inline Py_ssize_t learn_linear_unit(Learner* learner, Block block, Rate rate) noexcept nogil:
    """NLMS and LMS: `learn_each` for a bare linear unit, in one pass over the weights.

    A sample's update is made on the way to the next one's output.
    """
    cdef Stored settings = learner.rule.settings
    cdef vec* weights = learner.stack.last.weights
    cdef Py_ssize_t inputs = learner.inputs, vecs = learner.stack.last.input_vecs, n, v, k
    cdef Py_ssize_t whole = inputs // (CHAINS * LANES) * CHAINS
    cdef real* bias = <real*>learner.stack.last.biases
    cdef real offset = bias[0], bias_power = learner.stack.bias, pull = 0, power, step, y, e
    cdef const real* earlier = block.x
    cdef const real* x
    cdef vec products[CHAINS]
    cdef vec powers[CHAINS]
    for n in range(block.count):
        x = block.x + n * block.x_step
        for k in range(CHAINS):
            products[k] = powers[k] = splat(0)
        v = 0
        while v < whole:
            for k in range(CHAINS):
                _sweep(weights + v + k, splat(pull), (<const vec*>earlier)[v + k],
                       (<const vec*>x)[v + k], &products[k], &powers[k])
            v += CHAINS
        if v < vecs:
            for k in range(CHAINS):
                if k < LINE_VECS or v + k < vecs:
                    _sweep(weights + v + k, splat(pull), vector_at(earlier, inputs, v + k),
                           vector_at(x, inputs, v + k), &products[k], &powers[k])
        power = fold(powers, CHAINS) + bias_power
        step = rate(settings.values, power) if power > 0 else 0
        y = fold(products, CHAINS) + offset
        e = block.d[n] - y
        if not (power <= REAL_MAX and magnitude(e) <= REAL_MAX):
            return n
        block.y[n], block.e[n] = y, e
        if block.steps != NULL:
            block.steps[n] = step
        pull, earlier = step * e, x
        offset += bias_power * pull
    for v in range(vecs):
        weights[v] = mul_add(splat(pull), vector_at(earlier, inputs, v), weights[v])
    bias[0] = offset
    return block.count


cdef inline Py_ssize_t learn_each(Learner* learner, Block block,
                                  sample.Update update) noexcept nogil:
    cdef Py_ssize_t n, at
    cdef real step
    for n in range(block.count):
        at = n * learner.outputs
        if not sample.learn(learner, block.x + n * block.x_step, block.d + at, block.y + at,
                            block.e + at, &step, update):
            return n
        if block.steps != NULL:
            block.steps[n] = step
    return block.count


cdef inline Py_ssize_t learn(Learner* learner, Block block) noexcept nogil:
    """The block must not be empty. If it is cut short, the learner is not to be used further."""
    cdef Py_ssize_t done = learner.rule.learn(learner, block)
    if done == block.count and not all_finite(<real*>learner.guards, learner.state_reals):
        return done - 1
    return done


cdef inline Py_ssize_t predict(Learner* learner, Block block) noexcept nogil:
    cdef Py_ssize_t n
    cdef const real* x
    cdef real* y
    for n in range(block.count):
        x, y = block.x + n * block.x_step, block.y + n * learner.outputs
        sample.take_in(learner, x)
        sample.respond(learner, y)
        if not (all_finite(x, learner.inputs) and all_finite(y, learner.outputs)):
            return n
    return block.count
