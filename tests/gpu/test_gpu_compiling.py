"""NVRTC compiles the shipped source, which needs no card; and the build's cutting of it."""

import re
import runpy
from pathlib import Path

import pytest
from gpu_cases import features, optax_rules, quotient_kernel

import fastbp as fb
from fastbp.engine.records import Feed, Sets
from fastbp.gpu import compiler
from fastbp.gpu.source import KernelSource
from fastbp.training.setup import Setup

H100 = 90
cut = runpy.run_path(str(Path(__file__).parents[2] / "csrc" / "cut_kernel.py"))["cut"]


@pytest.fixture
def nvrtc():
    try:
        compiler.require_architecture(H100)
    except ImportError as error:
        pytest.skip(f"needs NVRTC: {error}")


def source_of(problem, rule, feed=None, keeps_weights=False):
    workload = Setup.checked(problem, rule, 0, None).workload
    return KernelSource.of(workload, feed, keeps_weights=keeps_weights).text


def assert_rounds_as_ieee_754(ptx):
    """An instruction without `.rn` may be approximate, or be fused with its neighbour."""
    ptx = ptx.replace("rcp.approx.ftz", "")  # only the first guess of `moderate_quotient`
    arithmetic = r"\b(?:add|sub|mul|fma|mad|div|rcp|sqrt|rsqrt)((?:\.\w+)*)\.f(?:32|64)\b"
    assert set(re.findall(arithmetic, ptx)) == {".rn"}
    assert ".ftz" not in ptx


@pytest.mark.parametrize("name", ["xor", "parity"])
def test_the_smallest_problems_lie_wholly_in_registers(nvrtc, name):
    code, log, ptx = compiler.compile_kernel(source_of(fb.problems.PROBLEMS[name](), "bbp"), H100)
    assert_rounds_as_ieee_754(ptx)
    assert code.startswith(b"\x7fELF")
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}


def test_sincos_compiles_with_exact_rounding_in_float32(nvrtc):
    text = source_of(fb.problems.sincos(dtype="float32"), "bbp")
    assert_rounds_as_ieee_754(compiler.compile_kernel(text, H100).ptx)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_check_of_quotients_compiles(nvrtc, dtype):
    ptx = compiler.compile_kernel(quotient_kernel(dtype).text, H100).ptx
    assert "rcp.approx" in ptx
    assert "div.rn" in ptx


def test_an_optax_rule_compiles_with_records_and_minibatches(nvrtc):
    problem = features("float32", 1)["records of mini-batches"][0]
    workload = Setup.checked(problem, optax_rules()["schedule"], 0, None).workload
    source = KernelSource.of(workload, records=True, test=problem.compiled_test)
    assert_rounds_as_ieee_754(compiler.compile_kernel(source.text, H100).ptx)


def test_a_kernel_with_every_option_compiles_once(nvrtc, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    problem = features("float32", 1)["stack"][0]
    feed = Feed(None, {}, problem.penalties, training=Sets(*problem.training))
    text = source_of(problem, "adam", feed, keeps_weights=True)
    code = compiler.machine_code(text, H100)
    assert code.startswith(b"\x7fELF")
    monkeypatch.setattr(compiler, "compile_kernel", None)
    assert compiler.machine_code(text, H100) == code


def test_a_card_that_nvrtc_does_not_know_is_named(nvrtc):
    with pytest.raises(OSError, match=r"compute capability 3\.5, and NVRTC"):
        compiler.compile_kernel("", 35)


def test_a_compilers_error_is_shown(nvrtc):
    with pytest.raises(RuntimeError, match=r"(?s)could not compile.*nonsense"):
        compiler.compile_kernel("nonsense", H100)


def cythons_c(body, sections=("numeric_typedefs", "type_declarations", "module_code")):
    function = f"static void __pyx_f_6fastbp_6engine_3gpu_6kernel_run_thread() {{\n{body}\n}}\n"
    marks = "".join(f"/* #### Code section: {name} ### */\n" for name in sections)
    return f"{marks}{function}/* #### Code section: end ### */"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (cythons_c("  ;", ["module_code"]), "no longer marks a section"),
        (cythons_c("  ;").replace("run_thread", "run"), "names its functions in another way"),
        (cythons_c("  __pyx_f_other();"), "writes __pyx_f_other in another form"),
        (cythons_c("  PyErr_Clear();"), "reaches PyErr_Clear, which needs Python"),
    ],
    ids=["sections", "names", "functions", "python"],
)
def test_the_build_fails_clearly_if_cythons_c_changes(text, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        cut(text)
