"""Writes a program as C, for one layout. No text of the user's goes into it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastbp.optax.graph import Node, Product, Strides, literal
from fastbp.optax.program import Program
from fastbp.optax.scheduling import Task, schedule

# Tiles read and write whole cache lines, which hold up to so many elements.
_LINE_ELEMENTS = 16
# Loops up to this length are unrolled.
_MOST_UNROLLED = 8

_SOURCE = """\
{definitions}
INLINE void start(vec *weight_vecs, const vec *settings, vec *memory_vecs, const mask *fresh) {{
    element *restrict weights = (element *)weight_vecs;
    element *restrict memory = (element *)memory_vecs;
{start}
}}

INLINE void step(vec *weight_vecs, const vec *settings, vec *memory_vecs, const vec *gradient_vecs,
                 const vec *error, vec *rate) {{
    element *restrict weights = (element *)weight_vecs;
    element *restrict memory = (element *)memory_vecs;
    const element *restrict gradient = (const element *)gradient_vecs;
{step}
    *rate = {rate};
}}

INLINE void propose(vec *weights, const vec *settings, vec *memory, const vec *gradient,
                    const vec *error, const mask *fresh, vec *rate) {{
    if (lanes_of(*fresh)) start(weights, settings, memory, fresh);
    step(weights, settings, memory, gradient, error, rate);
}}
"""


class StepSource(NamedTuple):
    text: str
    memory: int  # the elements that it keeps for a vector of trials


def c_source(program: Program, tiled: bool) -> StepSource:
    """The function `propose` of a `CompiledRule`. Its text is to follow that of arrays.h."""
    shared = _Unit(program, tiled)
    start = _Function(shared, program.start, {}).text()
    step = _Function(shared, program.step, program.hoisted).text()
    names = program.settings
    rate = f"settings[{names.index('learning_rate')}]" if "learning_rate" in names else "splat(0)"
    text = _SOURCE.format(
        definitions="".join(
            text.replace("NAME", name) for text, name in shared.definitions.items()
        ),
        start=start,
        step=step,
        rate=rate,
    )
    return StepSource(text, shared.memory)


class _Place(NamedTuple):
    buffer: str
    strides: Strides

    @property
    def pointer(self) -> str:
        return f"{self.buffer} + {self.strides.offset}"

    def part(self, strides: Strides) -> _Place:
        """Those of its elements, which must be consecutive."""
        return _Place(self.buffer, strides._replace(offset=self.strides.offset + strides.offset))


class _Unit:
    """What the two functions share: memory, tables and the functions that they call."""

    def __init__(self, program: Program, tiled: bool) -> None:
        self.tiled = tiled
        self.settings = program.settings
        self.n_weights = program.n_weights
        self.memory = 0  # in elements
        self.definitions: dict[str, str] = {}
        self.free: dict[int, list[_Place]] = defaultdict(list)  # by size
        self.states = {node: self.allocate(node.size) for node in program.states}

    def allocate(self, size: int) -> _Place:
        if self.free[size]:
            return self.free[size].pop()
        place = _Place("memory", Strides.run(size, self.memory))
        unit = _LINE_ELEMENTS if self.tiled else 1
        self.memory += math.ceil(size / unit) * unit
        return place

    def define(self, text: str) -> str:
        """The name of a definition, which is written once. `text` calls it NAME."""
        return self.definitions.setdefault(text, f"defined_{len(self.definitions)}")


class _Function:
    """The statements that carry out some stores. A scalar is a variable, named for its node."""

    def __init__(self, unit: _Unit, stores: Sequence[Node], hoisted: Mapping[Node, Node]) -> None:
        self._unit = unit
        self._tasks = schedule(stores, hoisted)
        self._lines: list[str] = []
        self._last_lines: list[str] = []  # which write to inputs that were still needed
        self._places = unit.states | {node: unit.states[state] for node, state in hoisted.items()}
        self._temporaries: dict[Node, _Place] = {}
        self._last_reader = {node: k for k, task in enumerate(self._tasks) for node in task.reads}
        self._declared: set[Node] = set()
        self._targets = [store.detail for store in stores]

    def text(self) -> str:
        for node in dict.fromkeys([*self._last_reader, *self._targets]):
            if node.operation in ("weights", "gradient"):
                self._place_parameters(node)
        for position, task in enumerate(self._tasks):
            if task.length:
                self._loop(task, position)
            else:
                getattr(self, f"_{task.nodes[0].operation}")(task.nodes[0])
            for node in task.reads:
                if self._last_reader[node] == position and node in self._temporaries:
                    self._unit.free[node.size].append(self._temporaries.pop(node))
        return "\n".join(f"    {line}" for line in [*self._lines, *self._last_lines])

    # Places

    def _place_parameters(self, node: Node) -> None:
        """Tiles work on a copy of a kernel or a bias, which is consecutive and begins a line."""
        own = self._places[node] = _Place(node.operation, node.detail)
        if not self._unit.tiled or node.size in (1, self._unit.n_weights):
            return
        self._places[node] = self._unit.allocate(node.size)
        if node in self._last_reader:
            self._lines += _copy(self._places[node], own)
        if node in self._targets:
            self._last_lines += _copy(own, self._places[node])

    def _temporary(self, node: Node) -> _Place:
        place = self._places[node] = self._temporaries[node] = self._unit.allocate(node.size)
        return place

    def _in_memory(self, node: Node) -> _Place:
        if node not in self._places:  # a scalar, in its variable
            name = self._scalar(node)
            self._lines.append(_written(self._temporary(node), node, name))
        return self._places[node]

    def _element(self, place: _Place) -> str:
        """The vector that a loop is at."""
        if self._unit.tiled:
            return f"((vec *)({place.pointer}))[i]"
        terms = [str(place.strides.offset)]
        passed = 1
        for length, stride in place.strides.axes:
            index = "i" if passed == 1 else f"i / {passed}"
            passed *= length
            terms.append(
                f"{index}{f' % {length}' if passed < place.strides.size else ''} * {stride}"
            )
        return f"{place.buffer}[{' + '.join(terms)}]"

    # Scalars

    def _scalar(self, node: Node) -> str:
        """Its variable, into which it is loaded at its first use."""
        if node in self._declared:
            return _name(node)
        if node.operation == "setting":
            value = f"settings[{self._unit.settings.index(node.detail)}]"
        elif node.operation in ("error", "fresh"):
            value = f"*{node.operation}"
        else:
            value = _loaded(node, f"from_element(*({self._places[node].pointer}))")
        self._declare(node, value)
        return _name(node)

    def _declare(self, node: Node, value: str) -> None:
        self._lines.append(_declaration(node, value))
        self._declared.add(node)

    def _map(self, node: Node) -> None:
        self._declare(node, node.detail.format(*map(self._scalar, node.args)))

    def _store(self, node: Node) -> None:
        value = self._scalar(node.args[0])
        self._last_lines.append(_written(self._places[node.detail], node, value))

    # Loops

    def _loop(self, task: Task, position: int) -> None:
        body = []
        for node in task.reads:
            if node.size == 1:
                self._scalar(node)
            else:
                body.append(_declaration(node, _loaded(node, self._element(self._places[node]))))
        for node in task.nodes:
            args = [_name(arg) for arg in node.args]
            if node.operation == "map":
                body.append(_declaration(node, node.detail.format(*args)))
            elif node.operation == "table":
                numbers = ", ".join(map(literal, node.detail))
                room = node.size + _LINE_ELEMENTS
                table = self._unit.define(f"static const real NAME[{room}] = {{{numbers}}};\n")
                body.append(_declaration(node, f"from_table({table}, i)"))
        body += self._loop_stores(task, position)
        reductions = [node for node in task.nodes if node.operation == "reduce"]
        for node in reductions:
            neutral = f"splat({literal(node.detail.neutral)})"
            self._lines.append(f"Parts parts_{node.number} = parts_of({neutral});")
            term = f"within({_name(node.args[0])}, i, {task.length}, {neutral})"
            body.append(f"gather(&parts_{node.number}, i, {term}, {self._combiner(node)});")
        self._lines.append(f"{_for('i', f'VECS({task.length})', task.length)} {{")
        self._lines += [*(f"    {line}" for line in body), "}"]
        for node in reductions:
            self._declare(node, f"total_of(parts_{node.number}, {self._combiner(node)})")

    def _loop_stores(self, task: Task, position: int) -> list[str]:
        """Write the loop's results, and what later tasks read."""
        written: list[tuple[_Place, Node]] = []
        for store in (node for node in task.nodes if node.operation == "store"):
            target, value = store.detail, store.args[0]
            place = self._places[target]
            if self._last_reader.get(target, 0) > position:
                waiting = self._unit.allocate(store.size)
                self._last_lines[:0] = _copy(place, waiting)
                place = waiting
            if place.buffer == "memory" and value in task.nodes:
                self._places[value] = place  # where later tasks find it
            written.append((place, value))
        for node in task.nodes:
            if node.size > 1 and node in self._last_reader and node not in self._places:
                written.append((self._temporary(node), node))
        return [self._assignment(place, node) for place, node in written]

    def _assignment(self, place: _Place, node: Node) -> str:
        value = _number(node, _name(node))
        if place.buffer == "weights":  # the engine counts on zeros beyond them
            value = f"within({value}, i, {place.strides.size}, splat(0))"
        return f"{self._element(place)} = {value};"

    def _combiner(self, node: Node) -> str:
        combined = node.detail.combine.format("a", "b")
        return self._unit.define(f"static inline vec NAME(vec a, vec b) {{ return {combined}; }}\n")

    # Operations on whole arrays

    def _view(self, node: Node) -> None:
        source = self._places[node.args[0]].part(node.detail)
        self._lines += _copy(self._temporary(node), source)

    def _join(self, node: Node) -> None:
        sources = [self._in_memory(arg) for arg in node.args]
        joined = self._temporary(node)
        for source, strides in zip(sources, node.detail, strict=True):
            self._lines += _copy(joined.part(strides), source)

    def _reduce_columns(self, node: Node) -> None:
        (matrix,) = node.args
        self._lines.append(
            f"reduce_columns({self._temporary(node).pointer}, {self._places[matrix].pointer}, "
            f"{node.size}, {matrix.size // node.size}, {self._combiner(node)});"
        )

    def _product(self, node: Node) -> None:
        left, right = (self._in_memory(arg).pointer for arg in node.args)
        function = self._unit.define(_product_function(node.detail))
        self._lines.append(f"{function}({self._temporary(node).pointer}, {left}, {right});")


def _product_function(product: Product) -> str:
    rows, columns, inner, batches, left, right = product
    return f"""\
NOINLINE void NAME(element *restrict to, const element *left, const element *right) {{
    Product product = {{{rows}, {columns}, {inner}, {left.inner_stride}, {right.inner_stride}, \
{right.outer_stride}}};
    for (ptrdiff_t batch = 0; batch < {batches}; batch++)
        multiply(product, to + batch * {rows * columns},
                 left + {left.offset} + batch * {left.batch_stride},
                 right + {right.offset} + batch * {right.batch_stride});
}}
"""


def _copy(to: _Place, source: _Place) -> list[str]:
    """At least one of the places must be consecutive."""
    is_gathered = to.strides == Strides.run(to.strides.size, to.strides.offset)
    axes = (source if is_gathered else to).strides.axes or ((1, 1),)
    (run, stride), *outer = axes
    scattered = "".join(f" + i{k} * {step}" for k, (_, step) in enumerate(outer))
    consecutive = "".join(
        f" + i{k} * {math.prod(length for length, _ in axes[: k + 1])}" for k in range(len(outer))
    )
    ends = f"{consecutive}, 1", f"{scattered}, {stride}"
    to_end, source_end = ends if is_gathered else ends[::-1]
    loops = [_for(f"i{k}", str(length), length * run) for k, (length, _) in enumerate(outer)]
    return [*loops[::-1], f"copy({to.pointer}{to_end}, {source.pointer}{source_end}, {run});"]


def _for(index: str, count: str, elements: int) -> str:
    unroll = "UNROLL" if elements <= _MOST_UNROLLED else "UNROLL_LOOP"
    return f"{unroll} for (ptrdiff_t {index} = 0; {index} < {count}; {index}++)"


def _name(node: Node) -> str:
    return f"v{node.number}"


def _declaration(node: Node, value: str) -> str:
    return f"{'mask' if node.is_mask else 'vec'} {_name(node)} = {value};"


def _loaded(node: Node, stored: str) -> str:
    """Truths are stored as 0 and 1."""
    return f"truth_of({stored})" if node.is_mask else stored


def _number(node: Node, value: str) -> str:
    return f"number_of({value})" if node.is_mask else value


def _written(place: _Place, node: Node, value: str) -> str:
    """The statement that stores a scalar."""
    return f"*({place.pointer}) = to_element({_number(node, value)});"
