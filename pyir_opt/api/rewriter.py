"""The Rewriter that a plugin's pass gets, which checks its arguments for common mistakes.

mypy finds these in the built-in passes. In a plugin they would otherwise show up much later, as
broken IR or as a crash that names none of the plugin's code.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Self

from pyir_opt.ir import Attribute, Block, Location, OpDef, Operation, Region, Type, Value
from pyir_opt.rewrite import Rewriter

_ADVICE: dict[tuple[type, type], str] = {
    (Value, Operation): "use its `result`",
    (Operation, Value): "use its `op`",
    (Block, Operation): "use its `body`",
    (Block, Region): "use one of its `blocks`",
    (Region, Block): "write Region(block)",
    (Location, str): "write parse_attribute(text)",
    (OpDef, str): "write find_op(name)",
    (Type, str): "write parse_attribute(text)",
}
"""What to do about the second kind of object where the first is needed."""

_NOUNS: dict[type, str] = {
    Attribute: "an attribute",
    Block: "a block",
    Location: "a location",
    OpDef: "an op's definition",
    Operation: "an op",
    Region: "a region",
    Type: "a type",
    Value: "a value",
}


def expect(kind: type, given: object, where: str) -> None:
    if not isinstance(given, kind):
        mistake = f"{where} needs {_NOUNS[kind]}, not {_NOUNS.get(type(given)) or repr(given)}"
        advice = _ADVICE.get((kind, type(given)))
        raise TypeError(f"{mistake}; {advice}" if advice else mistake)


def _expect_each(kind: type, given: object, where: str) -> None:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{where} needs a list, even of one item")
    for item in given if isinstance(given, Sequence) else ():
        expect(kind, item, where)


class CheckedRewriter(Rewriter):
    def before(self, op: Operation) -> Self:
        expect(Operation, op, "`before`")
        return super().before(op)

    def after(self, op: Operation) -> Self:
        expect(Operation, op, "`after`")
        return super().after(op)

    def at_start(self, block: Block) -> Self:
        expect(Block, block, "`at_start`")
        return super().at_start(block)

    def at_end(self, block: Block) -> Self:
        expect(Block, block, "`at_end`")
        return super().at_end(block)

    def build(self, defn: OpDef, *operands: Value | Sequence[Value], **parts: Any) -> Operation:
        expect(OpDef, defn, "`build`")
        groups = [list(group) if isinstance(group, Iterable) else [group] for group in operands]
        for value in chain.from_iterable(groups):
            expect(Value, value, f"an operand of '{defn.name}'")
        for part, kind in (("types", Type), ("regions", Region), ("successors", Block)):
            if parts.get(part) is not None:
                _expect_each(kind, parts[part], f"`{part}`")
        if any(region.op for region in parts.get("regions") or ()):
            raise ValueError("a region belongs to one op; give `build` a `region.clone({})`")
        return super().build(defn, *groups, **parts)

    def insert(self, op: Operation) -> Operation:
        self._check_insertion_point()
        return super().insert(op)

    def clone(self, op: Operation, mapping: dict[Value, Value] | None = None) -> Operation:
        _expect_present(op, "`clone`")
        if mapping:
            for value in op.operands:
                expect(Value, mapping.get(value, value), "the mapping of `clone`")
        return super().clone(op, mapping)

    def move(self, op: Operation) -> None:
        _expect_present(op, "`move`")
        holder = self._check_insertion_point().parent
        if holder and (holder is op or any(region.holds(holder) for region in op.regions)):
            raise ValueError(f"this {op.name} cannot move into itself")
        super().move(op)

    def inline(self, block: Block, args: Sequence[Value]) -> None:
        expect(Block, block, "`inline`")
        _expect_each(Value, args, "`inline`")
        if len(args) != len(block.args):
            raise ValueError(f"the block has {len(block.args)} argument(s), not {len(args)}")
        super().inline(block, args)

    def inline_body(self, block: Block, args: Sequence[Value] = ()) -> list[Value]:
        expect(Block, block, "`inline_body`")
        return super().inline_body(block, args)

    def split_block(self, op: Operation, types: Iterable[Type] = ()) -> Block:
        _expect_present(op, "`split_block`")
        _expect_each(Type, types, "`split_block`")
        return super().split_block(op, types)

    def set_operand(self, op: Operation, index: int, value: Value) -> None:
        expect(Value, value, "`set_operand`")
        super().set_operand(op, index, value)

    def set_attr(self, op: Operation, name: str, attr: Attribute) -> None:
        if not isinstance(attr, Attribute):
            advice = "write parse_attribute(text), or rw.set_attr(op, *KEY(value))"
            raise TypeError(f"`set_attr` needs an attribute, not {attr!r}; {advice}")
        super().set_attr(op, name, attr)

    def set_location(self, target: Operation | Value, location: Location) -> None:
        expect(Location, location, "`set_location`")
        if not (isinstance(target, Value) and target.argument_of):
            expect(Operation, target, "`set_location`")
        super().set_location(target, location)

    def replace_uses(self, old: Value, new: Value, *args: Any, **options: Any) -> None:
        expect(Value, old, "`replace_uses`")
        expect(Value, new, "`replace_uses`")
        super().replace_uses(old, new, *args, **options)

    def replace(self, op: Operation, new: Operation | Sequence[Value]) -> None:
        expect(Operation, op, "`replace`")
        values = new.results if isinstance(new, Operation) else new
        _expect_each(Value, values, "`replace`")
        if len(values := list(values)) != len(op.results):
            raise ValueError(f"this {op.name} has {len(op.results)} result(s), not {len(values)}")
        super().replace(op, values)

    def _check_insertion_point(self) -> Block:
        if self.block is None:
            raise ValueError("there is no place for the op; call rw.before(op) or rw.at_end(block)")
        return self.block


def _expect_present(op: Operation, where: str) -> None:
    expect(Operation, op, where)
    if op.block is None:
        raise ValueError(f"{where} was given a {op.name} that is in no block, as after `erase`")
