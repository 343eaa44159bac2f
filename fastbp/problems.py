"""The four test problems of Plagianakos, Sotiropoulos and Vrahatis.

Each takes `Problem`'s keyword arguments, to change its goal, dtype and so on.
docs/algorithms.md says which settings the paper gives and which are fitted to its tables.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastbp._checks import Floats
from fastbp.initial import Initialiser
from fastbp.network import Network
from fastbp.problem import Problem


def xor(**changes: Any) -> Problem:
    """Exclusive or, on a 2-2-1 network."""
    return _odd_parity(2, {"name": "xor", "goal": 0.01, **changes})


def parity(**changes: Any) -> Problem:
    """Three-bit parity, on a 3-2-1 network."""
    return _odd_parity(3, {"name": "parity", "goal": 0.005, **changes})


def font(**changes: Any) -> Problem:
    """The 26 capitals of a 5 by 7 font, on a 35-30-26 network."""
    settings: dict[str, Any] = {"name": "font", "goal": 0.05, "max_epochs": 2000}
    settings["init"] = Initialiser(output_gain=0.01)
    return Problem(Network([35, 30, 26], "logistic"), _glyphs(), np.eye(26), **settings | changes)


def sincos(**changes: Any) -> Problem:
    """sin x · cos 2x at 20 even points of [0, 2π], on a 1-15-1 network."""
    x = np.linspace(0, 2 * np.pi, 20)
    # Rounded, since the last bit of a sine differs between maths libraries.
    y = np.round(np.sin(x) * np.cos(2 * x), 12) + 0.0
    settings: dict[str, Any] = {"name": "sincos", "goal": 0.05}
    return Problem(Network([1, 15, 1], "logistic"), x, y, **settings | changes)


PROBLEMS: dict[str, Callable[..., Problem]] = {
    "xor": xor,
    "parity": parity,
    "font": font,
    "sincos": sincos,
}


def _odd_parity(bits: int, settings: dict[str, Any]) -> Problem:
    X = np.array(list(itertools.product([0, 1], repeat=bits)))
    return Problem(Network([bits, 2, 1]), X, X.sum(axis=1) % 2, **{"rate": 0.1, **settings})


def _glyphs() -> Floats:
    from importlib.resources import files

    glyphs: list[str] = []
    for band in files("fastbp").joinpath("font5x7.txt").read_text("ascii").split("\n\n"):
        lines = (line.split() for line in band.splitlines()[1:])
        glyphs += map("".join, zip(*lines, strict=True))
    return np.array([[pixel == "#" for pixel in glyph] for glyph in glyphs], np.float64)
