"""The four test problems of Plagianakos, Sotiropoulos and Vrahatis.

Each takes `Problem`'s keyword arguments, to change its goal, dtype and so on.
docs/algorithms.md says which settings the paper gives and which are fitted to its tables.
"""

import inspect
import itertools
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbp._checks import Floats
from fastbp.batch.problem import Problem
from fastbp.model.initial import Initialiser
from fastbp.model.network import Network

PROBLEMS: dict[str, Callable[..., Problem]] = {}

_Data = tuple[Network, ArrayLike, ArrayLike]


def _problem(**defaults: Any) -> Callable[[Callable[[], _Data]], Callable[..., Problem]]:
    """Make a named problem of a function that gives a network, X and y."""

    def decorate(data: Callable[[], _Data]) -> Callable[..., Problem]:
        named: Callable[..., Problem] = partial(Problem, name=data.__name__, **defaults)

        @wraps(data)
        def problem(**options: Any) -> Problem:
            return named(*data(), **options)

        keywords = list(inspect.signature(named).parameters.values())[3:]
        vars(problem)["__signature__"] = inspect.Signature(keywords, return_annotation=Problem)
        PROBLEMS[data.__name__] = problem
        return problem

    return decorate


@_problem(goal=0.01, rate=0.1)
def xor() -> _Data:
    """Exclusive or, on a 2-2-1 network."""
    return _odd_parity(2)


@_problem(goal=0.005, rate=0.1)
def parity() -> _Data:
    """Three-bit parity, on a 3-2-1 network."""
    return _odd_parity(3)


@_problem(goal=0.05, max_epochs=2000, init=Initialiser(output_gain=0.01))
def font() -> _Data:
    """The 26 capitals of a 5 by 7 font, on a 35-30-26 network."""
    return Network([35, 30, 26], "logistic"), _glyphs(), np.eye(26)


@_problem(goal=0.05)
def sincos() -> _Data:
    """sin x · cos 2x at 20 even points of [0, 2π], on a 1-15-1 network."""
    x = np.linspace(0, 2 * np.pi, 20)
    # Rounded, since the last bit of a sine differs between maths libraries.
    y = np.round(np.sin(x) * np.cos(2 * x), 12) + 0.0
    return Network([1, 15, 1], "logistic"), x, y


def _odd_parity(bits: int) -> _Data:
    X = np.array(list(itertools.product([0, 1], repeat=bits)))
    return Network([bits, 2, 1]), X, X.sum(axis=1) % 2


def _glyphs() -> Floats:
    from importlib.resources import files

    glyphs: list[str] = []
    for band in files("fastbp").joinpath("font5x7.txt").read_text("ascii").split("\n\n"):
        lines = (line.split() for line in band.splitlines()[1:])
        glyphs += map("".join, zip(*lines, strict=True))
    return np.array([[pixel == "#" for pixel in glyph] for glyph in glyphs], np.float64)
