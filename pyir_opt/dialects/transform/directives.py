"""The `custom<...>` directives of the dialect's format lines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

from pyir_opt.dialects.mixed import DynamicIndexList, merge, spell_mixed, split
from pyir_opt.dialects.transform.base import PARAM_INDEX, PARAM_OPERAND, dialect
from pyir_opt.ir import (
    ArrayAttr,
    Attribute,
    DictAttr,
    FunctionType,
    IntAttr,
    Key,
    Operand,
    Operands,
    Operation,
    OptionalOperand,
    Shape,
    quote,
    require,
    spell_results,
)
from pyir_opt.ir.groups import Group
from pyir_opt.syntax import Name, Printer
from pyir_opt.syntax.directives import Element, Reading, custom_directive

SYMBOL_PATH_RULE = 'symbol_path: SYMBOL ("::" SYMBOL)* -> symbol_attr'


@custom_directive(dialect)
class SemiFunctionType(Element):
    """`(!a) -> !b`, or just `!a` for an op without results."""

    rule = "type"

    def __init__(self, operand: Operand, results: Group) -> None:
        self.operand, self.results = operand, results

    def read(self, reading: Reading) -> None:
        type = next(reading.parts)
        signature = type if isinstance(type, FunctionType) else FunctionType((type,), ())
        reading.types[self.operand.name] = signature.inputs
        reading.types[self.results.name] = signature.outputs

    def write(self, op: Operation, p: Printer) -> str:
        given = p.show(op[self.operand].type)
        return f"({given}) -> {spell_results(op.result_types, p.show)}" if op.results else given


@custom_directive(dialect)
class SameTypes(Element):
    """One list of types for two groups."""

    rule = "types"

    def __init__(self, first: Group, second: Group) -> None:
        self.first, self.second = first, second

    def read(self, reading: Reading) -> None:
        reading.types[self.first.name] = reading.types[self.second.name] = next(reading.parts)

    def write(self, op: Operation, p: Printer) -> str:
        return p.types(self.first.values(op))


@custom_directive(dialect)
class Positions(Element):
    """`0, -1`, `except(0, -1)` or `all`."""

    rule = "positions"
    subrules = ('!positions: list{INT} | "except" "(" list{INT} ")" | "all"',)

    def __init__(self, listed: Key[tuple[int, ...]], inverted: Key[bool], every: Key[bool]) -> None:
        self.listed, self.inverted, self.every = listed, inverted, every

    def read(self, reading: Reading) -> None:
        parts = next(reading.parts)
        numbers = next((part for part in parts if isinstance(part, list)), [])
        reading.op.set(self.listed(tuple(numbers)))
        if isinstance(word := parts[0], str):
            reading.op.set((self.every if word == "all" else self.inverted)(True))

    def write(self, op: Operation, p: Printer) -> str:
        numbers = ", ".join(map(str, op[self.listed]))
        return "all" if op[self.every] else f"except({numbers})" if op[self.inverted] else numbers


@custom_directive(dialect)
class ValueOrInteger(Element):
    """`%size` or `4`."""

    rule = "value_or_integer"
    subrules = ("?value_or_integer: VALUE | INT",)

    def __init__(self, dynamic: OptionalOperand, static: Key[Any]) -> None:
        self.dynamic, self.static = dynamic, static

    def read(self, reading: Reading) -> None:
        part = next(reading.parts)
        if isinstance(part, int):
            reading.op.set(self.static(part))
        else:
            reading.names[self.dynamic.name] = [part]

    def write(self, op: Operation, p: Printer) -> str:
        return value.name if (value := op[self.dynamic]) else str(op[self.static])


@custom_directive(dialect)
class ScalableIndexList(Element):
    """`[4, %size, [8]]`, where a size in brackets is multiplied by the machine's vector scale."""

    rule = "scalable_indices"
    subrules = (
        'scalable_indices: "[" (scalable_index ("," scalable_index)*)? "]"',
        "?scalable_index: VALUE | INT | scalable_size",
        'scalable_size: "[" (VALUE | INT) "]"',
    )

    def __init__(self, dynamic: Operands, static: Key[Shape], scalable: Key[Shape]) -> None:
        self.dynamic, self.static, self.scalable = dynamic, static, scalable

    def read(self, reading: Reading) -> None:
        items = next(reading.parts)
        sizes = [item[0] if isinstance(item, list) else item for item in items]
        static, reading.names[self.dynamic.name] = split(sizes)
        scalable = tuple(int(isinstance(item, list)) for item in items)
        reading.op.set(self.static(static), self.scalable(scalable))

    def write(self, op: Operation, p: Printer) -> str:
        sizes = [spell_mixed([size]) for size in merge(op[self.static], op[self.dynamic])]
        pairs = zip(sizes, op[self.scalable], strict=True)
        return f"[{', '.join(f'[{size}]' if scalable else size for size, scalable in pairs)}]"


@custom_directive(dialect)
class PackedOrIndexList(DynamicIndexList):
    """`[4, %size]`, or `*(%sizes)` for one value that holds the whole list."""

    rule = "packed_or_indices"
    subrules = ('?packed_or_indices: mixed_indices | "*" "(" VALUE ")"',)

    def __init__(self, packed: OptionalOperand, dynamic: Operands, static: Key[Shape]) -> None:
        super().__init__(dynamic, static)
        self.packed = packed

    def read(self, reading: Reading) -> None:
        part = next(reading.parts)
        if isinstance(part, Name):
            reading.names[self.packed.name], part = [part], []
        static, reading.names[self.dynamic.name] = split(part)
        reading.op.set(self.static(static))

    def write(self, op: Operation, p: Printer) -> str:
        return f"*({packed.name})" if (packed := op[self.packed]) else super().write(op, p)


@custom_directive(dialect)
class SequenceOperands(Element):
    """`%root : !a`, `%root, %more : (!a, !b)` or nothing."""

    rule = "[sequence_operands]"
    subrules = ('sequence_operands: values ":" (list{plain_type} | "(" list{plain_type} ")")',)

    def __init__(self, root: OptionalOperand, others: Operands) -> None:
        self.root, self.others = root, others
        self.named = self.typed = [root, others]

    def read(self, reading: Reading) -> None:
        names, types = next(reading.parts) or ([], [])
        reading.names |= {self.root.name: names[:1], self.others.name: names[1:]}
        reading.types |= {self.root.name: types[:1], self.others.name: types[1:]}

    def write(self, op: Operation, p: Printer) -> str:
        if op[self.others]:
            return f"{p.values(op.operands)} : ({p.types(op.operands)})"
        return p.typed_values(op.operands) if op.operands else ""


def operand_indices(option: Attribute) -> Iterator[int]:
    """The parameters that the value of a pass's option refers to."""
    if reference := PARAM_OPERAND.of(option):
        yield reference[PARAM_INDEX].value
    elif isinstance(option, ArrayAttr):
        for item in option.items:
            yield from operand_indices(item)


@custom_directive(dialect)
class PassOptions(Element):
    """`{"a" = 1, "b" = [%p, true]}`, where each parameter is stored as its position."""

    rule = "pass_options"
    subrules = (
        'pass_options: "{" (pass_option ("," pass_option)*)? "}"',
        'pass_option: key "=" option_item',
        'option_list: "[" (option_item ("," option_item)*)? "]"',
        "?option_item: VALUE | option_list | literal | type | dict | symbol_path"
        ' | "unit" -> unit_attr',
        SYMBOL_PATH_RULE,
    )

    def __init__(self, options: Key[DictAttr], parameters: Operands) -> None:
        self.options, self.parameters = options, parameters

    def read(self, reading: Reading) -> None:
        names: list[Name] = []

        def stored(part: Any) -> Attribute:
            if isinstance(part, list):
                return ArrayAttr(tuple(map(stored, part)))
            if isinstance(part, Name):
                names.append(part)
                return PARAM_OPERAND(IntAttr(len(names) - 1))
            require(
                not PARAM_OPERAND.of(part), "the param_operand attribute is only for generic form"
            )
            return cast(Attribute, part)

        entries = next(reading.parts)
        options = {name: stored(part) for name, part in entries}
        require(len(options) == len(entries), "duplicate keys found in options dictionary")
        reading.op.set(self.options(DictAttr.of(options)))
        reading.names[self.parameters.name] = names

    def write(self, op: Operation, p: Printer) -> str:
        def spell(option: Attribute) -> str:
            if isinstance(option, ArrayAttr):
                return f"[{', '.join(map(spell, option.items))}]"
            index = next(operand_indices(option), None)
            return p.show(option) if index is None else op[self.parameters][index].name

        entries = list(op[self.options].entries)
        order = [index for _, option in entries for index in operand_indices(option)]
        if order != sorted(order):  # The parameters must be in the order of their types.
            entries.sort(key=lambda entry: next(operand_indices(entry[1]), -1))
        return f"{{{', '.join(f'{quote(name)} = {spell(option)}' for name, option in entries)}}}"
