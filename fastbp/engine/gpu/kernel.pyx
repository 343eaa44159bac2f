# One GPU thread's share of a batch: the CPU's driver, on a vector of one trial.
#
# This is never compiled as a module. csrc/cut_kernel.py cuts its C down to a CUDA source.
# A thread's arrays are apart from one another, so that those whose indices are all constants can
# lie in registers. Each has a spare element if it could be empty, which C forbids.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

cimport fastbp.engine.batch.driver as driver
cimport fastbp.engine.batch.epoch_pass as epoch_pass
cimport fastbp.engine.batch.feed as feed
cimport fastbp.engine.batch.recording as recording
cimport fastbp.engine.gpu.constants as c
cimport fastbp.engine.gpu.pausing as pausing
cimport fastbp.engine.gpu.proposals
cimport fastbp.engine.gpu.setting_up as setting_up
from fastbp.engine.batch.protocol cimport Trials
from fastbp.engine.evaluation.packing cimport EVERY_LANE, pack_penalty
from fastbp.engine.evaluation.problem cimport LANE_ROWS, Problem
from fastbp.engine.evaluation.workspace cimport Workspace
from fastbp.engine.gpu.job cimport FINISHED, TAKEN, Job
from fastbp.engine.maths.algebra cimport clear
from fastbp.engine.maths.simd cimport lanes_of, no_lanes, real, splat, vec
from fastbp.engine.network.activation cimport slope_reads_net

cdef extern from * nogil:
    int64_t fetch_add(int64_t* counter, int64_t amount) noexcept


cdef inline void _point_at(Trials* trials, vec* gradient, vec* memory) noexcept nogil:
    cdef Py_ssize_t k
    trials.gradient = gradient
    for k in range(c.VECTORS):
        trials.vectors[k] = memory + k * c.WEIGHTS


cdef inline void _undo_swaps(Trials* trials, vec* gradient, vec* memory) noexcept nogil:
    """A rule may swap its pointers. Registers have no addresses, so the values move instead."""
    cdef vec values[c.VECTORS * c.WEIGHTS + 1]
    cdef Py_ssize_t k, j
    for k in range(c.VECTORS):
        for j in range(c.WEIGHTS):
            values[k * c.WEIGHTS + j] = trials.vectors[k][j]
    for j in range(c.VECTORS * c.WEIGHTS):
        memory[j] = values[j]
    _point_at(trials, gradient, memory)


cdef inline void _step(Trials* trials, vec* gradient, vec* memory) noexcept nogil:
    c.PROPOSE(trials)
    if c.UNROLLED:
        _undo_swaps(trials, gradient, memory)


cdef inline void _take_pass(driver.Batch* batch, driver.Group* group, vec* gradient,
                            vec* memory) noexcept nogil:
    """As the driver's, which calls the rule through a pointer."""
    cdef Py_ssize_t step
    if not driver.needs_pass(group, batch.results.records.columns.rate != recording.ABSENT):
        return
    driver.begin_pass(batch, group)
    for step in range(batch.minibatches.steps):
        epoch_pass.evaluate(batch.minibatches, &group.rows, &group.trials, step)
        _step(&group.trials, gradient, memory)
    epoch_pass.end(&group.rows, &group.trials)


cdef inline void _resume(driver.Batch* batch, driver.Group* group, const Job* job,
                         int64_t thread) noexcept nogil:
    group.slots[0] = (<const int64_t*>job.slots)[thread]
    if group.slots[0] < 0:
        return
    group.numbers[0] = batch.first_trial + group.slots[0]
    if c.FED:
        driver._load(batch, group, 0)
    pausing.restore(group, <vec*>job.saved + thread, job.threads)


cdef inline bint _take_trial(driver.Batch* batch, driver.Group* group,
                             const Job* job) noexcept nogil:
    """Start the first trial that no thread has taken, and say if there was one."""
    batch.started = fetch_add(<int64_t*>job.counters + <int>TAKEN, 1)
    driver.fill(batch, group, ~no_lanes())
    return lanes_of(group.trials.active)


cdef inline void _pause(const driver.Batch* batch, driver.Group* group, const Job* job,
                        int64_t thread) noexcept nogil:
    cdef bint running = lanes_of(group.trials.active)
    (<int64_t*>job.slots)[thread] = group.slots[0] if running else -1
    if running:
        pausing.save(group, <vec*>job.saved + thread, job.threads)
    fetch_add(<int64_t*>job.counters + <int>FINISHED, batch.finished)


cdef void run_thread(const Job* job, const vec* common_rows, vec* shared,
                     int64_t thread) noexcept nogil:
    """Run `job.budget` evaluations, of as many trials as end within them.

    `shared` is the thread's part of the card's shared memory.
    """
    cdef vec own_rows[c.OWN_ROWS * c.ROW_VECS + 1]
    cdef vec decay[c.WEIGHTS]
    cdef Problem problem
    setting_up.set_up_problem(&problem, job, <const vec*>own_rows if c.OWN_ROWS else common_rows)
    if c.PENALISED:
        clear(decay, c.WEIGHTS)
        problem.decay = &decay[0]
        pack_penalty(&problem, job.penalty, EVERY_LANE)

    cdef vec units[c.DEPTH][c.WIDEST * LANE_ROWS]
    cdef vec net_inputs[c.DEPTH][c.WIDEST * LANE_ROWS]
    cdef vec deltas[2][c.WIDEST * LANE_ROWS]
    cdef vec spare[c.WEIGHTS]
    cdef vec* outputs[c.DEPTH]
    cdef vec* nets[c.DEPTH]
    cdef Workspace work
    cdef Py_ssize_t k
    for k in range(c.DEPTH):
        outputs[k] = &units[k][0]
        nets[k] = &net_inputs[k][0] if slope_reads_net(c.LAYERS[k].activation) else &units[k][0]
    work.outputs = &outputs[0]
    work.nets = &nets[0]
    work.deltas[0] = &deltas[0][0]
    work.deltas[1] = &deltas[1][0]
    work.spare = &spare[0]

    cdef double drawn[c.WEIGHTS]
    cdef const double* own_settings[c.SETTINGS + 1]
    cdef feed.Feed own
    cdef driver.Batch batch
    setting_up.set_up_batch(&batch, job)
    batch.problem = &problem
    batch.work = &work
    batch.drawn = &drawn[0]
    if c.FED:
        setting_up.set_up_feed(&own, job, own_settings)
        batch.feed = &own

    cdef vec weights[c.WEIGHTS]
    cdef vec gradient[c.WEIGHTS]
    cdef vec kept[c.WEIGHTS]
    cdef vec own_memory[c.VECTORS * c.WEIGHTS + 1]
    cdef vec* memory = shared + <int>c.WEIGHTS if c.SHARED_VECS > c.WEIGHTS else &own_memory[0]
    cdef vec* vectors[c.VECTORS + 1]
    cdef vec settings[c.SETTINGS + 1]
    cdef vec state[c.STATE_VECS + 1]
    cdef vec scratch[c.SCRATCH_VECS + 1]
    cdef driver.Group group
    cdef driver.Group* only_group = &group
    cdef Trials* trials = &group.trials
    memset(&group, 0, sizeof(driver.Group))
    for k in range(c.SETTINGS):
        settings[k] = splat(<real>job.settings[k])
    clear(state, c.STATE_VECS)
    clear(scratch, c.SCRATCH_VECS)
    trials.space = problem.space
    trials.problem = &problem
    trials.work = &work
    trials.weights = shared if c.SHARED_VECS else &weights[0]
    trials.vectors = &vectors[0]
    trials.settings = &settings[0]
    trials.state = &state[0]
    trials.scratch = &scratch[0]
    _point_at(trials, gradient, memory)
    if c.KEEPS_WEIGHTS:
        group.kept = &kept[0]

    cdef vec minibatch_rows[c.MINIBATCH_VECS + 1]
    cdef vec minibatch_decay[c.WEIGHTS]
    cdef real own_table[c.OWN_ROWS * c.TABLE_REALS + 1]
    cdef int32_t order[c.TRAINING_BLOCKS * LANE_ROWS]
    cdef epoch_pass.Room room
    if c.MINIBATCH_VECS:
        setting_up.set_up_room(&room, job, minibatch_rows)
        room.work = &work
        batch.minibatches = &room
        group.rows.tables[0] = &own_table[0] if c.OWN_ROWS else <real*>job.table
        group.rows.orders = &order[0]
        if c.PENALISED:
            group.rows.decay = &minibatch_decay[0]

    cdef vec own_test_rows[c.OWN_ROWS * c.TEST_VECS + 1]
    cdef double flat_weights[c.WEIGHTS]
    cdef vec test_weights[c.WEIGHTS]
    cdef Problem test_problem
    cdef recording.Tester* tester = &batch.results.records.tester
    if c.RECORDS:
        setting_up.set_up_records(&batch.results.records, job)
    if c.TEST_BLOCKS:
        setting_up.set_up_test_problem(
            &test_problem, job, &own_test_rows[0] if c.OWN_ROWS else <vec*>job.test_blocks)
        tester.problem = &test_problem
        tester.work = &work
        tester.flat_weights = &flat_weights[0]
        tester.weights = &test_weights[0]

    cdef int evaluations = 0
    _resume(&batch, &group, job, thread)
    while evaluations < job.budget:
        if not (lanes_of(trials.active) or _take_trial(&batch, &group, job)):
            break
        driver.evaluate(&batch, &only_group, 1)
        if c.MINIBATCH_VECS:
            _take_pass(&batch, &group, gradient, memory)
        else:
            _step(trials, gradient, memory)
        batch.started = batch.count  # or `settle` would start the next, which is another thread's
        driver.settle(&batch, &group)
        evaluations += 1
    _pause(&batch, &group, job, thread)
