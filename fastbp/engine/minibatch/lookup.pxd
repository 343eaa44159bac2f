# The first layer on categories and ramps, which are ones, zeros and at most one fraction.
#
# A part of n inputs has n + 1 slots in a table. Slot k holds its net inputs at position k.

from libc.math cimport isnan
from libc.string cimport memset

from fastbp.engine.maths.simd cimport apart, mul_add, mul_sub, real, splat, vec
from fastbp.engine.minibatch.stage cimport BLOCK, Shard, Spot, Stage, lookups, stride_of, vecs_of
from fastbp.engine.network.encoding cimport RAMPS, Part, place

cdef enum:
    NOWHERE = -1  # the slot of a missing number, whose ramps are at their centres


cdef inline void _add_scaled(const real* start, double factor, const real* along, real* to,
                             Py_ssize_t vecs) noexcept nogil:
    cdef vec size = splat(<real>factor)
    cdef Py_ssize_t v
    for v in range(vecs):
        (<vec*>to)[v] = mul_add(size, (<const vec*>along)[v], (<const vec*>start)[v])


cdef inline apart tabulate(const Stage* stage, real* weights) noexcept nogil:
    """Fill in the table that follows `weights`."""
    cdef Py_ssize_t units = stage.shape.layers[0].units, index, k, first = stage.dense_inputs
    cdef Py_ssize_t stride = stride_of(units), vecs = vecs_of(units)
    cdef const double* centre = stage.encoder.centre
    cdef const double* scale = stage.encoder.scale
    cdef real* table = weights + stage.table
    cdef Part part
    for index in range(stage.dense_parts, stage.encoder.count):
        part = stage.encoder.parts[index]
        memset(table, 0, stride * sizeof(real))
        for k in range(first, first + part.inputs):
            if centre[k]:
                _add_scaled(table, -centre[k] / scale[k], weights + k * stride, table, vecs)
        for k in range(part.inputs):
            _add_scaled(table + (k * stride if part.kind == RAMPS else 0), 1 / scale[first + k],
                        weights + (first + k) * stride, table + (k + 1) * stride, vecs)
        first, table = first + part.inputs, table + (part.inputs + 1) * stride


cdef inline apart gather_gradient(const Stage* stage, real* gradient) noexcept nogil:
    """The transpose of `tabulate`: from the table's gradient to the weights'."""
    cdef Py_ssize_t units = stage.shape.layers[0].units, index, k, v, first = stage.dense_inputs
    cdef Py_ssize_t stride = stride_of(units), vecs = vecs_of(units)
    cdef real* table = gradient + stage.table
    cdef real* total
    cdef vec* slot
    cdef vec* to
    cdef vec centre, factor
    cdef Part part
    for index in range(stage.dense_parts, stage.encoder.count):
        part = stage.encoder.parts[index]
        for k in range(part.inputs - 1, -1, -1):
            total = table + (k * stride if part.kind == RAMPS else 0)
            _add_scaled(total, 1, table + (k + 1) * stride, total, vecs)
        for k in range(part.inputs):
            centre = splat(<real>stage.encoder.centre[first + k])
            factor = splat(<real>(1 / stage.encoder.scale[first + k]))
            slot, to = <vec*>(table + (k + 1) * stride), <vec*>(gradient + (first + k) * stride)
            for v in range(vecs):
                to[v] = factor * mul_sub(centre, (<vec*>table)[v], slot[v])
        first, table = first + part.inputs, table + (part.inputs + 1) * stride


cdef inline apart locate(const Stage* stage, const double** rows, Shard* shard) noexcept nogil:
    cdef Py_ssize_t index, row, first = 0
    cdef double positions[BLOCK]
    cdef double at
    cdef Part part
    cdef Spot* spots = shard.spots
    for index in range(stage.dense_parts, stage.encoder.count):
        part = stage.encoder.parts[index]
        place(&stage.encoder, part, rows, shard.rows, positions)
        for row in range(shard.rows):
            at = positions[row]
            spots[row] = (Spot(NOWHERE, 0) if isnan(at)
                          else Spot(<int>(first + <int>at), <real>(at - <int>at)))
        first, spots = first + part.inputs + 1, spots + <Py_ssize_t>BLOCK


cdef inline apart look_up(const Stage* stage, const Shard* shard, const real* weights,
                          real* nets) noexcept nogil:
    cdef Py_ssize_t units = stage.shape.layers[0].units, row, index, v
    cdef Py_ssize_t stride = stride_of(units), vecs = vecs_of(units)
    cdef const real* table = weights + stage.table
    cdef const vec* low
    cdef const vec* high
    cdef vec* to
    cdef vec share
    cdef Spot spot
    for row in range(shard.rows):
        to = <vec*>(nets + row * stride)
        for index in range(lookups(stage)):
            spot = shard.spots[index * BLOCK + row]
            if spot.slot == NOWHERE:
                continue
            low, share = <const vec*>(table + spot.slot * stride), splat(spot.share)
            if spot.share:
                high = <const vec*>(table + (spot.slot + 1) * stride)
                for v in range(vecs):
                    to[v] = to[v] + mul_add(share, high[v] - low[v], low[v])
            else:
                for v in range(vecs):
                    to[v] = to[v] + low[v]


cdef inline apart scatter(const Stage* stage, Shard* shard, bint add) noexcept nogil:
    """The table's gradient from the first layer's deltas; a part at a time, which stays cached."""
    cdef Py_ssize_t units = stage.shape.layers[0].units, row, index, v, first = 0, slots
    cdef Py_ssize_t stride = stride_of(units), vecs = vecs_of(units)
    cdef real* table = shard.gradient + stage.table
    cdef const vec* deltas
    cdef vec* low
    cdef vec* high
    cdef vec delta, share, rest
    cdef Spot spot
    for index in range(lookups(stage)):
        slots = stage.encoder.parts[stage.dense_parts + index].inputs + 1
        if not add:
            memset(table + first * stride, 0, slots * stride * sizeof(real))
        first += slots
        for row in range(shard.rows):
            spot = shard.spots[index * BLOCK + row]
            if spot.slot == NOWHERE:
                continue
            deltas = <const vec*>(shard.deltas[0] + row * stride)
            low = <vec*>(table + spot.slot * stride)
            if spot.share:
                high = <vec*>(table + (spot.slot + 1) * stride)
                share, rest = splat(spot.share), splat(1 - spot.share)
                for v in range(vecs):
                    delta = deltas[v]
                    low[v], high[v] = mul_add(rest, delta, low[v]), mul_add(share, delta, high[v])
            else:
                for v in range(vecs):
                    low[v] = low[v] + deltas[v]
