"""What the `nn` rules ask about the function around an op."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.analysis.destinations import Destinations
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects.func import is_writable_argument
from pyir_opt.ir import DictAttr, Invalid, Memo, OpDef, Operation, Value, traits
from pyir_opt.ir.extents import Extents, result_shapes
from pyir_opt.rewrite import Miss, Rewriter


class Context:
    def __init__(self, function: Operation) -> None:
        self.shapes = Shapes(function)
        self._buffer_root = Destinations().buffer_root
        args = [arg for block in function.blocks for arg in block.args]
        self._has_writable = any(map(is_writable_argument, args))
        self._read_only = {arg for arg in args if not is_writable_argument(arg)}

    def may_be_writable(self, value: Value) -> bool:
        """Whether its buffer may be a writable argument's, perhaps passed on by control flow."""
        if not self._has_writable:
            return False
        root = self._buffer_root(value)
        return bool(root.op.regions) if root.op else root not in self._read_only


def _contexts() -> Memo[Operation, Context]:
    return Memo(Context)


def context_of(op: Operation, rw: Rewriter) -> Context:
    return rw.shared(_contexts)[op.function]


def needed_check(op: Operation, rw: Rewriter) -> Miss | None:
    """A reason not to drop the op, if nothing before it proves what it checks."""
    if context_of(op, rw).shapes.may_fail(op):
        return Miss(f"not simplified: {op.name} checks an extent at run time")
    return None


def must_stay(op: Operation, source: Value, rw: Rewriter) -> Miss | None:
    """Why `source` may not be read in place of the op's result or operand, if so.

    Other writes in place are turned back after the pass where need be, but not those to a
    writable argument: none may be lost, be gained, or come before a read that it followed.
    """
    values = [] if op.defn.traits & traits.VIEW else [source, *op.operands]
    if any(map(context_of(op, rw).may_be_writable, values)):
        return Miss("not simplified: it may share the buffer of a writable argument")
    return None


def would_verify(op: Operation, defn: OpDef, operands: Sequence[Value], attrs: DictAttr) -> bool:
    """Whether another op could stand for this one. Sizes that clash are an error once written."""
    stand_ins = [Value(value.type, None, 0) for value in operands]
    try:
        result_shapes(Operation(defn, stand_ins, op.result_types, attrs), Extents())
    except Invalid:
        return False
    return True
