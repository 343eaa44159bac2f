# The Kalman step, for one linear output with gradient h = ∇y:
#
#     Δw = e Ph / (R + hᵀPh)        P ← P − Ph (Ph)ᵀ / (R + hᵀPh)
#
# NBP's is the same with P = I. On a linear unit it is RLS, and on a network the extended filter.

from libc.string cimport memcpy, memset

cimport fastbp.engine.online.covariance as covariance
cimport fastbp.engine.online.kalman_linear as linear
cimport fastbp.engine.online.layers as layers
from fastbp.engine.maths.algebra cimport clear
from fastbp.engine.maths.simd cimport (
    LANES, REAL_EPSILON, apart, flattened, mul_add, real, splat, vec,
)
from fastbp.engine.network.activation cimport TANH
from fastbp.engine.online.kalman_state cimport (
    ROUND, Filter, Levels, Settings, filter_at, filter_reals,
)
from fastbp.engine.online.learner cimport Learner, Rule, make_rule
from fastbp.engine.online.lines cimport add_scaled, inner, vecs_for, vector_at
from fastbp.engine.online.stream_step cimport Loudness, is_moderate

cdef enum:
    SIGNIFICANT = 20  # standard deviations of an output, for P is often too small

cdef extern from *:
    const real GENTLE "0.015625"  # the size of the net input of the unit that is the linear path


cdef inline real linear_rate(const void* settings, real power) noexcept nogil:
    return 0  # it has a memory, and so never takes that path


cdef inline void _gather(const Learner* learner, real* h) noexcept nogil:
    """The state runs from the output layer to the first, and unit by unit."""
    cdef const layers.Stage* stage = learner.stack.last
    cdef Py_ssize_t unit, i
    cdef real delta
    (<real*>stage.delta)[0] = 1
    if stage != learner.stack.stages:
        layers.backward(&learner.stack, 1)
    while stage >= learner.stack.stages:
        for unit in range(stage.units):
            delta = (<real*>stage.delta)[unit]
            for i in range(stage.inputs):
                h[i] = delta * (<real*>stage.input)[i]
            if learner.biased:
                h[stage.inputs] = delta
            h += stage.inputs + learner.biased
        stage -= 1


cdef inline void _move(const Learner* learner, real distance, const real* along) noexcept nogil:
    cdef const layers.Stage* stage = learner.stack.last
    cdef Py_ssize_t unit, i
    cdef real* weights
    for unit in range(stage.input_vecs):
        stage.weights[unit] = mul_add(splat(distance), vector_at(along, stage.inputs, unit),
                                      stage.weights[unit])
    while stage >= learner.stack.stages:
        for unit in range(stage.units):
            if stage != learner.stack.last:
                weights = layers.first_weight(stage, unit)
                for i in range(stage.inputs):
                    weights[i * LANES] += distance * along[i]
            if learner.biased:
                (<real*>stage.biases)[unit] += distance * along[stage.inputs]
            along += stage.inputs + learner.biased
        stage -= 1


cdef inline bint _has_linear_path(const Learner* learner) noexcept nogil:
    """The first of one layer of tanh units, kept so gentle that it is a line."""
    cdef const layers.Stage* first = learner.stack.stages
    return (learner.standardised and first + 1 == learner.stack.last and first.activation == TANH
            and first.units > 1)


cdef inline void _add_variances(const Learner* learner, Filter* kalman, real amount,
                                real most) noexcept nogil:
    cdef Py_ssize_t i, path = learner.stack.last.inputs + learner.biased
    cdef Py_ssize_t path_weights = learner.inputs + learner.biased
    cdef bint has_path = _has_linear_path(learner)
    cdef real share
    for i in range(has_path, kalman.P.size):
        share = GENTLE * GENTLE if has_path and 0 <= i - path < path_weights else 1
        if covariance.variance(&kalman.P, i) < share * most:
            covariance.add_variance(&kalman.P, i, share * amount)


cdef inline void _begin(Learner* learner, Filter* kalman, const Settings* settings) noexcept nogil:
    cdef const layers.Stage* first = learner.stack.stages
    cdef Py_ssize_t i
    if not kalman.levels.begun and _has_linear_path(learner):
        for i in range(learner.inputs):
            layers.first_weight(first, 0)[i * LANES] = 0
        (<real*>first.biases)[0], (<real*>learner.stack.last.weights)[0] = 0, 1 / GENTLE
    memset(kalman.levels, 0, filter_reals(kalman.P.size) * sizeof(real))
    kalman.levels.begun = kalman.levels.growth = kalman.levels.haste = 1
    if first != learner.stack.last or not learner.guarded:
        kalman.levels.noise = 1
        _add_variances(learner, kalman, settings.prior, settings.prior)


cdef inline real _step(Learner* learner, Filter* kalman, real error, real doubt,
                       real spread) noexcept nogil:
    """Returns the share of the error that it removes."""
    cdef vec* root = <vec*>kalman.P.root
    covariance.measure(&kalman.P, kalman.product, spread)
    if not (doubt >= 0 and spread > 0 and is_moderate(spread)
            and is_moderate(error * error / spread * inner(root, 1, root, kalman.vecs))):
        clear(root, kalman.vecs)
        clear(kalman.product, kalman.vecs)
        return 0
    _move(learner, error / spread, <const real*>kalman.product)
    return doubt / spread


cdef inline bint _ends_round(Levels* levels) noexcept nogil:
    levels.in_round = levels.in_round + 1 if levels.in_round + 1 < <real>ROUND else 0
    return levels.in_round == 0


cdef inline real _learn_network(Learner* learner, Filter* kalman,
                                const Settings* settings) noexcept nogil:
    """R is the mean square error, and the weights wander in proportion to it."""
    cdef Levels* levels = kalman.levels
    cdef real doubt, share, error = (<real*>learner.direction)[0]
    covariance.multiply_by(&kalman.P, kalman.h, kalman.product, &doubt)
    levels.noise = max(levels.noise + (error * error - levels.noise) / 64, 100 * REAL_EPSILON)
    share = _step(learner, kalman, error, doubt, levels.noise + doubt)
    if not (doubt >= 0 and is_moderate(doubt + levels.noise)):  # rounding has spoilt P
        _begin(learner, kalman, settings)
    elif _ends_round(levels):
        _add_variances(learner, kalman, <real>(1e-4 * ROUND) * levels.noise, settings.prior)
    return share


cdef inline void _set_offset(const layers.Stage* unit, const Filter* kalman) noexcept nogil:
    """So that the inputs' means give the target's."""
    (<real*>unit.biases)[0] = kalman.levels.target_centre - inner(unit.weights, 1, kalman.centre,
                                                                  kalman.vecs)


cdef inline real _learn_linear(Learner* learner, Filter* kalman,
                               const Settings* settings) noexcept nogil:
    cdef const layers.Stage* unit = learner.stack.last
    cdef Levels* levels = kalman.levels
    cdef real y = (<real*>unit.output)[0], level = learner.guards.input_level
    # Limiting an error would leave P sure of a weight that has not moved far enough.
    cdef real error = learner.miss, limited = (<real*>learner.direction)[0]
    cdef real power = inner(unit.input, 1, unit.input, unit.input_vecs)
    # So that one wild input cannot fix its weight for good.
    cdef real weight = 30 * level / power if power > 30 * level > 0 else 1
    cdef real doubt, usual, spread, share, before = linear.present_noise(levels)
    if levels.waited < settings.window:  # the zeros before a signal are no part of it
        levels.waited += 1
        return 0
    if not is_moderate(error * error):  # it would overflow the levels
        return 0
    linear.gather(kalman, y + limited)
    add_scaled(-1, kalman.centre, kalman.vecs, kalman.h)
    covariance.multiply_by(&kalman.P, kalman.h, kalman.product, &doubt)
    cdef real sound_doubt = doubt if doubt > 0 else 0  # and not NaN, if Ph overflowed
    # Less noise than the rounding of hᵀPh would leave P with a negative variance along h.
    usual = sound_doubt + max(linear.noise_of(levels, error, sound_doubt) / weight,
                              1000 * REAL_EPSILON * doubt)
    spread = max(usual, error * error / 25)  # an outlier is a sample with more noise
    share = _step(learner, kalman, error, doubt, spread)
    linear.settle(kalman, before)
    if share > 0:
        levels.learnt += share
        linear.adapt_haste(kalman, error, spread)
    if settings.offset and not learner.level_parts and is_moderate(spread):
        linear.follow_means(kalman, y + (error * (usual / spread) if levels.age > 4 and spread > 0
                                         else error), weight)
        _set_offset(unit, kalman)
    if (linear.plant_has_changed(kalman, unit.input, unit.input_vecs, power + <real>0.1 * level,
                                 limited)
            or not (doubt >= 0 and is_moderate(doubt))):  # rounding has spoilt P
        linear.doubt_everything(kalman)
    if _ends_round(levels):
        linear.end_round(kalman, settings)
    return share


cdef inline real _learn_plainly(Learner* learner, Filter* kalman, real forgetting) noexcept nogil:
    cdef real doubt
    covariance.multiply_by(&kalman.P, kalman.h, kalman.product, &doubt)
    covariance.measure(&kalman.P, kalman.product, forgetting + doubt)
    _move(learner, learner.miss / (forgetting + doubt), <real*>kalman.product)
    kalman.levels.growth = 1 / forgetting
    return doubt / (forgetting + doubt)


cdef inline real _learn_bare(Learner learner, const Settings* settings,
                             Py_ssize_t vecs) noexcept nogil:
    """`_learn_linear` on a copy whose facts are restated, so that the compiler can unroll it."""
    cdef layers.Stage unit = learner.stack.last[0]
    cdef Filter kalman = filter_at(learner.memory, <Py_ssize_t>settings.size, vecs)
    cdef Py_ssize_t v
    unit.units, unit.input_vecs, unit.inputs = 1, vecs, vecs * LANES  # the padding holds zeros
    learner.stack.stages = learner.stack.last = &unit
    learner.biased = False
    for v in range(vecs):
        kalman.h[v] = unit.input[v]
    return _learn_linear(&learner, &kalman, settings)


cdef inline flattened _learn_bare_by_size(const Learner* learner, real* share) noexcept nogil:
    cdef const Settings* settings = <const Settings*>learner.settings
    cdef Py_ssize_t vecs = learner.stack.last.input_vecs
    if vecs * LANES == 16:
        share[0] = _learn_bare(learner[0], settings, 16 // LANES)
    elif vecs * LANES == 32:
        share[0] = _learn_bare(learner[0], settings, 32 // LANES)
    else:
        share[0] = _learn_bare(learner[0], settings, vecs)


cdef inline apart _update(Learner* learner, real* share) noexcept nogil:
    cdef const Settings* settings = <const Settings*>learner.settings
    cdef Py_ssize_t size = <Py_ssize_t>settings.size
    cdef Filter kalman = filter_at(learner.memory, size, vecs_for(size))
    # The guards count from 1 when a signal comes, or has dropped for good.
    if not kalman.levels.begun or (learner.guards.samples == 1 and learner.guards.input_level > 0):
        _begin(learner, &kalman, settings)
        if learner.standardised:  # the linear path has changed what the sample gave
            return
    if learner.stack.stages == learner.stack.last and learner.guarded and not learner.biased:
        _learn_bare_by_size(learner, share)
        return
    _gather(learner, <real*>kalman.h)
    if learner.stack.stages != learner.stack.last:
        share[0] = _learn_network(learner, &kalman, settings)
    elif learner.guarded:
        share[0] = _learn_linear(learner, &kalman, settings)
    else:
        share[0] = _learn_plainly(learner, &kalman, settings.forgetting)


cdef inline real update(Learner* learner, Loudness loudness) noexcept nogil:
    cdef real share = 0
    if loudness.heard:
        _update(learner, &share)
    elif learner.standardised and learner.biased:  # or a constant error would blind the probe
        (<real*>learner.stack.last.biases)[0] += <real>0.05 * (<real*>learner.direction)[0]
    return share


cdef inline apart withdraw_guess(Learner* learner, bint is_plausible) noexcept nogil:
    """Take a linear unit's output out of its weights, unless it is plausible and significant.

    An input that is far louder than any before, or of a new shape, meets weights that only noise
    has moved. They go back along Ph, so that what the samples have settled stays as it is.
    """
    cdef Py_ssize_t size = <Py_ssize_t>(<const Settings*>learner.settings).size
    cdef Filter kalman = filter_at(learner.memory, size, vecs_for(size))
    cdef const layers.Stage* unit = learner.stack.last
    cdef real guess = (<real*>unit.output)[0] - kalman.levels.target_centre, doubt
    _gather(learner, <real*>kalman.h)
    add_scaled(-1, kalman.centre, kalman.vecs, kalman.h)
    covariance.multiply_by(&kalman.P, kalman.h, kalman.product, &doubt)
    clear(<vec*>kalman.P.root, kalman.vecs)
    cdef bint is_afresh = not (doubt > 0 and is_moderate(doubt))  # P then has no direction to give
    if is_afresh:
        memcpy(kalman.product, kalman.h, kalman.vecs * sizeof(vec))
        doubt = inner(kalman.h, 1, kalman.h, kalman.vecs)
    elif is_plausible and guess * guess > <real>(SIGNIFICANT * SIGNIFICANT) * doubt:
        return
    cdef real distance = guess / doubt
    cdef real square = inner(kalman.product, 1, kalman.product, kalman.vecs)
    if doubt > 0 and is_moderate(guess * distance) and is_moderate(distance * square * distance):
        _move(learner, -distance, <const real*>kalman.product)
        if not is_afresh:  # so that the sample can undo the move, if the guess was right after all
            covariance.add_doubt(&kalman.P, distance, <const real*>kalman.product)
        if kalman.levels.centred > 0:
            _set_offset(unit, &kalman)


cdef inline Rule describe(Settings settings) noexcept nogil:
    cdef Rule rule = make_rule(&settings, sizeof(settings))
    rule.guarded = settings.guarded != 0
    rule.memory_reals = filter_reals(<Py_ssize_t>settings.size)
    return rule
