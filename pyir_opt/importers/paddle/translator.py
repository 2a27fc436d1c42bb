"""Converts nodes in order, and keeps track of the tensor that each Paddle value id stands for.

In Paddle an op such as `relu_` overwrites its operand. Here tensors are values, so it becomes the
plain op, and from then on the operand's id stands for the result.

Paddle's `if` and `while` become `scf.if` and `scf.while`. An in-place op inside one may overwrite a
value from outside. That value becomes one more result, and in a loop also one more carried value.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyir_opt.dialects import scf
from pyir_opt.importers.paddle import ops  # noqa: F401  (it fills the table of converters)
from pyir_opt.importers.paddle.converters import PaddleValue, convert, converter_of, tensor_in
from pyir_opt.importers.paddle.document import ABSENT, UINT8, Body, Definition, Node
from pyir_opt.importers.paddle.ops.arithmetic import INTEGER_TO_FLOAT_OPS
from pyir_opt.importers.paddle.structured import build_loop, cast_to_types, inside, join_types
from pyir_opt.importers.paddle.tensors import Tensor
from pyir_opt.ir import (
    I1,
    Block,
    Invalid,
    IRError,
    Origin,
    Region,
    Type,
    compatible_shapes,
    require,
)
from pyir_opt.ir.builder import Builder


class Translator:
    def __init__(self, block: Block) -> None:
        self.builder = Builder(block)
        self._values: ChainMap[int, PaddleValue | str] = ChainMap()
        """The value of each id. A string in its place says why it cannot be read."""
        self._overwritten: dict[int, int] = {}
        """Maps the result of an in-place op to the id that first named the same buffer."""
        self._loop_types: dict[Origin, list[Type]] = {}
        """The carried types of each loop, kept for when an outer loop's body is built again."""

    def read(self, id: int) -> PaddleValue | None:
        if id == ABSENT:
            return None
        value = self._values.get(self._buffer(id), f"value {id}, which is not defined before it")
        if isinstance(value, str):
            raise Invalid(f"reads {value}")
        return value

    def tensors(self, ids: Sequence[int]) -> list[Tensor]:
        return [tensor_in(self.read(id)) for id in ids]

    def write(self, id: int, value: PaddleValue | str) -> None:
        self._values[self._buffer(id)] = value

    def _buffer(self, id: int) -> int:
        return self._overwritten.get(id, id)

    def _overwritten_in(self, bodies: Sequence[Body]) -> list[int]:
        """Returns the ids of the values from outside that these bodies overwrite."""
        found = []
        for node in (node for body in bodies for node in body.nodes):
            found += [*_overwritten_by(node), *self._overwritten_in(node.bodies)]
        return [id for id in dict.fromkeys(map(self._buffer, found)) if id in self._values]

    @contextmanager
    def _scope(self) -> Iterator[None]:
        """Opens the scope of a region. Values that are written in it are forgotten at its end."""
        self._values = self._values.new_child()
        yield
        self._values = self._values.parents

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Gives this node's location to the ops that are built, and to any error."""
        self.builder.origin = node.origin
        try:
            yield
        except Invalid as fault:
            raise node.error(fault) from None

    def translate(self, node: Node) -> None:
        with self.at(node):
            if node.name == "if":
                self._branch(node)
            elif node.name == "while":
                self._loop(node)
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
        for id, stated in zip(_overwritten_by(node), node.results, strict=False):
            self._overwritten[stated.id] = self._buffer(id)
        for index, stated in enumerate(node.results):
            result = results[index] if index < len(results) else None
            if isinstance(result, Tensor):
                result = _checked_result(result, stated, node)
            missing = f"result #{index} of '{node.name}', which is not computed"
            self.write(stated.id, missing if result is None else result)

    def _branch(self, node: Node) -> None:
        builder = self.builder
        require(
            len(node.operands) == 1 and len(node.bodies) == 2, "needs a condition and 2 regions"
        )
        condition, outer = (
            self.tensors(node.operands)[0].extract(I1),
            self._overwritten_in(node.bodies),
        )
        blocks, yields = [Block(), Block()], []
        for body, block in zip(node.bodies, blocks, strict=True):
            with inside(builder, block), self._scope():
                yields.append(self._build_body(body, len(node.results)) + self.tensors(outer))
        ids, pairs, types = [], [], []
        for id, a, b in zip([one.id for one in node.results] + outer, *yields, strict=True):
            if type := join_types(a.value.type, b.value.type):
                ids.append(id)
                pairs.append((a, b))
                types.append(type)
            else:  # Paddle makes up a value for a variable that only one branch sets
                self.write(id, f"a result of 'if' that is '{a.value.type}' or '{b.value.type}'")
        for side, block in enumerate(blocks):
            with inside(builder, block):
                builder.build(scf.yield_, cast_to_types([pair[side] for pair in pairs], types))
        op = builder.build(scf.if_, condition, types=types, regions=[*map(Region, blocks)])
        for id, result in zip(ids, op.results, strict=True):
            result.name = "%if"
            self.write(id, Tensor(builder, result))

    def _loop(self, node: Node) -> None:
        require(node.operands and len(node.bodies) == 1, "needs a condition and 1 region")
        body, outer = node.bodies[0], self._overwritten_in(node.bodies)
        counts = {len(node.operands) - 1, len(body.args), len(node.results)}
        require(len(counts) == 1, "needs an argument and a result for each carried value")

        def iterate(*carried: Tensor) -> list[Tensor]:
            with self._scope():
                for id, value in zip([one.id for one in body.args] + outer, carried, strict=True):
                    self.write(id, value)
                return self._build_body(body, len(node.operands)) + self.tensors(outer)

        first = self.tensors(node.operands + outer)
        results = build_loop(first, iterate, self._loop_types.get(node.origin, ()))
        self._loop_types[node.origin] = [result.value.type for result in results]
        for id, result in zip([one.id for one in node.results] + outer, results, strict=True):
            self.write(id, result)

    def _build_body(self, body: Body, count: int) -> list[Tensor]:
        """Builds the ops of a region, and returns the values that it yields."""
        nodes = body.nodes
        yielded = nodes[-1].operands if nodes and nodes[-1].name == "yield" else None
        require(len(yielded or ()) == count, f"needs a region that yields {count} values")
        for node in nodes if yielded is None else nodes[:-1]:
            self.translate(node)
        return self.tensors(yielded or ())


def _overwritten_by(node: Node) -> list[int]:
    converter = converter_of(node)
    if converter is None or converter.overwrites is None or not node.name.endswith("_"):
        return []
    return node.operands[converter.overwrites : converter.overwrites + 1]


def _checked_result(result: Tensor, stated: Definition, node: Node) -> Tensor:
    """Checks a result against the type in the file, wraps a `uint8` around, and names it.

    The result keeps its inferred type, since Paddle's describes only a loop's first iteration.
    """
    type = result.value.type
    mismatch = f"gives '{type}', but the file says '{stated.type or 'a list'}'"
    if stated.type is None or not compatible_shapes(stated.type, type):
        raise Invalid(mismatch)
    require(stated.type.element is type.element or node.name in INTEGER_TO_FLOAT_OPS, mismatch)
    if stated.element is UINT8 and not result.is_float:
        result = result & 0xFF
    if result.value.op and result.value.op.origin is node.origin:
        result.value.name = f"%{node.name.removeprefix('builtin.').removesuffix('_')}"
    return result
