"""The card, through NVIDIA's driver. This is all the code that needs one to run."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp.files.inputs import extra
from fastbp.gpu.compiler import machine_code
from fastbp.gpu.source import BLOCK_THREADS, ENTRY, KernelSource

_USE_THE_CPU = 'or use device="cpu"'
_LONGEST_NAME = 256
_DEFAULT_STREAM = 0


class CardMemoryError(MemoryError):
    """The card's memory is short, and not the computer's."""


class LoadedKernel(NamedTuple):
    function: Any
    thread_bytes: int  # of local memory
    resident_threads: int  # that the card runs at once


class Card:
    """The first GPU that the process may see. All methods need it to be `in_use`.

    Addresses in its memory are plain integers.
    """

    def __init__(self) -> None:
        """Raises OSError if there is no driver or no card."""
        _start_driver()
        (self._device,) = _call("cuDeviceGet", 0)
        (name,) = _call("cuDeviceGetName", _LONGEST_NAME, self._device)
        self.name: str = name.partition(b"\0")[0].decode()
        self.total_bytes: int = _call("cuDeviceTotalMem", self._device)[0]
        major = self._attribute("COMPUTE_CAPABILITY_MAJOR")
        self.architecture = 10 * major + self._attribute("COMPUTE_CAPABILITY_MINOR")
        self.processors = self._attribute("MULTIPROCESSOR_COUNT")
        self.most_threads = self.processors * self._attribute("MAX_THREADS_PER_MULTIPROCESSOR")
        self.hertz = 1000 * self._attribute("CLOCK_RATE")
        # The driver keeps local memory for all threads, as much as any kernel so far has needed.
        self.reserved_thread_bytes = 0
        self._kernels: dict[tuple[str, str], LoadedKernel] = {}

    def _attribute(self, name: str) -> int:
        attribute = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", attribute, self._device)[0])

    @functools.cached_property
    def _context(self) -> Any:
        """The one that JAX, PyTorch and CuPy use too."""
        return _call("cuDevicePrimaryCtxRetain", self._device)[0]

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _driver().cuCtxPopCurrent()

    def load(self, source: KernelSource) -> LoadedKernel:
        """It stays on the card until the process ends."""
        if source.key not in self._kernels:
            (module,) = _call("cuModuleLoadData", machine_code(source.text, self.architecture))
            (function,) = _call("cuModuleGetFunction", module, ENTRY.encode())
            local_size = _driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
            (thread_bytes,) = _call("cuFuncGetAttribute", local_size, function)
            (blocks,) = _call(
                "cuOccupancyMaxActiveBlocksPerMultiprocessor", function, BLOCK_THREADS, 0
            )
            threads = self.processors * blocks * BLOCK_THREADS
            self._kernels[source.key] = LoadedKernel(function, thread_bytes, threads)
        return self._kernels[source.key]

    def free_bytes(self) -> int:
        return int(_call("cuMemGetInfo")[0])

    def allocate(self, size: int) -> int:
        return int(_call("cuMemAlloc", size)[0])

    def release(self, address: int) -> None:
        _driver().cuMemFree(address)  # it fails only after another call, whose error says more

    def upload(self, array: NDArray[Any], address: int) -> None:
        _call("cuMemcpyHtoD", address, array.ctypes.data, array.nbytes)

    def download(self, address: int, array: NDArray[Any]) -> None:
        _call("cuMemcpyDtoH", array.ctypes.data, address, array.nbytes)

    def launch(self, kernel: LoadedKernel, blocks: int, job: bytes, rows: int) -> None:
        """Run the kernel with these two arguments, and wait for it."""
        arguments = np.frombuffer(job, np.uint64), np.array([rows], np.uint64)
        pointers = np.array([each.ctypes.data for each in arguments], np.uint64)
        shape = blocks, 1, 1, BLOCK_THREADS, 1, 1
        _call(
            "cuLaunchKernel", kernel.function, *shape, 0, _DEFAULT_STREAM, pointers.ctypes.data, 0
        )
        _call("cuStreamSynchronize", _DEFAULT_STREAM)


@functools.cache
def first_card() -> Card:
    """CUDA_VISIBLE_DEVICES says which that is."""
    return Card()


def _start_driver() -> None:
    try:
        (status,) = _driver().cuInit(0)
    except RuntimeError as error:  # the bindings load the library at their first call
        raise OSError(f"no NVIDIA driver was found. Install one, {_USE_THE_CPU}") from error
    if status.name == "CUDA_ERROR_NO_DEVICE":
        raise OSError(f"no NVIDIA GPU was found. Check CUDA_VISIBLE_DEVICES, {_USE_THE_CPU}")
    if status:
        raise OSError(
            f"the NVIDIA driver does not start ({status.name}). Check nvidia-smi, {_USE_THE_CPU}"
        )
    # Machine code runs on any driver of its compiler's major version, or of a later one.
    driver_major = _call("cuDriverGetVersion")[0] // 1000
    needed_major = _driver().CUDA_VERSION // 1000
    if driver_major < needed_major:
        raise OSError(
            f"the NVIDIA driver is for CUDA {driver_major}, and cuda-bindings for CUDA "
            f"{needed_major}. Update the driver, {_USE_THE_CPU}"
        )


def _call(function: str, *arguments: object) -> list[Any]:
    """What the function gives, after the status that each of them returns first."""
    status, *values = getattr(_driver(), function)(*arguments)
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        raise CardMemoryError(f"the GPU is out of memory. End other work on it, {_USE_THE_CPU}")
    if status:
        raise OSError(f"the GPU failed with {status.name}, in {function}")
    return list(values)


def _driver() -> Any:
    return extra("cuda", "cuda.bindings.driver")
