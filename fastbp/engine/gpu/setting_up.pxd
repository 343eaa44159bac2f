# The driver's structs, from a launch's `Job` and the constants that the kernel is compiled for.

from libc.stdint cimport int8_t, int32_t, int64_t
from libc.string cimport memset

cimport fastbp.engine.batch.driver as driver
cimport fastbp.engine.batch.epoch_pass as epoch_pass
cimport fastbp.engine.batch.feed as feed
cimport fastbp.engine.batch.recording as recording
cimport fastbp.engine.batch.stopping as stopping
cimport fastbp.engine.gpu.constants as c
from fastbp.engine.evaluation.packing cimport Table
from fastbp.engine.evaluation.problem cimport LANE_ROWS, Data, Problem, block_at
from fastbp.engine.gpu.job cimport Job, SetAddresses
from fastbp.engine.maths.algebra cimport make_space
from fastbp.engine.maths.simd cimport real, vec
from fastbp.engine.network.loss cimport Loss


cdef inline void _set_up_loss(Problem* problem, const Job* job) noexcept nogil:
    """A problem without rows or a penalty."""
    memset(problem, 0, sizeof(Problem))
    problem.shape.layers = c.LAYERS
    problem.shape.depth = c.DEPTH
    problem.shape.inputs = c.INPUTS
    problem.shape.outputs = c.OUTPUTS
    problem.shape.weights = c.WEIGHTS
    problem.shape.softmax = c.SOFTMAX
    problem.space = make_space(c.WEIGHTS, tiled=False, lone=False)
    problem.loss = <Loss><int>c.LOSS
    problem.quantile = <real>job.quantile
    problem.block_rows = problem.span = LANE_ROWS


cdef inline void set_up_problem(Problem* problem, const Job* job, const vec* rows) noexcept nogil:
    _set_up_loss(problem, job)
    problem.training = Data(rows, job.training_rows, c.TRAINING_BLOCKS, c.TRAINING_STRAND, False)
    if c.VALIDATION_BLOCKS:
        problem.validation = Data(block_at(problem, &problem.training, c.TRAINING_BLOCKS),
                                  job.validation_rows, c.VALIDATION_BLOCKS, c.VALIDATION_STRAND,
                                  False)


cdef inline void set_up_test_problem(Problem* problem, const Job* job,
                                     const vec* rows) noexcept nogil:
    _set_up_loss(problem, job)
    problem.training = Data(rows, job.test_rows, c.TEST_BLOCKS, c.TEST_STRAND, False)


cdef inline void set_up_room(epoch_pass.Room* room, const Job* job, vec* blocks) noexcept nogil:
    _set_up_loss(&room.problem, job)
    room.problem.training.blocks = blocks
    room.rows = job.training_rows
    room.size = job.batch_size
    room.steps = (room.rows + room.size - 1) // room.size


cdef inline feed.Sets _sets_at(SetAddresses at) noexcept nogil:
    return feed.Sets(Table(<const double*>at.x, <const double*>at.y, <const double*>at.weights, 0),
                     <const int64_t*>at.spans)


cdef inline void set_up_feed(feed.Feed* own, const Job* job,
                             const double** settings) noexcept nogil:
    cdef Py_ssize_t k
    memset(own, 0, sizeof(feed.Feed))
    own.numbers = <const int64_t*>job.numbers
    own.penalties = <const double*>job.penalties
    own.recipes = <const double*>job.recipes
    own.first_sizes = <const double*>job.first_sizes
    own.starts = <const double*>job.starts
    if c.OWN_ROWS:
        own.training = _sets_at(job.training)
    if c.OWN_ROWS and c.VALIDATION_BLOCKS:
        own.validation = _sets_at(job.validation)
    for k in range(c.SETTINGS):
        settings[k] = <const double*>job.own_settings[k]
    own.settings = settings
    own.setting_count = c.SETTINGS


cdef inline void set_up_batch(driver.Batch* batch, const Job* job) noexcept nogil:
    memset(batch, 0, sizeof(driver.Batch))
    batch.rule.state_bytes = c.STATE_VECS * sizeof(vec)
    batch.rule.vectors = c.VECTORS
    batch.criteria = stopping.Criteria(
        <real>job.goal, <real>job.max_epochs, <real>job.gain, <real>job.patience,
        job.may_restart != 0, c.BACKTRACKS, c.VALIDATION_BLOCKS != 0)
    batch.keeps_last = job.keeps_last != 0
    batch.recipe = <const double*>job.recipe
    batch.seed = job.seed
    batch.first_trial = job.first_trial
    batch.count = job.count
    batch.results.status = <int8_t*>job.status
    batch.results.epochs = <int32_t*>job.epochs
    batch.results.restarts = <int32_t*>job.restarts
    batch.results.error = <double*>job.error
    if c.KEEPS_WEIGHTS:
        batch.results.weights = <double*>job.weights
    batch.results.curves = driver.Curves(<double*>job.curves, <const int32_t*>job.curve_epochs,
                                         job.curve_trials, job.curve_points)
    batch.results.records.columns.rate = recording.ABSENT


cdef inline void set_up_records(recording.Records* records, const Job* job) noexcept nogil:
    """All but the tester's problem and memory."""
    records.values = <double*>job.records
    records.width = job.record_width
    records.epochs = <const real*>job.record_epochs
    records.columns = recording.Columns(
        job.columns.error, job.columns.validation_error, job.columns.test_error,
        job.columns.gradient_norm, job.columns.rate, job.columns.weights)
    records.of_weights = recording.reads_weights(&records.columns)
    if c.OWN_ROWS and c.TEST_BLOCKS:
        records.tester.sets = _sets_at(job.test)
