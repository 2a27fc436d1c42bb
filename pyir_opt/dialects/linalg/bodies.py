"""The bodies that named ops imply: made when an op is read or built, left out when it prints.

A formula runs once for each combination of attributes and types. What it made is kept as a list
of steps, from which each op's own body is stamped, and against which a body is recognised.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyir_opt.dialects import find_dialect
from pyir_opt.dialects.linalg.view import count_inputs, scalar_types
from pyir_opt.ir import (
    NO_ATTRS,
    Attribute,
    Block,
    DictAttr,
    FloatAttr,
    IntAttr,
    Interface,
    Invalid,
    OpDef,
    Operation,
    Type,
    Value,
    constant_of,
    require,
    unknown_op,
)
from pyir_opt.ir.traits import CONSTANT, FIXED_BODY

Formula = Callable[..., Value]
"""`formula(op, *arguments)` appends ops to the arguments' block, and gives the value to yield."""

_FORMULAS: Interface[tuple[Formula, int | None]] = Interface()


def find_op(name: str) -> OpDef:
    """By name, so that `math` loads only for a body that needs it."""
    prefix, _, mnemonic = name.partition(".")
    dialect = find_dialect(prefix)
    return (dialect and dialect.ops.get(mnemonic)) or unknown_op(name)


def imply_body(defn: OpDef, formula: Formula, arity: int | None) -> None:
    """Give an op of `arity` operands the body that the formula makes."""
    _FORMULAS.on(defn)((formula, arity))
    defn.implies(_stamp_body)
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
        block.append(Operation(find_op("linalg.yield"), [formula(op, *block.args)]))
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
    """Add to the op's region a block with an argument for each operand."""
    block = op.regions[0].append(Block([scalar_types[value.type] for value in op.operands]))
    inputs = count_inputs(op)
    for arg in block.args:
        arg.name = "%out" if arg.index >= inputs else f"%in_{arg.index}" if arg.index else "%in"
    return block


def _stamp_body(op: Operation) -> None:
    steps, block = _implied_steps(op), new_body(op)
    values = list(block.args)
    for defn, attrs, sources, types in steps:
        operands = [values[s] if isinstance(s, int) else constant(block, s) for s in sources]
        inner = block.append(Operation(defn, operands, types, attrs, (), (), op.origin))
        for result in inner.results:
            result.name = "%" + defn.name.partition(".")[2]
            values.append(result)


def emit(
    block: Block, name: str, type: Type, *operands: Value, attrs: DictAttr = NO_ATTRS
) -> Value:
    return block.append(Operation(find_op(name), operands, [type], attrs)).result


def constant(block: Block, value: Attribute | None) -> Value:
    assert isinstance(value, IntAttr | FloatAttr)
    return emit(block, "arith.constant", value.type, attrs=DictAttr.of({"value": value}))
