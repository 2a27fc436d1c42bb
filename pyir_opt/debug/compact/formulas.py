"""Writes a structured op in index notation, in one of two ways.

*Equations* say what each element of each result is. They fit an op that writes every element, and
either writes it once or accumulates into it with `+`, `*`, `max` or `min`:

    %c[i, j] = %init[i, j] + sum[k] %a[i, k] * %b[k, j]

Any other op, and one on memrefs, is a *loop*. Its assignment runs for each index in turn, and its
results start as their destinations:

    for i, j: %max[i], %at[i] = max(%x[i, j], %max[i]), select(%x[i, j] > %max[i], j, %at[i])
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyir_opt.buffers.accesses import is_fill
from pyir_opt.debug.compact.destinations import Placements, placement_of, set_apart
from pyir_opt.debug.compact.scalars import (
    EXTREMA,
    PRODUCT,
    SUM,
    Body,
    Expression,
    call,
    infix,
    is_plain,
    literal_of,
    scalar,
)
from pyir_opt.dialects import linalg
from pyir_opt.dialects.linalg import Structured
from pyir_opt.ir import ANY_EFFECT, AffineMap, Operation, TensorType, Value, effect_of
from pyir_opt.ir.affine import Constant
from pyir_opt.syntax import Printer

_LETTERS = "ijklmnpqrsuvw"
_DIMENSION = re.compile(r"\bd(\d+)")

_SERIES = {
    "arith.addf": "sum",
    "arith.addi": "sum",
    "arith.mulf": "prod",
    "arith.muli": "prod",
    **EXTREMA,
}
_NEUTRAL = {"sum": ("0", "0.0"), "prod": ("1", "1.0"), "max": ("-inf",), "min": ("inf",)}
"""A series starts from this, so such a start need not be written."""


class Reduction(NamedTuple):
    """A result that is computed as `out = combiner(out, term)`, along some loops."""

    combiner: Operation
    term: Value
    loops: Sequence[int]


def spell_formula(view: Structured, printer: Printer, placements: Placements) -> list[str] | None:
    """Returns the op's lines, or None if its body has regions or its effects must keep order."""
    if any(op.regions or effect_of(op) == ANY_EFFECT for op in view.body.ops):
        return None
    if any(isinstance(type, TensorType) and type.encoding for type in view.op.operand_types):
        return None  # A sparse tensor's loops skip elements.
    formula = _Formula(view, printer, placements)
    reductions = formula.find_reductions()
    return formula.as_loop() if reductions is None else formula.as_equations(reductions)


class _Formula:
    def __init__(self, view: Structured, printer: Printer, placements: Placements) -> None:
        self.view, self.printer, self.placements = view, printer, placements
        self.outs = view.body.args[len(view.inputs) :]
        self.yielded = view.body.terminator.operands
        self.indices = {
            op.result: op[linalg.DIM] for op in view.body.ops if op.defn is linalg.index
        }
        """The loop that each `linalg.index` reads."""
        self.loops, self.letters = _name_loops(view)
        self.attrs = printer.attrs(view.op, *view.op.defn.keys.values())

    # ---- Equations

    def find_reductions(self) -> dict[int, Reduction] | None:
        """Returns the results that accumulate, by number, or None if equations do not fit."""
        view, reductions = self.view, {}
        if not view.op.results:
            return None
        for number, (init, map) in enumerate(zip(view.inits, view.init_maps, strict=True)):
            if not _covers(map, init):
                return None
            if missing := [loop for loop in self.loops if loop not in map.positions]:
                if not (reduction := self._reduction(number, missing)):
                    return None
                reductions[number] = reduction
        return reductions

    def _reduction(self, number: int, loops: list[int]) -> Reduction | None:
        """Nothing else may see a partial result, so each link of the cycle has just one use."""
        out, total = self.outs[number], self.yielded[number]
        combiner = total.op
        if not (combiner and combiner.name in _SERIES and is_plain(combiner)):
            return None
        is_private = out.users == {combiner: 1} and total.users == {self.view.body.terminator: 1}
        if not (is_private and set(loops) <= set(self.view.reductions)):
            return None
        lhs, rhs = combiner.operands
        return Reduction(combiner, rhs if lhs is out else lhs, loops)

    def as_equations(self, reductions: dict[int, Reduction]) -> list[str]:
        view, lines = self.view, []
        body = self._translate(view.inits, skipped={one.combiner for one in reductions.values()})
        for number, result in enumerate(view.op.results):
            if reduction := reductions.get(number):
                value = self._series(number, reduction, body)
            else:
                value = body.expression(self.yielded[number])
            element = self._element(result, view.init_maps[number]).text
            start, attrs = ("and ", "") if number else ("", self.attrs)
            lines.append(f"{start}{element} = {value.text}{attrs}{self._ending(result)}")
        return lines + body.statements

    def _series(self, number: int, reduction: Reduction, body: Body) -> Expression:
        kind, term = _SERIES[reduction.combiner.name], body.expression(reduction.term)
        ranges = self._ranges(reduction.loops, self.view.inputs)
        series = Expression(f"{kind}[{ranges}] {term.at_least(PRODUCT)}")
        if _filled_with(self.view.inits[number]) in _NEUTRAL[kind]:
            return series
        start = body.expression(self.outs[number])
        if kind in ("sum", "prod"):
            return infix(start, *(("+", SUM) if kind == "sum" else ("*", PRODUCT)), series)
        return call(kind, start, series)

    # ---- Loops

    def as_loop(self) -> list[str]:
        view, op = self.view, self.view.op
        targets = list(op.results) or view.inits
        body = self._translate(targets, skipped=set())
        text = f"for {self._ranges(self.loops, [*view.inputs, *targets]) or '()'}:"
        if targets:
            elements = map(self._element, targets, view.init_maps)
            values = map(body.expression, self.yielded)
            text += f" {_listed(elements)} = {_listed(values)}"
        if len(op.results) == 1:
            return [text + self.attrs + self._ending(op.result), *body.statements]
        endings = [f"giving {result.name}{self._ending(result)}" for result in op.results]
        return [text + self.attrs, *body.statements, *endings]

    # ---- What both share

    def _translate(self, inits: Sequence[Value], skipped: set[Operation]) -> Body:
        """Translates the body, in which each `out` is an element of one of these `inits`."""
        view = self.view
        elements = map(self._element, [*view.inputs, *inits], view.maps)
        given = dict(zip(view.body.args, elements, strict=True))
        given |= {value: Expression(self.letters[loop]) for value, loop in self.indices.items()}
        body = Body(self.printer, given)
        for op in view.body.ops[:-1]:
            if op not in skipped:
                body.translate(op)
        return body

    def _element(self, value: Value, map: AffineMap) -> Expression:
        if linalg.scalar_types[value.type] is value.type:
            return scalar(value)
        indices = ", ".join([repr(index) for index in map.results])
        lettered = _DIMENSION.sub(lambda match: self.letters[int(match[1])], indices)
        return Expression(f"{value.name}[{lettered}]")

    def _ranges(self, loops: Iterable[int], shown: Sequence[Value]) -> str:
        """Such as `k, l < 3`. A loop needs no bound if it plainly runs along a tensor's axis.

        `shown` are the first few operands, under the names that the formula gives them.
        """
        view, ranges = self.view, []
        accesses = zip(shown, view.maps, view.body.args, strict=False)
        read = [map for _, map, arg in accesses if arg.users or arg in self.outs]
        evident = {loop for map in read for loop in map.positions}
        if any(op.name == "tensor.extract" for op in view.body.ops):
            evident -= set(self.indices.values())  # Its `%t[k]` need not reach the end of `%t`.
        for loop in loops:
            operand, axis = view.bounds[loop]
            extent = view.extents[loop]
            bound = f"dim({view.op.operands[operand].name}, {axis})" if extent is None else extent
            ranges.append(self.letters[loop] + ("" if loop in evident else f" < {bound}"))
        return ", ".join(ranges)

    def _ending(self, result: Value) -> str:
        """` : 4x8xf32   in place of %3`"""
        type = self.printer.show(result.type).removeprefix("tensor<").removesuffix(">")
        return f" : {type}{set_apart(placement_of(result, self.placements))}"


def _name_loops(view: Structured) -> tuple[list[int], dict[int, str]]:
    """Returns the loops that need an index, and the text for each loop.

    Letters follow the first result's axes, so that it reads `[i, j, k]`. A parallel loop of one
    trip that some result lacks is just 0.
    """
    loops = [
        loop
        for loop, extent in enumerate(view.extents)
        if extent != 1
        or loop in view.reductions
        or all(loop in map.positions for map in view.init_maps)
    ]
    written = [loop for map in view.init_maps for loop in map.positions if loop in loops]
    letters = dict.fromkeys(range(len(view.extents)), "0")
    for number, loop in enumerate(dict.fromkeys([*written, *loops])):
        letters[loop] = _LETTERS[number] if number < len(_LETTERS) else f"d{number}"
    return loops, letters


def _covers(map: AffineMap, init: Value) -> bool:
    """Whether each axis has a loop of its own, or else just one element."""
    loops = [loop for loop in map.positions if loop is not None]
    axes = zip(map.results, map.positions, init.type.shape, strict=True)
    others = [(index, extent) for index, loop, extent in axes if loop is None]
    return len(set(loops)) == len(loops) and all(one == (Constant(0), 1) for one in others)


def _filled_with(value: Value) -> str:
    """The literal that a tensor has in every element, or "" if that is not evident."""
    if not (value.op and is_fill(value.op) and linalg.structured(value.op)):
        return ""
    element = value.op.body.terminator.operands[0]
    is_input = element.argument_of is value.op.body
    return literal_of(value.op.operands[element.index] if is_input else element)


def _listed(expressions: Iterable[Expression]) -> str:
    return ", ".join(expression.text for expression in expressions)
