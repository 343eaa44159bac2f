# The training loop: evaluate, observe, propose, and give each finished lane the next trial.

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

cimport fastbp.engine.batch.epoch_pass as epoch_pass
cimport fastbp.engine.batch.feed as feed
cimport fastbp.engine.batch.recording as recording
cimport fastbp.engine.batch.stopping as stopping
cimport fastbp.engine.evaluation.objective as objective
cimport fastbp.engine.network.initial as initial
from fastbp.engine.batch.protocol cimport Rule, Trials
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.evaluation.workspace cimport INTERLEAVED, Point, Workspace
from fastbp.engine.maths.algebra cimport clear_trial, copy_where, read_trial, set_lane, write_trial
from fastbp.engine.maths.simd cimport (
    LANES, REAL_MAX, aligned_vec, apart, at_most, is_finite, lane_of, lanes_of, less, mask, minimum,
    no_lanes, real, splat, vec, where,
)
from fastbp.engine.network.shape cimport Shape

cdef struct Group:
    # The trials that share a vector.
    Trials trials
    stopping.Tally tally
    aligned_vec watched
    vec* kept  # the best weights or the last, or NULL if nobody wants them
    int64_t slots[LANES]  # each lane's place in the results
    uint64_t numbers[LANES]  # and its trial's number, which with the seed decides all it draws
    Py_ssize_t points[LANES]  # how many each lane has added to its learning curve
    bint traced  # whether any lane may still add one
    recording.Cursor cursor
    epoch_pass.Pass rows

cdef struct Curves:
    # The kept error of the first `trials`, at each of the `epochs` that they reach.
    double* errors
    const int32_t* epochs
    Py_ssize_t trials, points

cdef struct Results:
    int8_t* status
    int32_t* epochs
    int32_t* restarts
    double* error
    double* weights  # or NULL
    Curves curves
    recording.Records records

cdef struct Batch:
    const Problem* problem
    Workspace* work
    Rule rule
    stopping.Criteria criteria
    bint keeps_last  # the weights, and not the best
    epoch_pass.Room* minibatches  # or NULL, if an epoch is one step on all the rows
    const double* recipe
    const double* given_start  # or NULL to draw it
    const feed.Feed* feed  # or NULL, if the trials differ in their numbers alone
    double* drawn
    uint64_t seed, first_trial
    int64_t count, started, finished  # trials
    Group* groups
    Py_ssize_t group_count
    Results results


cdef inline apart _load(Batch* batch, Group* group, int lane) noexcept nogil:
    """Give a lane what its new trial has of its own."""
    cdef Trials* trials = &group.trials
    cdef int64_t slot = group.slots[lane]
    group.numbers[lane] = batch.feed.numbers[slot]
    feed.load(batch.feed, slot, trials.problem, <vec*>trials.settings, lane)
    if batch.minibatches != NULL and batch.feed.training.spans != NULL:
        epoch_pass.unpack(trials.problem, lane, group.rows.tables[lane])


cdef inline void _place(Batch* batch, Group* group, int lane, uint64_t restart) noexcept nogil:
    """Give a lane its starting weights, and clear the rule's vectors there."""
    cdef Trials* trials = &group.trials
    cdef const double* weights = batch.given_start
    cdef const double* recipe = batch.recipe
    cdef const double* first_size = NULL
    cdef const Shape* shape = &batch.problem.shape
    cdef int64_t slot = group.slots[lane]
    cdef Py_ssize_t k
    if batch.feed != NULL:
        if batch.feed.recipes != NULL:
            recipe = batch.feed.recipes + slot * initial.recipe_length(shape)
        if batch.feed.first_sizes != NULL:
            first_size = batch.feed.first_sizes + slot
        if batch.feed.starts != NULL:
            weights = batch.feed.starts + slot * shape.weights
    if restart or weights == NULL:
        initial.draw(shape, recipe, first_size, batch.seed, group.numbers[lane], restart,
                     batch.drawn)
        weights = batch.drawn
    if trials.space.tiled:  # a NaN may have spread into the padding
        clear_trial(&trials.space, lane, trials.weights)
        clear_trial(&trials.space, lane, trials.gradient)
        clear_trial(&trials.space, lane, batch.work.spare)
    write_trial(&trials.space, weights, lane, trials.weights)
    if group.kept != NULL and not restart:
        write_trial(&trials.space, weights, lane, group.kept)
    for k in range(batch.rule.vectors):
        clear_trial(&trials.space, lane, trials.vectors[k])


cdef inline void _freshen(Batch* batch, Group* group, mask chosen) noexcept nogil:
    cdef vec* state = <vec*>group.trials.state
    cdef size_t k
    group.trials.fresh = group.trials.fresh | chosen
    for k in range(batch.rule.state_bytes // sizeof(vec)):
        state[k] = where(chosen, splat(0), state[k])


cdef inline void fill(Batch* batch, Group* group, mask free) noexcept nogil:
    """Start the next trials on the free lanes. Lanes left over fall idle."""
    cdef real taken[LANES]
    cdef int lane
    cdef mask started
    for lane in range(LANES):
        taken[lane] = 0
    for lane in range(group.trials.space.trials):
        if lanes_of(free) >> lane & 1 and batch.started < batch.count:
            taken[lane] = 1
            group.slots[lane], group.points[lane] = batch.started, 0
            group.traced |= batch.started < batch.results.curves.trials
            group.numbers[lane] = batch.first_trial + batch.started
            if batch.feed != NULL:
                _load(batch, group, lane)
            if batch.results.records.values != NULL:
                recording.begin(&batch.results.records, &group.cursor, lane, batch.started)
                set_lane(&group.trials.space, &group.trials.rate, lane, 0)  # until its first step
            batch.started += 1
            _place(batch, group, lane, 0)
    started = less(splat(0),
                   splat(taken[0]) if group.trials.space.trials == 1 else (<vec*>taken)[0])
    group.trials.active = (group.trials.active & ~free) | started
    stopping.begin(&group.tally, started)
    _freshen(batch, group, started)


cdef inline double _kept_error(const Batch* batch, const Group* group, int lane) noexcept nogil:
    if batch.keeps_last:
        return recording.size_or_infinity(lane_of(group.trials.error, lane))
    return lane_of(group.tally.best_error, lane)


cdef inline void report(Batch* batch, const Group* group, int lane,
                        stopping.Status status) noexcept nogil:
    cdef Results* results = &batch.results
    cdef int64_t slot = group.slots[lane]
    results.status[slot] = status
    results.epochs[slot] = <int32_t>lane_of(group.tally.epochs, lane)
    results.restarts[slot] = <int32_t>lane_of(group.tally.restarts, lane)
    results.error[slot] = _kept_error(batch, group, lane)
    if results.weights != NULL:
        read_trial(&group.trials.space, group.kept, lane,
                   results.weights + slot * group.trials.space.weights)


cdef inline apart _trace(const Batch* batch, Group* group) noexcept nogil:
    cdef const Curves* curves = &batch.results.curves
    cdef Py_ssize_t point
    cdef int64_t slot
    cdef int lane
    group.traced = False
    for lane in range(group.trials.space.trials):
        slot, point = group.slots[lane], group.points[lane]
        if (lanes_of(group.trials.active) >> lane & 1 and slot < curves.trials
                and point < curves.points):
            group.traced = True
            if lane_of(group.tally.epochs, lane) == curves.epochs[point]:
                curves.errors[slot * curves.points + point] = _kept_error(batch, group, lane)
                group.points[lane] += 1


cdef inline apart _handle_events(Batch* batch, Group* group, mask eventful) noexcept nogil:
    cdef vec statuses = stopping.verdict(&group.tally, &batch.criteria, &group.trials)
    cdef mask ended = eventful & at_most(splat(0), statuses)
    cdef int lane
    group.trials.fresh = no_lanes()
    for lane in range(group.trials.space.trials):
        if lanes_of(ended) >> lane & 1:
            report(batch, group, lane, <stopping.Status><int>lane_of(statuses, lane))
            batch.finished += 1
        elif lanes_of(eventful) >> lane & 1:
            _place(batch, group, lane, <uint64_t>lane_of(group.tally.restarts, lane) + 1)
    _freshen(batch, group, eventful & ~ended)
    fill(batch, group, ended)


cdef inline void evaluate(Batch* batch, Group** groups, int count) noexcept nogil:
    """On all the rows, which the groups must share. Mini-batches need no gradient there."""
    cdef const Problem* problem = groups[0].trials.problem
    cdef const recording.Records* records = &batch.results.records
    cdef bint with_gradient = batch.minibatches == NULL
    cdef Point points[INTERLEAVED]
    cdef Group* group
    cdef unsigned due
    cdef int k
    for k in range(count):
        points[k].weights = groups[k].trials.weights
        points[k].gradient = groups[k].trials.gradient if with_gradient else NULL
    objective.loss(problem, &problem.training, batch.work, points, count)
    for k in range(count if problem.decay != NULL else 0):
        objective.penalise(groups[k].trials.problem, batch.work.spare, &points[k])
    for k in range(count):
        groups[k].trials.error, points[k].gradient = points[k].error, NULL
    if problem.validation.rows:
        objective.loss(problem, &problem.validation, batch.work, points, count)
        for k in range(count):  # an overflow in training ranks below one in validation
            points[k].error = where(is_finite(groups[k].trials.error),
                                    minimum(points[k].error, splat(REAL_MAX)), splat(INFINITY))
    for k in range(count):
        group = groups[k]
        group.watched = points[k].error
        stopping.observe(&group.tally, &batch.criteria, &group.trials, points[k].error)
        if group.kept != NULL:
            copy_where(&problem.space, ~no_lanes() if batch.keeps_last else group.tally.improved,
                       group.trials.weights, group.kept)
    for k in range(count if records.of_weights else 0):
        group = groups[k]
        due = recording.may_be_due(&group.cursor, group.tally.epochs)
        if due:
            recording.take_weights(records, &group.cursor, &group.trials, group.slots, due,
                                   with_gradient)


cdef inline void begin_pass(Batch* batch, Group* group) noexcept nogil:
    epoch_pass.begin(batch.minibatches, &group.rows, &group.trials, batch.seed, group.numbers,
                     group.tally.epochs)


cdef inline bint needs_pass(const Group* group, bint shows_rate) noexcept nogil:
    """Trials that end or restart here need none, but for the rate that it would have."""
    return lanes_of(group.trials.active & ~group.tally.due) or shows_rate


cdef inline apart _take_pass(Batch* batch, Group* group, bint shows_rate) noexcept nogil:
    """A step of the rule for each mini-batch."""
    cdef Trials* trials = &group.trials
    cdef Py_ssize_t step
    if not needs_pass(group, shows_rate):
        return
    begin_pass(batch, group)
    for step in range(batch.minibatches.steps):
        epoch_pass.evaluate(batch.minibatches, &group.rows, trials, step)
        if batch.rule.propose_together != NULL:
            batch.rule.propose_together(&trials, 1)
        else:
            batch.rule.propose(trials)
    epoch_pass.end(&group.rows, trials)


cdef inline void propose(Batch* batch, Group** groups, int count) noexcept nogil:
    cdef Trials* together[INTERLEAVED]
    cdef int k
    # A solved trial needs no next step, and one of Levenberg–Marquardt is dear.
    if batch.rule.scratch_vecs and batch.problem.space.tiled:
        if lanes_of(stopping.solved(&batch.criteria, &groups[0].trials)):
            return
    if batch.rule.propose_together != NULL:
        for k in range(count):
            together[k] = &groups[k].trials
        batch.rule.propose_together(together, count)
    else:
        for k in range(count):
            batch.rule.propose(&groups[k].trials)


cdef inline void settle(Batch* batch, Group* group) noexcept nogil:
    """End, restart and start trials, as the epoch just run demands."""
    cdef mask eventful = stopping.eventful(&group.tally, &group.trials)
    cdef unsigned due
    if group.traced:
        _trace(batch, group)
    if batch.results.records.values != NULL:
        due = recording.may_be_due(&group.cursor, group.tally.epochs)
        if due:
            recording.take_history(&batch.results.records, &group.cursor, &group.trials,
                                   &group.watched, group.slots, due)
    if lanes_of(eventful):
        _handle_events(batch, group, eventful)
    else:
        group.trials.fresh = no_lanes()


cdef inline Py_ssize_t advance(Batch* batch, Py_ssize_t budget, double* history) noexcept nogil:
    """Run up to `budget` evaluations of every group, and say how many were run.

    `history`, unless NULL, gets a row for each: error, rate, restarts and watched error of the
    first lane.
    """
    cdef Group* running[INTERLEAVED]
    cdef Py_ssize_t done = 0
    cdef int64_t finished = -1
    cdef int k, count = 0
    cdef bint shows_rate = history != NULL or batch.results.records.columns.rate != recording.ABSENT
    while done < budget and batch.finished < batch.count:
        if finished != batch.finished:
            finished, count = batch.finished, 0
            for k in range(min(batch.group_count, <int>INTERLEAVED)):
                running[count] = &batch.groups[k]
                count += lanes_of(batch.groups[k].trials.active) != 0
        # Phase by phase, so that one group's work fills the waits of another.
        evaluate(batch, running, count)
        if batch.minibatches == NULL:
            propose(batch, running, count)
        else:
            for k in range(count):
                _take_pass(batch, running[k], shows_rate)
        if history != NULL:
            record(running[0], history + 4 * done)
        for k in range(count):
            settle(batch, running[k])
        done += 1
    return done


cdef inline void record(const Group* group, double* row) noexcept nogil:
    row[0] = lane_of(group.trials.error, 0)
    row[1] = lane_of(group.trials.rate, 0)
    row[2] = lane_of(group.tally.restarts, 0)
    row[3] = lane_of(group.watched, 0)
