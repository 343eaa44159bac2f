# Mini-batch training on a table's cells.

cimport cython
from libc.stdint cimport int64_t

cimport fastbp.engine.minibatch.descent as descents
cimport fastbp.engine.minibatch.lookup as lookup
cimport fastbp.engine.minibatch.passes as passes
cimport fastbp.engine.minibatch.stage as staging
from fastbp.engine.maths.algebra cimport make_space
from fastbp.engine.maths.simd cimport LANES, real, round_up
from fastbp.engine.minibatch.stage cimport stride_of
from fastbp.engine.network.activation cimport slope_reads_net
from fastbp.engine.network.encoding cimport CATEGORY
from fastbp.engine.network.loss cimport loss_named
from fastbp.engine.network.outputs cimport Outputs, finish
from fastbp.engine.network.shape cimport Layer


@cython.final
cdef class Minibatches:
    """One thread at a time may use it, but for `evaluate_shard`."""

    cdef descents.Descent descent
    cdef Arena arena
    cdef object borrowed
    cdef Py_ssize_t rows

    def __cinit__(self, layers, encoding, centre, scale, table, str loss, double quantile,
                  dict settings, Py_ssize_t shards, tally):
        cdef descents.Descent* descent = &self.descent
        cdef staging.Stage* stage = &descent.stage
        cdef Py_ssize_t index
        self.arena, self.borrowed = Arena(), (encoding, centre, scale, table, tally)
        stage.shape = read_shape(layers, self.arena)
        stage.encoder = borrow_encoder(encoding, centre, scale, 1)
        if stage.encoder.inputs != stage.shape.inputs or shards < 1:
            raise ValueError("the encoding must give the network's inputs, to a shard or more")
        stage.loss, stage.quantile = loss_named(loss), <real>quantile
        self.rows = borrow(table[2], 8, False, <void**>&stage.row_weights)
        stage.cells = <const double*>address(table[0], self.rows * stage.encoder.cells, 8)
        stage.targets = <const double*>address(table[1], self.rows * stage.shape.outputs, 8)
        descent.settings = settings
        descent.tally = <descents.Tally*>address(tally, sizeof(descents.Tally) // 8, 8, True)
        self.lay_out()
        descent.weights, descent.mean, descent.square = self.vector(), self.vector(), self.vector()
        descent.average, descent.direction = self.vector(), self.vector()
        descent.shards = <staging.Shard*>self.arena.take(shards, sizeof(staging.Shard))
        descent.n_shards = shards
        for index in range(shards):
            self.equip(descent.shards + index)

    cdef lay_out(self):
        cdef staging.Stage* stage = &self.descent.stage
        cdef int level, depth = stage.shape.depth
        cdef Layer layer
        stage.dense_parts, stage.dense_inputs = stage.encoder.count, stage.encoder.inputs
        while stage.dense_parts and stage.encoder.parts[stage.dense_parts - 1].kind >= CATEGORY:
            stage.dense_parts -= 1
            stage.dense_inputs -= stage.encoder.parts[stage.dense_parts].inputs
        stage.starts = <Py_ssize_t*>self.arena.take(depth + 1, sizeof(Py_ssize_t))
        stage.transposed = <real**>self.arena.take(depth, sizeof(real*))
        for level in range(depth):
            layer = stage.shape.layers[level]
            if layer.columns == layer.inputs:
                raise ValueError("mini-batches train networks with biases")
            stage.starts[level + 1] = stage.starts[level] + layer.columns * stride_of(layer.units)
            if level:
                stage.transposed[level] = self.matrix(round_up(layer.units, LANES), layer.inputs)
        self.descent.space = make_space(stage.starts[depth], True, False)
        stage.table = self.descent.space.vecs * LANES

    cdef real* matrix(self, Py_ssize_t rows, Py_ssize_t columns) except NULL:
        return <real*>self.arena.take(rows, stride_of(columns) * sizeof(real))

    cdef real* vector(self) except NULL:
        cdef const staging.Stage* stage = &self.descent.stage
        cdef Py_ssize_t slots = stage.shape.inputs - stage.dense_inputs + staging.lookups(stage)
        return <real*>self.arena.take(stage.table + slots * stride_of(stage.shape.layers[0].units),
                                      sizeof(real))

    cdef equip(self, staging.Shard* shard):
        cdef const staging.Stage* stage = &self.descent.stage
        cdef int level
        cdef Layer layer
        shard.inputs = self.matrix(staging.BLOCK, stage.dense_inputs)
        shard.spots = <staging.Spot*>self.arena.take(staging.BLOCK * staging.lookups(stage),
                                                     sizeof(staging.Spot))
        shard.nets = <real**>self.arena.take(3 * stage.shape.depth, sizeof(real*))
        shard.outputs = shard.nets + stage.shape.depth
        shard.deltas = shard.outputs + stage.shape.depth
        for level in range(stage.shape.depth):
            layer = stage.shape.layers[level]
            shard.nets[level] = shard.outputs[level] = self.matrix(staging.BLOCK, layer.units)
            shard.deltas[level] = self.matrix(staging.BLOCK, layer.units)
            if slope_reads_net(layer.activation):
                shard.nets[level] = self.matrix(staging.BLOCK, layer.units)
        shard.by_unit = self.arena.vecs(passes.by_unit_vecs(stage))
        shard.gradient = self.vector()

    cdef real* named(self, str name) except NULL:
        cdef descents.Descent* descent = &self.descent
        cdef real* vectors[4]
        vectors[:] = [descent.weights, descent.mean, descent.square, descent.average]
        return vectors[<int>("weights", "mean", "square", "average").index(name)]

    def exchange(self, str name, values, bint store):
        cdef const staging.Stage* stage = &self.descent.stage
        cdef double* flat = <double*>address(values, stage.shape.weights, 8, not store)
        cdef real* vector = self.named(name)
        cdef real* place
        cdef Py_ssize_t unit, i
        cdef int level
        cdef Layer layer
        for level in range(stage.shape.depth):
            layer = stage.shape.layers[level]
            for unit in range(layer.units):
                for i in range(layer.columns):
                    place = vector + stage.starts[level] + i * stride_of(layer.units) + unit
                    if store:
                        place[0] = <real>flat[i]
                    else:
                        flat[i] = place[0]
                flat += layer.columns
        if store:
            descents.prepare(&self.descent)

    cdef const int64_t* borrow_rows(self, object chosen) except? NULL:
        cdef Py_ssize_t k, count = len(chosen)
        cdef const int64_t* rows = <const int64_t*>address(chosen, count, 8)
        for k in range(count):
            if not 0 <= rows[k] < self.rows:
                raise ValueError(f"the engine expected one of {self.rows} rows, not {rows[k]}")
        return rows

    def advance(self, chosen, Py_ssize_t size, factors):
        cdef const int64_t* rows = self.borrow_rows(chosen)
        cdef Py_ssize_t step, index, count, total = len(chosen), steps = len(factors)
        cdef const double* factor = <const double*>address(factors, steps, 8)
        if size < 1 or steps != (total + size - 1) // size:
            raise ValueError("the engine expected a factor for each batch")
        with nogil:
            for step in range(steps):
                count = min(size, total - step * size)
                for index in range(self.descent.n_shards):
                    descents.evaluate_shard(&self.descent, index, rows + step * size, count)
                descents.update(&self.descent, count, factor[step])

    def evaluate_shard(self, batch, Py_ssize_t index):
        cdef const int64_t* rows = self.borrow_rows(batch)
        cdef Py_ssize_t count = len(batch)
        if not (count and 0 <= index < self.descent.n_shards):
            raise ValueError(f"there is no shard {index} of {count} rows")
        with nogil:
            descents.evaluate_shard(&self.descent, index, rows, count)

    def update(self, Py_ssize_t rows, double factor):
        with nogil:
            descents.update(&self.descent, rows, factor)

    def predict(self, str name, chosen, outputs):
        cdef const staging.Stage* stage = &self.descent.stage
        cdef const int64_t* rows = self.borrow_rows(chosen)
        cdef Py_ssize_t strip, row, unit, done = 0, count = len(chosen), units = stage.shape.outputs
        cdef double* to = <double*>address(outputs, count * units, 8, True)
        cdef real* weights = self.named(name)
        cdef staging.Shard* shard = self.descent.shards
        cdef Outputs out
        with nogil:
            shard.loss = 0
            lookup.tabulate(stage, weights)
            while done < count:
                shard.chosen, shard.rows = rows + done, min(<Py_ssize_t>staging.BLOCK, count - done)
                passes.forward(stage, shard, weights)
                for strip in range(staging.vecs_of(shard.rows)):
                    out = passes.outputs_of(stage, shard, strip * LANES)
                    finish(&out)
                    for row in range(passes.strip_rows(shard, strip * LANES)):
                        for unit in range(units):
                            to[unit] = (<real*>out.values)[unit * LANES + row]
                        to += units
                passes.score(stage, shard, 1)
                done += shard.rows
        return shard.loss
