"""The calls of the driver, through NVIDIA's own bindings, on a stand-in for its library."""

import ctypes.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from host_card import COMPILER, compile_for_host

import fastbp as fb
from fastbp.cli import main
from fastbp.gpu import card
from fastbp.gpu.source import KernelSource
from fastbp.training.setup import Setup

SESSION = """
import os, fastbp as fb
from concurrent.futures import ThreadPoolExecutor
from fastbp.cli import main
from fastbp.gpu.card import first_card

def run(device):
    trials = fb.run_trials(fb.problems.xor(), "bbp", 600, device=device, keep_weights=True)
    return [array.tobytes() for array in trials._outcomes]

main(["info"])
print("same bits", run("cuda") == run("cpu") == ThreadPoolExecutor(1).submit(run, "cuda").result())
for fault in ["ALLOCATION_STATUS=2", "LAUNCH_STATUS=702", "DRIVER_VERSION=11040", "INIT_STATUS=100",
              "INIT_STATUS=803"]:
    name, value = f"HOST_{fault}".split("=")
    os.environ[name] = value
    first_card.cache_clear()
    try:
        run("cuda")
    except (MemoryError, OSError) as error:
        print(fault, error)
    del os.environ[name]
"""


@pytest.fixture
def bindings():
    pytest.importorskip("cuda.bindings.driver", reason="needs the cuda extra")


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for a library of Linux")
@pytest.mark.skipif(not shutil.which(COMPILER), reason="needs a C++ compiler")
def test_a_batch_and_each_failure_of_the_driver(bindings, tmp_path):
    stand_in = Path(__file__).with_name("host_driver.cc")
    driver = tmp_path / "libcuda.so.1"
    subprocess.run([COMPILER, "-shared", "-fPIC", stand_in, "-o", driver, "-ldl"], check=True)
    workload = Setup.checked(fb.problems.xor(), "bbp", 0, None).workload
    kernel = tmp_path / "kernel.so"
    compile_for_host(KernelSource.of(workload, None, keeps_weights=True).text, kernel)
    libraries = os.pathsep.join([str(tmp_path), *filter(None, [os.getenv("LD_LIBRARY_PATH")])])
    paths = {"LD_LIBRARY_PATH": libraries, "XDG_CACHE_HOME": tmp_path, "HOST_KERNEL": kernel}
    printed = subprocess.check_output(
        [sys.executable, "-c", SESSION], env=os.environ | paths, text=True
    )
    for line in [
        "gpu        Stand-in (1.0 GiB, compute capability 9.0)",
        "same bits True",
        "ALLOCATION_STATUS=2 the GPU is out of memory. End other work",
        "LAUNCH_STATUS=702 the GPU failed with CUDA_ERROR_LAUNCH_TIMEOUT",
        "DRIVER_VERSION=11040 the NVIDIA driver is for CUDA 11, and cuda-bindings for CUDA 1",
        "INIT_STATUS=100 no NVIDIA GPU was found",
        "INIT_STATUS=803 the NVIDIA driver does not start (CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)",
    ]:
        assert line in printed


def test_without_a_driver_nothing_runs_on_the_cpu_instead(bindings, capsys):
    if ctypes.util.find_library("cuda") or shutil.which("nvidia-smi"):
        pytest.skip("this machine has a driver")
    with pytest.raises(OSError, match="no NVIDIA driver was found"):
        fb.run_trials(fb.problems.xor(), n=1, device="cuda")
    assert main(["info"]) == 0
    assert "gpu        none (no NVIDIA driver" in capsys.readouterr().out


def test_without_the_extra_the_error_names_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    card.first_card.cache_clear()
    assert main(["trials", "xor", "--device", "cuda"]) == 1
    assert "install fastbp's `cuda` extra" in capsys.readouterr().err
