"""The text of a kernel: the source that the build cut from the engine, after its constants."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastbp.engine import loader
from fastbp.engine.records import Feed
from fastbp.training.compiled import CompiledProblem
from fastbp.training.setup import Workload

# The threads in a block. So few can each have all the registers that a thread may, and as large a
# part of the shared memory as the card has for it.
BLOCK_THREADS = 64
# The function that is launched; see csrc/cuda_entry.h.
ENTRY = "run_trials"

# Loops are unrolled up to so many weights, and numbers of the rule's. More would not fit in the
# registers, and would only take long to compile.
_MOST_UNROLLED_WEIGHTS = 64
_MOST_UNROLLED_RULE_VECS = 200
# Up to here the weights fit in the registers, beside the gradient and the units.
_MOST_WEIGHT_BYTES_IN_REGISTERS = 256
# CUDA's limit on the shared memory that a block declares.
_SHARED_BYTES = 48 * 1024
# The order of a pass of mini-batches has an int32 for each of a block's four rows.
_ORDER_BYTES_IN_A_BLOCK = 16
# The members of a `Layer` in engine/network/shape.pxd that are numbers, in their order.
_LAYER_SIZES = ("inputs", "units", "columns", "offset")


class KernelSource(NamedTuple):
    """A kernel for one shape of problem and one rule. Rows and settings come with each launch."""

    dtype: str
    constants: dict[str, int]  # those of engine/gpu/constants.pxd
    definitions: str  # of those, and of the other macros that the shipped source needs
    compiled_rule: str  # the text of the rule's step, unless the engine has it
    setting_names: tuple[str, ...]  # in the order that the kernel takes them

    @classmethod
    def of(
        cls,
        workload: Workload,
        feed: Feed | None = None,
        *,
        keeps_weights: bool = False,
        records: bool = False,
        test: CompiledProblem | None = None,
    ) -> KernelSource:
        """`test` has the test rows, or room for them, if their error is recorded."""
        compiled = workload.compiled
        sizes, layers = _problem_sizes(compiled, test)
        rule_sizes, names, rule_text = _rule(workload)
        weights = sizes["WEIGHTS"]
        rule_vecs = rule_sizes["VECTORS"] * weights + rule_sizes["SCRATCH_VECS"]
        flags = {
            "PENALISED": compiled.penalty != 0 or (feed is not None and feed.penalties is not None),
            "FED": feed is not None,
            "OWN_ROWS": feed is not None and feed.training is not None,
            "KEEPS_WEIGHTS": keeps_weights,
            "RECORDS": records,
            "UNROLLED": weights <= _MOST_UNROLLED_WEIGHTS and rule_vecs <= _MOST_UNROLLED_RULE_VECS,
        }
        constants = sizes | rule_sizes | {"SETTINGS": len(names)}
        constants["SHARED_VECS"] = _shared_vecs(weights, rule_sizes["VECTORS"], compiled.dtype)
        constants |= {name: int(flag) for name, flag in flags.items()}
        macros = {
            **constants,
            "BLOCK_THREADS": BLOCK_THREADS,
            "COMPILED_RULE": int(bool(rule_text)),
            "PROPOSE": f"propose_{workload.kernel.name}",
            "DEFINE_LAYERS": _layer_table(layers),
            "LAYERS": "((Layer *)LAYER_TABLE)",
        }
        if compiled.dtype == "float32":
            macros["FASTBP_FLOAT32"] = 1
        if loader.engine(compiled.dtype).fused:  # so that the card's trials replay on this CPU
            macros["__FMA__"] = 1
        definitions = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        return cls(compiled.dtype, constants, definitions, rule_text, names)

    @property
    def key(self) -> tuple[str, str]:
        """What tells it from all other kernels."""
        return self.definitions, self.compiled_rule

    @property
    def text(self) -> str:
        return self.definitions + shipped_source() + self.compiled_rule

    @property
    def saved_bytes(self) -> int:
        """What a thread keeps between launches; see engine/gpu/pausing.pxd."""
        sizes = self.constants
        vectors = 1 + sizes["KEEPS_WEIGHTS"] + sizes["VECTORS"]
        reals = vectors * sizes["WEIGHTS"] + sizes["STATE_VECS"] + sizes["SCRATCH_VECS"]
        return self._bytes(loader.engine(self.dtype).saved_scalars + reals)

    @property
    def least_thread_bytes(self) -> int:
        """Of a thread's own memory."""
        sizes = self.constants
        own_rows = sizes["ROW_VECS"] + sizes["TEST_VECS"] + sizes["TABLE_REALS"]
        reals = sizes["MINIBATCH_VECS"] + sizes["OWN_ROWS"] * own_rows
        order = _ORDER_BYTES_IN_A_BLOCK * sizes["TRAINING_BLOCKS"] if sizes["MINIBATCH_VECS"] else 0
        return self.saved_bytes + self._bytes(reals) + order

    def _bytes(self, reals: int) -> int:
        return reals * np.dtype(self.dtype).itemsize


@functools.cache
def shipped_source() -> str:
    """What csrc/cut_kernel.py wrote when the engine was built."""
    return Path(__file__).with_name("kernel.cu").read_text("utf-8")


def _problem_sizes(
    compiled: CompiledProblem, test: CompiledProblem | None
) -> tuple[dict[str, int], list[dict[str, int]]]:
    """The constants of the network and of each kind of rows, and the layers."""
    describe = loader.engine(compiled.dtype).describe_problem

    def size(problem: CompiledProblem | None, name: str) -> int:
        return int(describe(problem.objective("lanes"))[0][name]) if problem else 0

    sizes, layers = describe(compiled.objective("lanes"))
    sizes |= {
        "TEST_BLOCKS": size(test, "TRAINING_BLOCKS"),
        "TEST_STRAND": size(test, "TRAINING_STRAND"),
        "TEST_VECS": size(test, "ROW_VECS"),
        "MINIBATCH_VECS": size(compiled.minibatch, "ROW_VECS"),
        "TABLE_REALS": sizes["TABLE_REALS"] if compiled.minibatch else 0,
    }
    return sizes, layers


def _rule(workload: Workload) -> tuple[dict[str, int], tuple[str, ...], str]:
    """Its constants, its settings' names, and its text if it is compiled at run time."""
    compiled = workload.compiled
    kernel = workload.kernel
    if kernel.code is None:
        describe = loader.engine(compiled.dtype).describe_rule
        sizes, names = describe(compiled.objective("lanes"), kernel.name, kernel.settings)
        return sizes, names, ""
    text, memory_vecs = kernel.code.source()
    sizes = {"STATE_VECS": 0, "VECTORS": 0, "SCRATCH_VECS": memory_vecs, "BACKTRACKS": 0}
    return sizes, tuple(kernel.settings), f"namespace compiled {{\n{text}}}\n"


def _shared_vecs(weights: int, rule_vectors: int, dtype: str) -> int:
    """What a thread keeps in shared memory: nothing, its weights, or the rule's vectors too.

    What registers cannot hold would otherwise go to local memory, which overflows the cache.
    """
    real_bytes = np.dtype(dtype).itemsize
    if weights * real_bytes <= _MOST_WEIGHT_BYTES_IN_REGISTERS:
        return 0
    most = _SHARED_BYTES // BLOCK_THREADS // real_bytes - 1  # the entry may add one
    return max(vecs for vecs in (0, weights, (1 + rule_vectors) * weights) if vecs <= most)


def _layer_table(layers: list[dict[str, int]]) -> str:
    """As a table of constants, which the compiler reads early enough to unroll loops over units."""
    rows = []
    for layer in layers:
        sizes = ", ".join(str(layer[name]) for name in _LAYER_SIZES)
        rows.append(f"{{{sizes}, (decltype(Layer::activation)){layer['activation']}}}")
    return f"static constexpr __device__ Layer LAYER_TABLE[] = {{{', '.join(rows)}}};"
