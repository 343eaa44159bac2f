"""Compiles a program with the system's C compiler, for the engine in use, and loads it."""

from __future__ import annotations

import ctypes
import os
import platform
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from fastbp._cache import cached_file
from fastbp.engine import loader
from fastbp.optax.c_source import c_source
from fastbp.optax.program import Program

# This package's headers, and the engine's, which setup.py copies beside its builds.
_HEADER_FOLDERS = Path(__file__).parent, Path(loader.__file__).parent / "builds"
# Contraction stays off, as in the engine, so that every compiler gives the same bits.
_FLAGS = "-O2 -shared -fPIC -ffp-contract=off -fno-math-errno -fno-strict-aliasing -w"
_ISA_FLAGS = {
    "baseline": "",
    "avx2": "-mavx2 -mfma",
    "avx512": "-mavx512f -mavx512dq -mavx512vl -mfma",
}
# How much of a compiler's complaint is shown.
_MOST_MESSAGE_CHARACTERS = 1000


def load(program: Program, dtype: str, layout: str) -> int:
    """The address of its `CompiledRule`, which stays loaded. It is compiled unless cached."""
    flags = f"{_FLAGS} {_ISA_FLAGS[loader.isa()]}".split()
    if dtype == "float32":
        flags.append("-DFASTBP_FLOAT32")
    if loader.engine(dtype).lanes_per_vector == 1:
        flags.append("-DFASTBP_SCALAR")
    files = {"rule.c": _translation_unit(program, layout == "tiles").encode()}
    for folder in _HEADER_FOLDERS:
        files |= {path.name: path.read_bytes() for path in sorted(folder.glob("*.h"))}
    system = sysconfig.get_platform(), platform.machine(), *platform.libc_ver()
    key: list[str | bytes] = [*system, *flags, *files.values()]
    path = cached_file("rules", key, ".so", lambda library: _compile(files, flags, library))
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(str(path)), "rule"))


def in_lanes(program: Program) -> tuple[str, int]:
    """As `Code.source`."""
    step = c_source(program, tiled=False)
    paths = (Path(__file__).with_name(name) for name in ("functions.h", "arrays.h"))
    headers = re.sub(r"#include.*", "", "".join(path.read_text("utf-8") for path in paths))
    return f"#define TILED 0\n{headers}{step.text}", step.memory


def _translation_unit(program: Program, tiled: bool) -> str:
    """The C that defines `rule`, a `CompiledRule`."""
    step = c_source(program, tiled)
    sizes = f"{program.n_weights}, {len(program.settings)}, VECS({step.memory})"
    return (
        f'#define TILED {tiled:d}\n#include "arrays.h"\n\n{step.text}\n'
        f"const CompiledRule rule = {{LANES, REAL_BYTES, TILED, {sizes}, propose}};\n"
    )


def _compile(files: dict[str, bytes], flags: list[str], library: Path) -> None:
    compiler = _compiler()
    for name, content in files.items():
        (library.parent / name).write_bytes(content)
    command = [*compiler, *flags, str(library.with_name("rule.c")), "-o", str(library), "-lm"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode or not library.exists():
        complaint = done.stderr.strip()[:_MOST_MESSAGE_CHARACTERS] or f"status {done.returncode}"
        raise OSError(f"the C compiler {shlex.join(compiler)} failed on the rule: {complaint}")


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CC", ""))
    commands = [named] if named else [["cc"], ["gcc"], ["clang"]]
    for command in commands:
        if shutil.which(command[0]):
            return command
    raise FileNotFoundError(
        f"fastbp.Optax needs a C compiler, and found no {' or '.join(c[0] for c in commands)}. "
        "Install GCC or Clang, or name one in the variable CC"
    )
