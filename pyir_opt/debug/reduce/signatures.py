"""Adds and drops the arguments and results of functions. Their callers are left as they are."""

from __future__ import annotations

from typing import Self

from pyir_opt.dialects import func
from pyir_opt.ir import NO_ATTRS, Block, DictAttr, FunctionType, Operation, Value
from pyir_opt.rewrite import Rewriter
from pyir_opt.runtime.functions import returns_of


def function_around(op: Operation) -> Operation | None:
    parent = op.parent
    while parent and parent.defn is not func.func:
        parent = parent.parent
    return parent


class Signatures:
    """A context manager. On exit, each function that was edited gets its new type."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.edited: dict[Operation, dict[Value, DictAttr]] = {}
        """Maps each edited function to the attributes of its original arguments."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for function, arg_attrs in self.edited.items():
            returns = returns_of(function)
            outputs = returns[0].operand_types if returns else ()
            attrs = function.attrs.without(func.ARG_ATTRS.name, func.RES_ATTRS.name)
            attrs = attrs.updated(
                func.FUNCTION_TYPE(FunctionType(function.body.arg_types, outputs))
            )
            each = tuple(arg_attrs.get(arg, NO_ATTRS) for arg in function.body.args)
            if any(one.entries for one in each):
                attrs = attrs.updated(func.ARG_ATTRS(each))
            self.rw.set_attrs(function, attrs)

    def take_as_argument(self, value: Value) -> None:
        """Replaces a value with a new argument. It keeps its name, which finds its contents."""
        if value.users and (function := self._edit(value.block)):
            arg = function.body.add_argument(value.type)
            arg.name = value.name
            self.rw.replace_uses(value, arg)

    def give_as_result(self, value: Value) -> None:
        """Adds a value to its function's results, if it is in the block of the only `return`."""
        function = self._edit(value.block)
        returns = returns_of(function) if function else []
        if len(returns) == 1 and returns[0].block is value.block:
            self.rw.set_operands(returns[0], [*returns[0].operands, value])

    def drop_argument(self, arg: Value) -> None:
        if function := self._edit(arg.block):
            self.rw.erase_values(function, [arg])

    def drop_result(self, function: Operation, index: int) -> None:
        self._edit(function.body)
        for op in returns_of(function):
            self.rw.set_operands(op, op.operands[:index] + op.operands[index + 1 :])

    def _edit(self, block: Block | None) -> Operation | None:
        """Marks the function that holds the block as edited, and returns it."""
        function = function_around(block.first) if block and block.first else None
        if function and function not in self.edited:
            pairs = zip(function.body.args, func.argument_attrs(function), strict=True)
            self.edited[function] = dict(pairs)
        return function
