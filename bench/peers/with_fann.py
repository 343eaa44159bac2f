"""FANN's batch epoch in double precision, through ctypes. It keeps its gradient to itself."""

import ctypes
import ctypes.util
import re
import tempfile
import weakref
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_uint, c_void_p
from pathlib import Path

LINEAR, SIGMOID_SYMMETRIC, TRAIN_BATCH, ERROR_LINEAR = 0, 5, 1, 0  # enums of fann_data.h

_library = ctypes.util.find_library("doublefann")
if _library is None:
    raise ImportError("no libdoublefann; Debian has it in libfann-dev")
fann = ctypes.CDLL(_library)


class TrainData(ctypes.Structure):
    _fields_ = (
        ("errno", c_int),
        ("error_log", c_void_p),
        ("error_text", c_char_p),
        ("sizes", c_uint * 3),
        ("input", POINTER(c_void_p)),
        ("output", POINTER(c_void_p)),
    )


fann.fann_create_standard_array.restype = fann.fann_create_from_file.restype = c_void_p
fann.fann_create_train.restype = POINTER(TrainData)
fann.fann_train_epoch.restype = c_float


def _network(sizes, weights):
    blank = c_void_p(fann.fann_create_standard_array(len(sizes), (c_uint * len(sizes))(*sizes)))
    # Weights go in through FANN's file format: its setter takes quadratic time.
    values = iter(weights.tolist())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.net")
        fann.fann_save(blank, bytes(path))
        head, mark, tail = path.read_text().partition("connections (connected_to_neuron, weight)")
        path.write_text(head + mark + re.sub(r", [^)]+", lambda _: f", {next(values)}", tail))
        network = c_void_p(fann.fann_create_from_file(bytes(path)))
    fann.fann_destroy(blank)
    fann.fann_set_activation_function_hidden(network, SIGMOID_SYMMETRIC)
    fann.fann_set_activation_function_output(network, LINEAR)
    fann.fann_set_activation_steepness_hidden(network, c_double(1))
    fann.fann_set_activation_steepness_output(network, c_double(1))
    fann.fann_set_training_algorithm(network, TRAIN_BATCH)
    fann.fann_set_train_error_function(network, ERROR_LINEAR)
    fann.fann_set_learning_rate(network, c_float(0))  # so that each epoch does the same work
    return network


def evaluator(problem, weights):
    sizes, X, y = problem.network.sizes, problem.X, problem.y
    network = _network(sizes, weights)
    data = fann.fann_create_train(len(X), sizes[0], sizes[-1])
    ctypes.memmove(data.contents.input[0], X.tobytes(), X.nbytes)
    ctypes.memmove(data.contents.output[0], y.tobytes(), y.nbytes)

    def evaluate():
        return 0.5 * y.size * fann.fann_train_epoch(network, data), None

    weakref.finalize(evaluate, fann.fann_destroy, network)
    weakref.finalize(evaluate, fann.fann_destroy_train, data)
    return evaluate
