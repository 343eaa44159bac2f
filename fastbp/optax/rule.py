"""An optimiser of optax as a rule."""

from __future__ import annotations

import functools
import inspect
import math
import os
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

from fastbp._pickles import public
from fastbp.engine import loader
from fastbp.optax.compiler import in_lanes, load
from fastbp.optax.graph import Unsupported
from fastbp.optax.program import Program, translate
from fastbp.rules.base import Kernel, Rule, Trainable

# How many combinations of a function, its other arguments and a network stay translated.
_MOST_TRANSLATED = 256
_VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD

# Threads that need one translation wait for the first of them.
_lock = threading.Lock()


@public
class Optax(Rule):
    """Any optimiser of optax, or one written in its way, compiled for the engine.

    function: returns a `GradientTransformation`, as `optax.lion` does. Its parameters are a list
        with {"kernel": (inputs, units), "bias": (units,)} for each layer, and its `update` is
        given `value=E`.
    settings: the function's arguments. Floats may differ from trial to trial. The others, and any
        that it branches on, are compiled in.
    """

    kernel = "compiled"
    against_minibatches = ""

    def __init__(self, function: Callable[..., Any], /, **settings: Any) -> None:
        if not callable(function):
            raise TypeError(
                "Optax takes a function and its settings, as in Optax(optax.adam, "
                f"learning_rate=0.01), and not {type(function).__name__}"
            )
        vars(self)["name"] = _name_in_optax(function) or _name_of(function)
        parameters = inspect.signature(function).parameters.values()
        named = {each.name: each.default for each in parameters if each.kind not in _VARIADIC}
        self._function = function
        self._defaults = {
            name: _plain(value)
            for name, value in named.items()
            if value is not inspect.Parameter.empty
        }
        self._settings = named | self._defaults
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            self.check_setting_names(settings)
        if missing := [name for name in self.required_settings(function) if name not in settings]:
            raise TypeError(f"{self.name} needs a value for {missing[0]}")
        # Rules of one origin share their translations. A user's code may read anything, and so
        # is traced again for each new rule.
        self._origin = _name_in_optax(function) or _new_origin()
        self._set(settings)

    @staticmethod
    def required_settings(function: Callable[..., Any]) -> list[str]:
        parameters = inspect.signature(function).parameters.values()
        return [p.name for p in parameters if p.kind not in _VARIADIC and p.default is p.empty]

    def _set(self, changes: Mapping[str, Any]) -> None:
        self._settings = dict(self._settings)
        for name, given in changes.items():
            present = self._settings.get(name)
            value = self._settings[name] = _checked(name, given, present)
            if not _is_plain(value) and value is not present:
                self._origin = _new_origin()

    def _changed(self, changes: Mapping[str, Any]) -> Self:
        rule = object.__new__(type(self))
        vars(rule).update(vars(self))
        rule._set(changes)
        return rule

    def __getstate__(self) -> dict[str, Any]:
        """Schedules and lambdas are closures, which plain pickles refuse."""
        import cloudpickle

        return {"pickled": cloudpickle.dumps(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import cloudpickle

        vars(self).update(cloudpickle.loads(state["pickled"]))

    def __repr__(self) -> str:
        return self.label

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Optax):
            return NotImplemented
        return self._function == other._function and repr(self._settings) == repr(other._settings)

    def __hash__(self) -> int:
        return hash(self.label)

    @property
    def label(self) -> str:
        changed = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={_shown(value)}"
            for name, value in self._changes().items()
        ]
        return f"{self.name}({', '.join(changed)})" if changed else self.name

    def _changes(self) -> dict[str, Any]:
        """The settings that differ from the function's defaults."""
        return {
            name: value
            for name, value in self._settings.items()
            if name not in self._defaults or repr(value) != repr(self._defaults[name])
        }

    def identity(self) -> str:
        """The kernel's fingerprint covers the code, and all settings that are not shown here."""
        return f"{self.name}{ {k: v for k, v in self._settings.items() if _is_plain(v)} }"

    def current_settings(self) -> dict[str, Any]:
        return dict(self._settings)

    def main_settings(self) -> Collection[str]:
        """Optax's functions have many, such as `eps`, that are seldom worth tuning."""
        if not _name_in_optax(self._function):
            return self._settings
        changes = self._changes()
        return [name for name in self._settings if name == "learning_rate" or name in changes]

    def lane_settings(self, problem: Trainable) -> Collection[str]:
        return self._translation(problem).program.settings

    def kernel_on(self, problem: Trainable) -> Kernel:
        translation = self._translation(problem)
        settings = {name: self._settings[name] for name in translation.program.settings}
        return Kernel(self.kernel, settings, translation)

    def _translation(self, problem: Trainable) -> _Translation:
        network = problem.network
        floats = {k: v for k, v in self._settings.items() if isinstance(v, float)}
        others = {k: v for k, v in self._settings.items() if k not in floats and _is_plain(v)}
        key = self._origin, repr(others), tuple(floats), network.sizes, network.bias, problem.dtype
        with _lock:
            known = _translations(key)
            for each in known:
                if each.constants.items() <= floats.items():
                    return each
            program = self._translate(problem)
            constants = {k: v for k, v in floats.items() if k not in program.settings}
            known.append(_Translation(program, problem.dtype, constants))
            return known[-1]

    def _translate(self, problem: Trainable) -> Program:
        try:
            from fastbp.optax.tracing import trace
        except ImportError as error:
            raise ImportError("Optax needs JAX and optax: pip install 'fastbp[optax]'") from error
        try:
            traced = trace(self._function, self._settings, problem.network, problem.dtype)
        except Exception as error:  # the user's own code may raise anything
            fault = _described(error, self._function)
            raise ValueError(f"JAX cannot trace {self.name}: {fault}") from error
        try:
            return translate(traced, problem.network, problem.dtype)
        except Unsupported as error:
            raise ValueError(f"cannot compile {self.name}: it needs {error}") from None


@dataclass
class _Translation:
    """A program, and the `Code` of its kernel."""

    program: Program
    dtype: str
    constants: dict[str, float]  # the floats that are compiled in
    _addresses: dict[tuple[str, str], int] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        return self.program.fingerprint

    def address(self, layout: str) -> int:
        key = layout, loader.isa()
        with _lock:
            if key not in self._addresses:
                self._addresses[key] = load(self.program, self.dtype, layout)
            return self._addresses[key]

    def source(self) -> tuple[str, int]:
        return in_lanes(self.program)


@functools.lru_cache(_MOST_TRANSLATED)
def _translations(key: Hashable) -> list[_Translation]:
    """Those made so far, which differ in their `constants`."""
    return []


def _new_origin() -> str:
    return os.urandom(16).hex()


def _name_in_optax(function: Callable[..., Any]) -> str | None:
    for module in ("optax", "optax.contrib"):
        members = vars(sys.modules[module]) if module in sys.modules else {}
        names = [name for name, member in members.items() if member is function]
        if names:
            return f"{module}.{min(names, key=len)}"
    return None


def _name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    return "optax" if name == "<lambda>" else name


def _plain(value: Any) -> Any:
    """A scalar of NumPy or JAX as Python's own."""
    is_scalar = not isinstance(value, type) and getattr(value, "shape", None) == ()
    return value.item() if is_scalar and hasattr(value, "item") else value


def _is_plain(value: Any) -> bool:
    """Whether its `repr` says all about it."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)


def _checked(name: str, given: Any, present: Any) -> Any:
    """A whole number that takes the place of a float is a float too."""
    value = _plain(given)
    if isinstance(value, float) and math.isnan(value):
        raise ValueError(f"{name} must be a number, not NaN")
    is_real = isinstance(present, float) or name == "learning_rate"
    if is_real and isinstance(value, str):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value) if is_real and isinstance(value, Real) else value


def _shown(value: Any) -> str:
    return repr(value) if _is_plain(value) else getattr(value, "__name__", type(value).__name__)


def _described(error: Exception, function: Callable[..., Any]) -> str:
    """Its first line, and its last place in the file of a user's function."""
    file = (
        None if _name_in_optax(function) else getattr(function, "__globals__", {}).get("__file__")
    )
    places = [
        f" ({os.path.basename(frame.filename)}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename == file
    ]
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}{''.join(places[-1:])}"
