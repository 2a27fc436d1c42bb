"""Turns nodes into ops, one after another, and keeps track of what each Paddle value holds.

In Paddle an op such as `relu_` overwrites its operand. Here tensors are values, so it becomes the
plain op, and from then on the operand's id stands for the result.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyir_opt.importers.paddle import ops  # noqa: F401  (it fills the table of converters)
from pyir_opt.importers.paddle.converters import Held, convert, converter_of, tensor_in
from pyir_opt.importers.paddle.document import ABSENT, UINT8, Body, Node, Slot
from pyir_opt.importers.paddle.ops.arithmetic import GIVE_FLOATS
from pyir_opt.importers.paddle.regions import Regions
from pyir_opt.importers.paddle.tensors import Tensor
from pyir_opt.ir import Block, Invalid, IRError, compatible_shapes, require
from pyir_opt.ir.builder import Builder


class Translator:
    def __init__(self, block: Block) -> None:
        self.builder = Builder(block)
        self._held: ChainMap[int, Held | str] = ChainMap()
        """By id. A string says why a value cannot be read."""
        self._overwritten: dict[int, int] = {}
        """For the result of an op in place, the first id of the same buffer."""
        self._regions = Regions(self)

    def read(self, id: int) -> Held | None:
        if id == ABSENT:
            return None
        held = self._held.get(self._buffer(id), f"value {id}, which is not defined before it")
        if isinstance(held, str):
            raise Invalid(f"reads {held}")
        return held

    def tensors(self, ids: Sequence[int]) -> list[Tensor]:
        return [tensor_in(self.read(id)) for id in ids]

    def write(self, id: int, held: Held | str) -> None:
        self._held[self._buffer(id)] = held

    def _buffer(self, id: int) -> int:
        return self._overwritten.get(id, id)

    def overwritten_in(self, bodies: Sequence[Body]) -> list[int]:
        """The values from outside that ops in these bodies overwrite."""
        found = []
        for node in (node for body in bodies for node in body.nodes):
            found += [*_overwritten_by(node), *self.overwritten_in(node.bodies)]
        return [id for id in dict.fromkeys(map(self._buffer, found)) if id in self._held]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is written inside is forgotten afterwards."""
        self._held = self._held.new_child()
        yield
        self._held = self._held.parents

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Ops that are built, and faults that are found, belong to this node."""
        self.builder.origin = node.origin
        try:
            yield
        except Invalid as fault:
            raise node.error(fault) from None

    def translate(self, node: Node) -> None:
        with self.at(node):
            if node.name == "if":
                self._regions.branch(node)
            elif node.name == "while":
                self._regions.loop(node)
            else:
                self._convert(node)

    def _convert(self, node: Node) -> None:
        converter = converter_of(node)
        if converter is None:
            raise Invalid("is not supported")
        operands = [self.read(id) for id in node.operands]
        try:
            results = convert(converter, node, operands, self.builder)
        except IRError as refusal:
            raise Invalid(f"cannot be imported: {refusal.diagnostic.message}") from None
        for id, slot in zip(_overwritten_by(node), node.results, strict=False):
            self._overwritten[slot.id] = self._buffer(id)
        for index, slot in enumerate(node.results):
            result = results[index] if index < len(results) else None
            if isinstance(result, Tensor):
                result = _as_stated(result, slot, node)
            lack = f"result #{index} of '{node.name}', which is not computed"
            self.write(slot.id, lack if result is None else result)


def _overwritten_by(node: Node) -> list[int]:
    converter = converter_of(node)
    if converter is None or converter.overwrites is None or not node.name.endswith("_"):
        return []
    return node.operands[converter.overwrites : converter.overwrites + 1]


def _as_stated(result: Tensor, slot: Slot, node: Node) -> Tensor:
    """Types are inferred afresh, since Paddle's describe only the first turn of a loop."""
    type = result.value.type
    fits = slot.type and compatible_shapes(slot.type, type)
    fits = fits and slot.type and (slot.type.element is type.element or node.name in GIVE_FLOATS)
    require(fits, f"gives '{type}', but the file says '{slot.type or 'a list'}'")
    if slot.element is UINT8 and not result.is_float:
        result = result & 0xFF
    if result.value.op and result.value.op.origin is node.origin:
        result.value.name = f"%{node.name.removeprefix('builtin.').removesuffix('_')}"
    return result
