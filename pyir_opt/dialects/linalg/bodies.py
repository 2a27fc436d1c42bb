"""The bodies that named ops imply: made when an op is read or built, left out when it prints.

A formula runs once for each combination of attributes and types. What it made is kept as a list
of steps, from which each op's own body is copied, and against which a body is recognised.
"""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.dialects import arith
from pyir_opt.dialects.linalg.view import count_inputs, scalar_types
from pyir_opt.dialects.scalars import Element, Emitter, Formula, find_op, value_of
from pyir_opt.ir import (
    Attribute,
    Block,
    DictAttr,
    Interface,
    Invalid,
    OpDef,
    Operation,
    Type,
    Value,
    constant_of,
    require,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.traits import CONSTANT, FIXED_BODY

_FORMULAS: Interface[tuple[Formula, int | None]] = Interface()


def imply_body(defn: OpDef, formula: Formula, arity: int | None) -> None:
    """Gives an op of `arity` operands a body that yields `formula(op, *arguments)`."""
    _FORMULAS.on(defn)((formula, arity))
    defn.implies(_copy_body)
    defn.traits |= FIXED_BODY


class _Step(NamedTuple):
    defn: OpDef
    attrs: DictAttr
    operands: tuple[int | Attribute | None, ...]
    """The number of an argument or a result; the value of a constant; None for anything else."""
    types: tuple[Type, ...]


_known_steps: dict[tuple[object, ...], list[_Step]] = {}


def _implied_steps(op: Operation) -> list[_Step]:
    types = [scalar_types[value.type] for value in op.operands]
    key = (op.defn, op.attrs, *types)
    if key not in _known_steps:
        answer = _FORMULAS.of(op)
        assert answer
        formula, arity = answer
        check_arity(op, arity or len(types))
        block = Block(types)
        emitter = Emitter(Builder(block))
        result = formula(op, *(Element(arg, emitter) for arg in block.args))
        block.append(Operation(find_op("linalg.yield"), [value_of(result)]))
        _known_steps[key] = _steps_of(block)
    return _known_steps[key]


def check_arity(op: Operation, arity: int) -> None:
    count = len(op.operands)
    require(count == arity, f"region expects {arity} args, got {count}")


def _steps_of(block: Block) -> list[_Step]:
    """Constants are known by value, since a pass may move them out of the body."""
    numbers = {arg: arg.index for arg in block.args}
    steps = []
    for op in block.ops:
        if not op.defn.traits & CONSTANT:
            operands = [numbers[v] if v in numbers else constant_of(v) for v in op.operands]
            steps.append(_Step(op.defn, op.attrs, tuple(operands), op.result_types))
            for result in op.results:
                numbers[result] = len(numbers)
    return steps


def has_implied_body(op: Operation) -> bool:
    """The generic form can give a named op any body, and then no other form can print it."""
    try:
        return _steps_of(op.body) == _implied_steps(op)
    except Invalid:
        return False


def new_body(op: Operation) -> Block:
    """Adds to the op's region a block with an argument for each operand."""
    block = op.regions[0].append(Block([scalar_types[value.type] for value in op.operands]))
    inputs = count_inputs(op)
    for arg in block.args:
        arg.name = "%out" if arg.index >= inputs else f"%in_{arg.index}" if arg.index else "%in"
    return block


def _copy_body(op: Operation) -> None:
    steps, block = _implied_steps(op), new_body(op)
    values = list(block.args)
    for defn, attrs, sources, types in steps:
        operands = [values[s] if isinstance(s, int) else _constant(block, s) for s in sources]
        inner = block.append(Operation(defn, operands, types, attrs, (), (), op.origin))
        for result in inner.results:
            result.name = "%" + defn.name.partition(".")[2]
            values.append(result)


def _constant(block: Block, value: Attribute | None) -> Value:
    assert value
    return Builder(block).build(arith.constant, attrs=[arith.VALUE(value)]).result
