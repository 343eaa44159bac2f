# Owned and borrowed memory.

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer,
)
from libc.stdlib cimport calloc, free

from fastbp.engine.maths.simd cimport vec
from fastbp.engine.network.activation cimport LINEAR, activation_named
from fastbp.engine.network.shape cimport Layer, Shape

cdef enum:
    ALIGNMENT = 64


@cython.final
cdef class Arena:
    """Zeroed, aligned allocations that are freed together."""

    cdef void* latest  # each allocation starts with the address of the one before

    cdef void* take(self, Py_ssize_t count, Py_ssize_t size) except NULL:
        cdef void** block = NULL
        if 0 <= count <= (<Py_ssize_t>(<size_t>-1 // 4)) // max(size, 1):
            block = <void**>calloc(count * size + sizeof(void*) + ALIGNMENT - 1, 1)
        if block == NULL:
            raise MemoryError(f"cannot allocate {count} items of {size} bytes")
        block[0] = self.latest
        self.latest = block
        return <void*>((<size_t>(block + 1) + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT)

    cdef vec* vecs(self, Py_ssize_t count) except NULL:
        return <vec*>self.take(count, sizeof(vec))

    def __dealloc__(self):
        cdef void* block
        while self.latest != NULL:
            block = self.latest
            self.latest = (<void**>block)[0]
            free(block)


cdef Py_ssize_t borrow(object array, Py_ssize_t item_bytes, bint writable, void** start) except -1:
    """Find a C-contiguous array's memory and count its items. The caller keeps the array alive."""
    cdef Py_buffer view
    cdef Py_ssize_t found, length
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | (PyBUF_WRITABLE if writable else 0))
    start[0], found, length = view.buf, view.itemsize, view.len
    PyBuffer_Release(&view)
    if found != item_bytes:
        raise TypeError(f"the engine expected items of {item_bytes} bytes, not {found}")
    return length // item_bytes


cdef void* address(object array, Py_ssize_t count, Py_ssize_t item_bytes,
                   bint writable=False) except? NULL:
    """`borrow`, for an array that must hold exactly `count` items."""
    cdef void* start
    cdef Py_ssize_t found = borrow(array, item_bytes, writable, &start)
    if found != count:
        raise ValueError(f"the engine expected {count} numbers, not {found}")
    return start


cdef Shape read_shape(tuple layers, Arena arena) except *:
    """The engine's form of a `Network`'s layers, whose sizes its constructor has checked."""
    cdef Shape shape
    cdef Layer* to
    cdef int level
    shape.depth = len(layers)
    shape.layers = <Layer*>arena.take(shape.depth, sizeof(Layer))
    shape.weights = shape.widest = 0
    shape.softmax = layers[shape.depth - 1].activation == "softmax"
    for level in range(shape.depth):
        layer, to = layers[level], &shape.layers[level]
        to.inputs, to.units, to.columns = layer.inputs, layer.units, layer.columns
        to.activation = (LINEAR if shape.softmax and level == shape.depth - 1
                         else activation_named(layer.activation))
        to.offset = shape.weights
        shape.weights += to.units * to.columns
        shape.widest = max(shape.widest, to.columns, to.units)
    shape.inputs, shape.outputs = shape.layers[0].inputs, shape.layers[shape.depth - 1].units
    return shape
