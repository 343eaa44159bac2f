# A batch of trials in progress.

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

cimport fastbp.engine.batch.driver as driver
cimport fastbp.engine.batch.epoch_pass as epoch_pass
cimport fastbp.engine.batch.feed as feed
cimport fastbp.engine.batch.recording as recording
cimport fastbp.engine.batch.stopping as stopping
cimport fastbp.engine.evaluation.tiles as tiles
from fastbp.engine.batch.protocol cimport Trials
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.maths.algebra cimport read_trial, set_lane, write_trial
from fastbp.engine.maths.simd cimport lane_of, lanes_of, no_lanes, real, vec
from fastbp.engine.network.initial cimport recipe_length, uniform

# Added to a custom rule's count of draws, which takes the place of a restart's number in Philox.
cdef uint64_t FIRST_CUSTOM_DRAW = 1ULL << 63


def shuffle_rows(uint64_t seed, uint64_t trial, uint64_t epoch, order):
    cdef int32_t* to
    cdef Py_ssize_t rows = borrow(order, sizeof(int32_t), True, <void**>&to)
    epoch_pass.shuffle(seed, trial, epoch, rows, to)


def draw_uniform(uint64_t seed, numbers, uint64_t draw, Py_ssize_t count, out):
    cdef const int64_t* trials
    cdef Py_ssize_t k, rows = borrow(numbers, 8, False, <void**>&trials)
    cdef double* to = <double*>address(out, rows * count, 8, True)
    for k in range(rows):
        uniform(seed, trials[k], FIRST_CUSTOM_DRAW + draw, count, to + k * count)


def record_columns(records, Py_ssize_t weights):
    cdef Py_ssize_t width = 0
    columns = dict.fromkeys(
        ["error", "validation_error", "test_error", "gradient_norm", "rate", "weights"],
        <int>recording.ABSENT)
    for name in records.names:
        columns[name] = width
        width += len(records.epochs) * (weights if name == "weights" else 1)
    return columns, width


cdef const double* borrow_or_null(array, Py_ssize_t count) except? NULL:
    if array is None:
        return NULL
    return <const double*>address(array, count, 8)


@cython.final
cdef class Trainer:
    """One thread at a time may use it, but for `evaluate_shard`.

    `results` is an `Outcomes`, whose arrays get an entry as each trial ends.
    """

    cdef driver.Batch batch
    cdef feed.Feed feed
    cdef epoch_pass.Room minibatches
    cdef Problem test_problem
    cdef Evaluator evaluator, minibatch_evaluator, test_evaluator
    cdef Arena arena
    cdef object borrowed
    cdef vec* settings
    cdef const CompiledRule* compiled_rule  # or NULL, if the engine has the rule
    cdef real* shared_table  # the rows that mini-batches are drawn from, unless each has its own
    cdef vec* shard_gradients
    cdef double* shard_errors

    def __cinit__(self, Objective objective not None, str kernel, dict settings, criteria,
                  uint64_t seed, uint64_t first_trial, start, Py_ssize_t groups, results, own=None,
                  curve_epochs=None, Objective minibatch=None, records=None, size_t code=0):
        cdef driver.Batch* batch = &self.batch
        cdef const Problem* problem = &objective.problem
        cdef Py_ssize_t k
        cdef tuple names = tuple(settings) if code else setting_names(kernel)
        self.arena, self.evaluator = Arena(), Evaluator(objective)
        self.borrowed = (start, tuple(results), own, curve_epochs)
        batch.problem, batch.work, batch.recipe = problem, &self.evaluator.work, objective.recipe
        self.settings = shared_settings(kernel, names, settings, self.arena)
        batch.rule = batch_rule(kernel, self.settings, problem)
        if code:
            self.compiled_rule = checked_rule(code, len(names), problem)
            batch.rule.propose = propose_by_link
        batch.criteria = stopping.Criteria(
            <real><double>criteria.goal, <real><double>criteria.max_epochs,
            <real><double>criteria.gain, <real><double>criteria.patience, criteria.restarts,
            batch.rule.backtracks, problem.validation.rows > 0)
        batch.keeps_last = criteria.keeps_last
        batch.seed, batch.first_trial = seed, first_trial
        batch.drawn = <double*>self.arena.take(problem.shape.weights, 8)
        batch.given_start = borrow_or_null(start, problem.shape.weights)
        self.bind_results(results)
        if curve_epochs is not None:
            self.bind_curves(results.curves, curve_epochs)
        if own is not None:
            self.bind_feed(own, names)
        if minibatch is not None:
            self.bind_minibatches(minibatch)
        batch.results.records.columns.rate = recording.ABSENT
        if records is not None:
            self.bind_records(results.records, records)
        batch.group_count = groups
        batch.groups = <driver.Group*>self.arena.take(groups, sizeof(driver.Group))
        for k in range(groups):
            self.open_group(&batch.groups[k])

    cdef bind_results(self, results):
        cdef driver.Results* to = &self.batch.results
        cdef Py_ssize_t n = borrow(results.codes, sizeof(int8_t), True, <void**>&to.status)
        self.batch.count = n
        to.epochs = <int32_t*>address(results.epochs, n, sizeof(int32_t), True)
        to.restarts = <int32_t*>address(results.restarts, n, sizeof(int32_t), True)
        to.error = <double*>address(results.error, n, 8, True)
        if results.weights.size:
            to.weights = <double*>address(results.weights, n * self.batch.problem.shape.weights, 8,
                                          True)

    cdef bind_curves(self, errors, epochs):
        cdef driver.Curves* to = &self.batch.results.curves
        to.trials, to.points = len(errors), borrow(epochs, 4, False, <void**>&to.epochs)
        to.errors = <double*>address(errors, to.trials * to.points, 8, True)

    cdef bind_feed(self, own, tuple names):
        cdef const Problem* problem = self.batch.problem
        cdef feed.Feed* to = &self.feed
        cdef Py_ssize_t k, n = self.batch.count
        if own.training is not None:
            to.training = borrow_sets(&problem.shape, own.training, n)
            if problem.validation.rows:
                to.validation = borrow_sets(&problem.shape, own.validation, n)
        if own.test is not None:
            to.test = borrow_sets(&problem.shape, own.test, n)
        to.numbers = <const int64_t*>address(own.numbers, n, 8)
        to.penalties = borrow_or_null(own.penalties, n)
        to.recipes = borrow_or_null(own.recipes, n * recipe_length(&problem.shape))
        to.first_sizes = borrow_or_null(own.first_sizes, n)
        to.starts = borrow_or_null(own.starts, n * problem.shape.weights)
        if unread := own.settings.keys() - set(names):
            raise ValueError(f"the kernel reads {list(names)}, and not {sorted(unread)}")
        to.setting_count = len(names)
        to.settings = <const double**>self.arena.take(len(names), sizeof(double*))
        for k in range(len(names)):
            to.settings[k] = borrow_or_null(own.settings.get(names[k]), n)
        self.batch.feed = to

    cdef require_same_network(self, const Problem* other):
        cdef const Problem* problem = self.batch.problem
        if (other.shape.weights != problem.shape.weights
                or other.shape.inputs != problem.shape.inputs
                or other.shape.outputs != problem.shape.outputs):
            raise ValueError("the engine expected objectives of one network")

    cdef bind_minibatches(self, Objective template):
        cdef const Problem* whole = self.batch.problem
        cdef epoch_pass.Room* room = &self.minibatches
        self.require_same_network(&template.problem)
        if template.problem.space.tiled != whole.space.tiled or template.problem.training.spread:
            raise ValueError("the engine expected mini-batches in the problem's layout")
        self.minibatch_evaluator = Evaluator(template)
        room.work = &self.minibatch_evaluator.work
        room.problem = template.problem
        allocate_data(&room.problem, self.arena, False)
        room.problem.inputs_by_rows = NULL  # each step has other rows
        room.problem.shards = 1
        room.rows = whole.training.rows
        room.size = template.problem.training.rows
        room.steps = (room.rows + room.size - 1) // room.size
        if self.feed.training.spans == NULL:
            self.shared_table = self.new_table()
            epoch_pass.unpack(whole, 0, self.shared_table)
        self.batch.minibatches = room

    cdef real* new_table(self) except NULL:
        return <real*>self.arena.take(epoch_pass.table_reals(self.batch.problem), sizeof(real))

    cdef bind_records(self, values, records):
        cdef recording.Records* to = &self.batch.results.records
        cdef const int32_t* given
        cdef Py_ssize_t k, points = borrow(records.epochs, 4, False, <void**>&given)
        cdef real* epochs = <real*>self.arena.take(points + 1, sizeof(real))
        for k in range(points):
            epochs[k] = given[k]
        epochs[points] = INFINITY
        to.epochs = epochs
        to.columns, to.width = record_columns(records, self.batch.problem.shape.weights)
        to.of_weights = recording.reads_weights(&to.columns)
        to.values = <double*>address(values, self.batch.count * to.width, 8, True)
        if to.columns.test_error != recording.ABSENT:
            self.bind_tester(&to.tester, Evaluator(records.test))

    cdef bind_tester(self, recording.Tester* tester, Evaluator evaluator):
        cdef Problem* problem = &self.test_problem
        self.test_evaluator = evaluator
        problem[0] = evaluator.objective.problem
        self.require_same_network(problem)
        if self.feed.test.spans != NULL:
            allocate_data(problem, self.arena, False)
        tester.problem = problem
        tester.work = &evaluator.work
        tester.sets = self.feed.test
        tester.flat_weights = <double*>self.arena.take(problem.shape.weights, 8)
        tester.weights = self.arena.vecs(problem.space.vecs)

    cdef open_group(self, driver.Group* group):
        cdef driver.Batch* batch = &self.batch
        cdef Trials* trials = &group.trials
        cdef Py_ssize_t k, length = batch.problem.space.vecs
        cdef vec* memory = self.arena.vecs((batch.rule.vectors + 3) * length)
        trials.space, trials.problem = batch.problem.space, batch.problem
        trials.settings = self.settings
        if batch.feed != NULL:
            self.make_room_for_feed(trials)
        if batch.minibatches != NULL:
            self.open_pass(&group.rows, trials)
        trials.work = batch.work
        trials.weights, trials.gradient = memory, memory + length
        if batch.results.weights != NULL:
            group.kept = memory + 2 * length
        trials.vectors = <vec**>self.arena.take(batch.rule.vectors, sizeof(vec*))
        for k in range(batch.rule.vectors):
            trials.vectors[k] = memory + (3 + k) * length
        trials.state = self.arena.take(batch.rule.state_bytes, 1)
        if self.compiled_rule != NULL:
            trials.state = new_link(self.compiled_rule, self.arena)
        trials.scratch = self.arena.vecs(batch.rule.scratch_vecs)
        driver.fill(batch, group, ~no_lanes())

    cdef make_room_for_feed(self, Trials* trials):
        """Give a vector of trials its own copy of all that the feed writes."""
        cdef Problem* own = <Problem*>self.arena.take(1, sizeof(Problem))
        cdef vec* settings = self.arena.vecs(self.feed.setting_count)
        memcpy(settings, self.settings, self.feed.setting_count * sizeof(vec))
        own[0] = self.batch.problem[0]
        if self.feed.training.spans != NULL:
            allocate_data(own, self.arena, False)
        if self.feed.penalties != NULL:
            own.decay = self.arena.vecs(own.space.vecs)
        trials.problem = own
        trials.settings = settings

    cdef open_pass(self, epoch_pass.Pass* rows, const Trials* trials):
        cdef int lane
        for lane in range(trials.space.trials):
            rows.tables[lane] = self.shared_table if self.shared_table != NULL else self.new_table()
        rows.orders = <int32_t*>self.arena.take(trials.space.trials * self.minibatches.rows, 4)
        if trials.problem.decay != NULL:
            rows.decay = self.arena.vecs(trials.space.vecs)

    @property
    def finished(self):
        return self.batch.finished

    def advance(self, Py_ssize_t budget, history=None):
        cdef double* rows = NULL
        if self.batch.rule.propose == NULL and self.batch.rule.propose_together == NULL:
            raise ValueError("a custom rule advances from begin_epoch to end_epoch")
        if self.feed.training.spans != NULL and self.batch.group_count > 1:
            raise ValueError("trials with data of their own advance one vector at a time")
        if history is not None:
            rows = <double*>address(history, 4 * budget, 8, True)
        with nogil:
            budget = driver.advance(&self.batch, budget, rows)
        return budget

    def report_running(self):
        cdef driver.Group* group = &self.batch.groups[0]
        if lanes_of(group.trials.active) & 1:
            driver.report(&self.batch, group, 0, stopping.OUT_OF_EPOCHS)

    def prepare_shards(self):
        cdef const Problem* problem = self.batch.problem
        if self.shard_gradients == NULL:
            self.shard_errors = <double*>self.arena.take(problem.shards, 8)
            self.shard_gradients = self.arena.vecs(problem.shards * problem.space.vecs)

    def evaluate_shard(self, Evaluator evaluator not None, Py_ssize_t shard):
        cdef const Problem* problem = self.batch.problem
        if (evaluator.objective is not self.evaluator.objective or self.shard_gradients == NULL
                or not problem.space.tiled or not 0 <= shard < problem.shards):
            raise ValueError("no such shard")
        with nogil:
            self.shard_errors[shard] = tiles.evaluate_shard(
                problem, &evaluator.work, shard, self.batch.groups[0].trials.weights,
                self.shard_gradients + shard * problem.space.vecs)

    def advance_on_shards(self, history):
        self.batch.work.shard_gradients = self.shard_gradients
        self.batch.work.shard_errors = self.shard_errors
        try:
            return self.advance(1, history)
        finally:
            self.batch.work.shard_gradients = NULL

    def begin_epoch(self, fresh, active):
        cdef driver.Batch* batch = &self.batch
        cdef char* fresh_out = <char*>address(fresh, batch.count, 1, True)
        cdef char* active_out = <char*>address(active, batch.count, 1, True)
        cdef driver.Group* group
        cdef Trials* trials
        cdef Py_ssize_t k, slot
        cdef int lane
        with nogil:
            for slot in range(batch.count):
                active_out[slot] = False
            for k in range(batch.group_count):
                group, trials = &batch.groups[k], &batch.groups[k].trials
                if not lanes_of(trials.active):
                    continue
                driver.evaluate(batch, &group, 1)
                for lane in range(trials.space.trials):
                    if lanes_of(trials.active) >> lane & 1:
                        slot = group.slots[lane]
                        active_out[slot] = not lanes_of(
                            stopping.diverged(&group.tally, &batch.criteria, trials)) >> lane & 1
                        fresh_out[slot] = lanes_of(trials.fresh) >> lane & 1
                if batch.minibatches != NULL:
                    driver.begin_pass(batch, group)
        return 1 if batch.minibatches == NULL else batch.minibatches.steps

    def observe(self, Py_ssize_t step, weights, errors, gradients):
        cdef driver.Batch* batch = &self.batch
        cdef Py_ssize_t k, slot, n = batch.problem.shape.weights
        cdef double* weights_out = <double*>address(weights, batch.count * n, 8, True)
        cdef double* gradient_out = <double*>address(gradients, batch.count * n, 8, True)
        cdef double* error_out = <double*>address(errors, batch.count, 8, True)
        cdef driver.Group* group
        cdef Trials* trials
        cdef int lane
        if batch.minibatches != NULL and not 0 <= step < batch.minibatches.steps:
            raise ValueError("no such mini-batch")
        with nogil:
            for k in range(batch.group_count):
                group, trials = &batch.groups[k], &batch.groups[k].trials
                if batch.minibatches != NULL and lanes_of(trials.active):
                    epoch_pass.evaluate(batch.minibatches, &group.rows, trials, step)
                for lane in range(trials.space.trials):
                    if lanes_of(trials.active) >> lane & 1:
                        slot = group.slots[lane]
                        error_out[slot] = lane_of(trials.error, lane)
                        read_trial(&trials.space, trials.weights, lane, weights_out + slot * n)
                        read_trial(&trials.space, trials.gradient, lane, gradient_out + slot * n)

    def accept(self, weights, rates):
        cdef driver.Batch* batch = &self.batch
        cdef Py_ssize_t k, slot, n = batch.problem.shape.weights
        cdef const double* proposals = <const double*>address(weights, batch.count * n, 8)
        cdef const double* rates_in = <const double*>address(rates, batch.count, 8)
        cdef Trials* trials
        cdef int lane
        with nogil:
            for k in range(batch.group_count):
                trials = &batch.groups[k].trials
                for lane in range(trials.space.trials):
                    if lanes_of(trials.active) >> lane & 1:
                        slot = batch.groups[k].slots[lane]
                        write_trial(&trials.space, proposals + slot * n, lane, trials.weights)
                        set_lane(&trials.space, &trials.rate, lane, rates_in[slot])

    def end_epoch(self, history=None):
        cdef driver.Batch* batch = &self.batch
        cdef double* row = NULL if history is None else <double*>address(history, 4, 8, True)
        cdef driver.Group* group
        cdef Py_ssize_t k
        with nogil:
            for k in range(batch.group_count):
                group = &batch.groups[k]
                if not lanes_of(group.trials.active):
                    continue
                if batch.minibatches != NULL:
                    epoch_pass.end(&group.rows, &group.trials)
                if k == 0 and row != NULL:
                    driver.record(group, row)
                driver.settle(batch, group)
