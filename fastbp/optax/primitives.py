"""Turns a jaxpr into nodes of a graph, with a method for each primitive that needs one."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastbp.optax.arrays import SUM, Array, concatenate, contract
from fastbp.optax.elementwise import CONVERSIONS, EXPRESSIONS
from fastbp.optax.graph import Graph, Node, Reduction, Unsupported

# Primitives that call a jaxpr, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
_IDENTITIES = ("copy", "stop_gradient", "real", "conj", "device_put", "optimization_barrier")
_GREATEST = Reduction(EXPRESSIONS["f"]["max"], -math.inf)
_LEAST = Reduction(EXPRESSIONS["f"]["min"], math.inf)
_REDUCTIONS = {
    "reduce_sum": SUM,
    "reduce_prod": Reduction("{0} * {1}", 1.0),
    "reduce_max": _GREATEST,
    "reduce_min": _LEAST,
    "reduce_or": _GREATEST,
    "reduce_and": _LEAST,
}
_DTYPES = ("float64", "float32", "int64", "int32", "bool")
# Powers with these exponents have cheaper forms.
_SPECIAL_POWERS = {0.5: "square_root({0})", 1.0: "{0}", 2.0: "{0} * {0}"}


class Translator:
    """dtype: the engine's. An optimiser's own float32 arithmetic is rounded as such in float64."""

    def __init__(self, dtype: str) -> None:
        self.graph = Graph()
        self._dtype = dtype
        self._running_powers: dict[tuple[Node, Node], Node] = {}

    def call(self, jaxpr: Any, args: Sequence[Array]) -> list[Array]:
        """The results of a jaxpr, closed or not."""
        consts = map(self._constant, getattr(jaxpr, "consts", ()))
        jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *args], strict=True))

        def read(atom: Any) -> Array:
            if hasattr(atom, "val"):
                return self._constant(np.asarray(atom.val, atom.aval.dtype))
            return values[atom]

        for equation in _needed_equations(jaxpr):
            results = self._translate(equation, [read(atom) for atom in equation.invars])
            values.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def convert(self, array: Array, source: Any, target: Any) -> Array:
        """From one dtype to another."""
        kinds = np.dtype(source).kind, np.dtype(target).kind
        if kinds in CONVERSIONS:
            node = self.graph.map(CONVERSIONS[kinds], array.flat(), is_mask=kinds[1] == "b")
            array = self._array(node, array.shape)
        return array if source == target else self._rounded(array, target)

    def _translate(self, equation: Any, args: list[Array]) -> Sequence[Array]:
        name = equation.primitive.name
        if name in _CALLS:
            return self.call(equation.params[_CALLS[name]], args)
        if name in _IDENTITIES:
            return args
        if equation.outvars and not any(atom.aval.size for atom in equation.outvars):
            return [self._constant(np.empty(atom.aval.shape)) for atom in equation.outvars]
        method = getattr(self, f"_on_{name}", None)
        if name in _REDUCTIONS:
            method = self._reduce
        elif not method and any(name in each for each in EXPRESSIONS.values()):
            method = self._elementwise
        if not method:
            raise Unsupported(f"the operation {name!r}")
        for atom in (*equation.invars, *equation.outvars):
            if atom.aval.dtype.name not in _DTYPES:
                raise Unsupported(f"the operation {name!r} on {atom.aval.dtype.name}")
            if not atom.aval.size and name != "cond":
                raise Unsupported(f"the operation {name!r} on an empty array")
        results = method(equation, *args)
        return results if equation.primitive.multiple_results else [results]

    def _array(self, node: Node, shape: Sequence[int] = ()) -> Array:
        return Array.of(self.graph, node, shape)

    def _constant(self, value: Any) -> Array:
        values = np.asarray(value)
        if not values.size:  # a placeholder in a state
            return self._array(self.graph.constant(0), values.shape)
        if values.dtype.name not in _DTYPES:
            raise Unsupported(f"a constant of {values.dtype.name}")
        numbers = values.ravel("F").astype(float)
        if len(np.unique(numbers)) > 1:
            node = self.graph.node("table", (), values.size, tuple(numbers.tolist()))
        elif values.dtype.kind == "i":
            return self._array(self._whole(values.flat[0]), values.shape)
        else:
            node = self.graph.constant(numbers[0])
        array = self._array(node, values.shape)
        return array if values.dtype.kind == "f" else self.convert(array, float, values.dtype)

    def _whole(self, value: int) -> Node:
        return self.graph.map(f"whole({int(value)})")

    def _rounded(self, array: Array, dtype: Any) -> Array:
        if dtype != np.float32 or self._dtype == "float32":
            return array
        return self._array(self.graph.map("in_float32({0})", array.flat()), array.shape)

    def _result(self, equation: Any, node: Node) -> Array:
        result = equation.outvars[0].aval
        return self._rounded(self._array(node, result.shape), result.dtype)

    def _aligned(self, equation: Any, args: Sequence[Array]) -> list[Node]:
        """The arguments, each a scalar or of the result's size."""
        return [arg.broadcast(equation.outvars[0].aval.shape).flat() for arg in args]

    def _elementwise(self, equation: Any, *args: Array) -> Array:
        name = equation.primitive.name
        dtype = equation.invars[0].aval.dtype
        if name not in EXPRESSIONS[dtype.kind]:
            raise Unsupported(f"the operation {name!r} on {dtype.name}")
        node = self.graph.map(
            EXPRESSIONS[dtype.kind][name],
            *self._aligned(equation, args),
            is_mask=equation.outvars[0].aval.dtype == bool,
        )
        return self._result(equation, node)

    def _reduce(self, equation: Any, array: Array) -> Array:
        dtype = equation.invars[0].aval.dtype
        reals = self.convert(array, dtype, float)
        total = reals.reduce(equation.params["axes"], _REDUCTIONS[equation.primitive.name])
        return self.convert(total, float, dtype)

    # Arithmetic

    def _on_convert_element_type(self, equation: Any, array: Array) -> Array:
        return self.convert(array, equation.invars[0].aval.dtype, equation.params["new_dtype"])

    def _on_div(self, equation: Any, *args: Array) -> Array:
        """Division is slow, so an array is multiplied by the reciprocal of a scalar."""
        dividend, divisor = self._aligned(equation, args)
        if equation.outvars[0].aval.dtype != self._dtype or divisor.size > 1 or dividend.size == 1:
            return self._elementwise(equation, *args)
        inverse = self.graph.map("reciprocal({0})", divisor)
        return self._result(equation, self.graph.map("{0} * {1}", dividend, inverse))

    def _on_integer_pow(self, equation: Any, array: Array) -> Array:
        """By repeated squaring."""
        exponent = equation.params["y"]
        dtype = equation.invars[0].aval.dtype
        times = functools.partial(self.graph.map, EXPRESSIONS[dtype.kind]["mul"])
        if exponent == 0:
            return self._constant(np.ones((), dtype)).broadcast(array.shape)
        base = power = array.flat()
        for digit in f"{abs(exponent):b}"[1:]:
            power = times(power, power)
            if digit == "1":
                power = times(power, base)
        if exponent < 0:
            power = self.graph.map("splat(1) / {0}", power)
        return self._result(equation, power)

    def _on_pow(self, equation: Any, *args: Array) -> Array:
        base, exponent = self._aligned(equation, args)
        if equation.invars[1].aval.dtype.kind == "i":
            exponent = self.graph.map(CONVERSIONS["i", "f"], exponent)
        for value, expression in _SPECIAL_POWERS.items():
            if exponent is self.graph.constant(value):
                return self._result(equation, self.graph.map(expression, base))
        is_count = exponent.detail == CONVERSIONS["i", "f"] and not exponent.is_fixed
        # There are no states before the first step.
        if is_count and base.is_fixed and base.size == exponent.size == 1 and self.graph.states:
            return self._result(equation, self._running_power(base, exponent.args[0]))
        return self._result(equation, self.graph.map(EXPRESSIONS["f"]["pow"], base, exponent))

    def _running_power(self, base: Node, count: Node) -> Node:
        """As in Adam's bias correction, where one multiplication gives it from the last step's."""
        if (base, count) not in self._running_powers:
            last_count = self.graph.new_state(self._whole(0), 1)
            last = self.graph.new_state(self.graph.constant(1), 1)
            last_count.next = count
            last.next = self._running_powers[base, count] = self.graph.map(
                "running_power({0}, {1}, {2}, {3})", base, count, last_count.node, last.node
            )
        return self._running_powers[base, count]

    def _on_round(self, equation: Any, array: Array) -> Array:
        to_even = equation.params["rounding_method"].name == "TO_NEAREST_EVEN"
        expression = "round_to_even({0})" if to_even else "round_away({0})"
        return self._result(equation, self.graph.map(expression, array.flat()))

    def _on_dot_general(self, equation: Any, *args: Array) -> Array:
        left, right = (
            self.convert(array, atom.aval.dtype, float)
            for array, atom in zip(args, equation.invars, strict=True)
        )
        product = contract(left, right, *equation.params["dimension_numbers"])
        return self.convert(product, float, equation.outvars[0].aval.dtype)

    # Shapes

    def _on_broadcast_in_dim(self, equation: Any, array: Array) -> Array:
        return array.broadcast(equation.params["shape"], equation.params["broadcast_dimensions"])

    def _on_reshape(self, equation: Any, array: Array) -> Array:
        order = equation.params["dimensions"] or range(len(array.shape))
        return array.transpose(order).reshape(equation.outvars[0].aval.shape)

    def _on_squeeze(self, equation: Any, array: Array) -> Array:
        return array.reshape(equation.outvars[0].aval.shape)

    def _on_transpose(self, equation: Any, array: Array) -> Array:
        return array.transpose(equation.params["permutation"])

    def _on_rev(self, equation: Any, array: Array) -> Array:
        for axis in equation.params["dimensions"]:
            array = array.sliced(axis, range(array.shape[axis])[::-1])
        return array

    def _on_slice(self, equation: Any, array: Array) -> Array:
        given = equation.params
        steps = given["strides"] or [1] * len(array.shape)
        ranges = map(range, given["start_indices"], given["limit_indices"], steps)
        for axis, chosen in enumerate(ranges):
            array = array.sliced(axis, chosen)
        return array

    def _on_split(self, equation: Any, array: Array) -> list[Array]:
        sizes = equation.params["sizes"]
        chosen = (range(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True))
        return [array.sliced(equation.params["axis"], each) for each in chosen]

    def _on_concatenate(self, equation: Any, *parts: Array) -> Array:
        return concatenate(parts, equation.params["dimension"])

    def _on_stack(self, equation: Any, *parts: Array) -> Array:
        return _stacked(parts, equation.params["axis"])

    def _on_iota(self, equation: Any) -> Array:
        shape, axis = equation.params["shape"], equation.params["dimension"]
        counts = self._constant(np.arange(shape[axis], dtype=equation.params["dtype"]))
        return counts.broadcast(shape, [axis])

    # Choices and loops. Trials in one vector may choose differently, so every case is computed.

    def _chosen(self, index: Array, cases: Sequence[Array]) -> Array:
        """The case at a truth or a whole number, or the nearest one if that is out of range."""
        shape = cases[0].shape
        which = index.broadcast(shape).flat()
        node = cases[0].flat()
        for k, case in enumerate(cases[1:]):
            beyond = which
            if not which.is_mask:
                beyond = self.graph.map(EXPRESSIONS["i"]["gt"], which, self._whole(k), is_mask=True)
            node = self.graph.select(beyond, case.flat(), node)
        return self._array(node, shape)

    def _on_select_n(self, equation: Any, index: Array, *cases: Array) -> Array:
        return self._chosen(index, cases)

    def _on_cond(self, equation: Any, index: Array, *args: Array) -> list[Array]:
        results = [self.call(branch, args) for branch in equation.params["branches"]]
        return [self._chosen(index, cases) for cases in zip(*results, strict=True)]

    def _on_dynamic_slice(self, equation: Any, array: Array, *starts: Array) -> Array:
        for axis, size in enumerate(equation.params["slice_sizes"]):
            firsts = range(array.shape[axis] - size + 1)
            cases = [array.sliced(axis, range(first, first + size)) for first in firsts]
            array = self._chosen(starts[axis], cases)
        return array

    def _on_scan(self, equation: Any, *args: Array) -> list[Array]:
        given = equation.params
        if "ft_in" in given:  # from JAX 0.11 on
            n_consts, carries, _ = map(len, given["ft_in"].unpack())
        else:
            n_consts, carries = given["num_consts"], given["num_carry"]
        consts, rest = args[:n_consts], args[n_consts:]
        carried, sequences = list(rest[:carries]), rest[carries:]
        outputs: list[list[Array]] = [[] for _ in range(given["length"])]
        for k in range(given["length"])[:: -1 if given["reverse"] else 1]:
            items = [x.sliced(0, range(k, k + 1)).reshape(x.shape[1:]) for x in sequences]
            results = self.call(given["jaxpr"], [*consts, *carried, *items])
            carried, outputs[k] = results[:carries], results[carries:]
        return carried + [_stacked(each, 0) for each in zip(*outputs, strict=True)]


def _stacked(parts: Sequence[Array], axis: int) -> Array:
    shape = parts[0].shape
    return concatenate([part.reshape((*shape[:axis], 1, *shape[axis:])) for part in parts], axis)


def _needed_equations(jaxpr: Any) -> list[Any]:
    """Those that the results depend on, and those with effects, such as printing."""
    needed = set(map(id, jaxpr.outvars))
    equations = []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not needed.isdisjoint(map(id, equation.outvars)):
            needed.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]
