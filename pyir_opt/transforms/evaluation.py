"""Computes values for the passes on weights, by running a copy of their ops in the interpreter.

So a new constant has the bits that a run of the program gives, and the work has the limits of a
run. The interpreter decodes a weight when it gets to it, and drops each array after its last use.

Importing this module loads NumPy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyir_opt.dialects import func
from pyir_opt.dialects.builders import build_empty
from pyir_opt.dialects.numeric import GIVES_POISON, Array, Undefined
from pyir_opt.ir import Block, DictAttr, FunctionType, Operation, Region, Value, traits
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.interfaces import VARIANTS
from pyir_opt.ir.symbols import SYM_NAME
from pyir_opt.runtime import Interpreter, unset
from pyir_opt.runtime.plan import Execute, Planner

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame

_BASE_STEPS, _STEPS_PER_OP, _MOST_STEPS_FOR_WEIGHTS = 10_000, 100, 1_000_000
"""A run may take these steps, and one for each byte of its weights. A million take seconds."""


class Failure(NamedTuple):
    op: Operation | None
    """The op at which the run stopped, if that is known."""
    reason: str


def evaluate(
    ops: Sequence[Operation], wanted: Sequence[Value], given: Mapping[Value, Array], size: int
) -> list[Array] | Failure:
    """Runs the ops in order, and returns the arrays of the `wanted` results.

    Each value whose elements an op reads must be `given`, or be the result of an earlier op.
    `size` is the bytes of the weights, which pay for the work.
    """
    function, originals = _as_function(ops, list(given), wanted)
    steps = _BASE_STEPS + _STEPS_PER_OP * len(ops) + min(size, _MOST_STEPS_FOR_WEIGHTS)
    interpreter = Interpreter(function, _RefusingPoison(function))
    outcome = interpreter.run(function, list(given.values()), steps)
    failed = outcome.trace.stopped_at
    culprit = originals.get(failed.ancestor_in(function.body)) if failed else None
    function.erase()
    if outcome.stop:
        return Failure(culprit, outcome.stop.diagnostic.message)
    return list(outcome.results)


def is_set(array: Array) -> bool:
    """Whether each element of an array that `evaluate` gave has been written, and is no poison."""
    return type(array) is not unset.Partial


def _as_function(
    ops: Sequence[Operation], args: Sequence[Value], results: Sequence[Value]
) -> tuple[Operation, dict[Operation | None, Operation]]:
    """Returns a function of copies of the ops, and the op that each of those is a copy of."""
    body = Block(arg.type for arg in args)
    builder = Builder(body)
    copies = dict(zip(args, body.args, strict=True))
    originals: dict[Operation | None, Operation] = {}
    for op in ops:
        # Any other operand gives only its shape, and may depend on the program's arguments.
        unread = [value for value in op.operands if value not in copies]
        mapping = {value: build_empty(builder, value.type) for value in unread}
        mapping |= {x: copies[x] for x in (*op.operands, *op.captures()) if x in copies}
        copy = builder.insert(op.clone(mapping))
        copies.update(zip(op.results, copy.results, strict=True))
        originals[copy] = op
    builder.build(func.return_, [copies[value] for value in results])
    type = FunctionType(body.arg_types, tuple(value.type for value in results))
    attrs = DictAttr.of([SYM_NAME("constants"), func.FUNCTION_TYPE(type)])
    function = Operation(func.func, attrs=attrs, regions=[Region(body)])
    for op in function.walk():
        # An in-place op could overwrite a value that is wanted, or one that was given.
        if op.defn.traits & traits.IN_PLACE and (variants := VARIANTS.of(op)):
            op.defn, op.attrs = variants(op, None) or (op.defn, op.attrs)
    return function, originals


class _RefusingPoison(Planner):
    """For poison a meaning makes a number up, and compiled code would make up another."""

    def executor(self, op: Operation) -> Execute:
        execute, gives_poison = super().executor(op), GIVES_POISON.of(op)

        def check(frame: Frame, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
            if gives_poison and np.any(gives_poison(op, *map(unset.plain, args))):
                raise Undefined("the result is poison")
            return execute(frame, op, args)

        return check if gives_poison else execute
