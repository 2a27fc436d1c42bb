"""Custom syntax: one `Form` for each shape of op, shared by the ops that have that shape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from pyir_opt.ir import DictAttr, OpDef, Operation, Type
from pyir_opt.syntax.drafts import Draft, Name, TypedValues

if TYPE_CHECKING:
    from pyir_opt.syntax.printer import Printer


class Form:
    """Reads and writes the `custom_op` rule that starts with `terminal`."""

    terminal: ClassVar[str]

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        """Fill in the draft from the rule's parts. May raise `Invalid`.

        Each form lists its own parts; `**unused` is what lets a type checker accept that.
        """
        raise NotImplementedError

    def check_undeclared(self, defn: OpDef, attrs: DictAttr) -> None:
        """May refuse some of the attributes or properties that the op does not declare."""

    def write(self, op: Operation, p: Printer) -> str | None:
        """The text after the op's name, or None if only the generic form can say it all."""
        raise NotImplementedError


class ReturnLike(Form):
    terminal = "RETURN_LIKE"

    def read(self, op: Draft, attrs: DictAttr | None, values: TypedValues | None) -> None:
        op.use_typed(values)
        op.add_attrs(attrs)

    def write(self, op: Operation, p: Printer) -> str:
        return f"{p.attrs(op)} {p.typed_values(op.operands)}" if op.operands else p.attrs(op)


class Cast(Form):
    terminal = "CAST"

    def read(self, op: Draft, value: Name, attrs: DictAttr | None, source: Type, to: Type) -> None:
        op.use([value], source)
        op.add_attrs(attrs)
        op.types = [to]

    def write(self, op: Operation, p: Printer) -> str:
        value = op.operands[0]
        return f" {value.name}{p.attrs(op)} : {p.show(value.type)} to {p.show(op.result.type)}"


class OneValue(Form):
    """`%t : tensor<4xf32>`, for an op whose result types are always the same."""

    terminal = "ONE_VALUE"

    def __init__(self, *results: Type) -> None:
        self.results = results

    def read(self, op: Draft, value: Name, attrs: DictAttr | None, type: Type) -> None:
        op.use([value], type)
        op.add_attrs(attrs)
        op.types = self.results

    def write(self, op: Operation, p: Printer) -> str:
        value = op.operands[0]
        return f" {value.name}{p.attrs(op)} : {p.show(value.type)}"
