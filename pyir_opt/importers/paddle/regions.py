"""Converts Paddle's `if` and `while` to `scf.if` and `scf.while`.

An in-place op inside a region may overwrite a value from outside it. Each such value becomes one
more result of the `scf` op, and in a loop also one more carried value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyir_opt.dialects import scf
from pyir_opt.importers.paddle.document import Body, Node
from pyir_opt.importers.paddle.structured import build_loop, cast_to_types, inside, join_types
from pyir_opt.importers.paddle.tensors import Tensor
from pyir_opt.ir import I1, Block, Origin, Region, Type, require

if TYPE_CHECKING:
    from pyir_opt.importers.paddle.translator import Translator


class Regions:
    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self._loop_types: dict[Origin, list[Type]] = {}
        """The carried types of each loop. They are kept so that, when an outer loop's body is
        built again, its inner loops need not find their types again."""

    def branch(self, node: Node) -> None:
        t, builder = self._translator, self._translator.builder
        require(
            len(node.operands) == 1 and len(node.bodies) == 2, "needs a condition and 2 regions"
        )
        condition, outer = t.tensors(node.operands)[0].extract(I1), t.overwritten_in(node.bodies)
        blocks, yields = [Block(), Block()], []
        for body, block in zip(node.bodies, blocks, strict=True):
            with inside(builder, block), t.scope():
                yields.append(self._build_body(body, len(node.results)) + t.tensors(outer))
        ids, pairs, types = [], [], []
        for id, a, b in zip([one.id for one in node.results] + outer, *yields, strict=True):
            if type := join_types(a.value.type, b.value.type):
                ids.append(id)
                pairs.append((a, b))
                types.append(type)
            else:  # Paddle makes up a value for a variable that only one branch sets
                t.write(id, f"a result of 'if' that is '{a.value.type}' or '{b.value.type}'")
        for side, block in enumerate(blocks):
            with inside(builder, block):
                builder.build(scf.yield_, cast_to_types([pair[side] for pair in pairs], types))
        op = builder.build(scf.if_, condition, types=types, regions=[*map(Region, blocks)])
        for id, result in zip(ids, op.results, strict=True):
            result.name = "%if"
            t.write(id, Tensor(builder, result))

    def loop(self, node: Node) -> None:
        t = self._translator
        require(node.operands and len(node.bodies) == 1, "needs a condition and 1 region")
        body, outer = node.bodies[0], t.overwritten_in(node.bodies)
        counts = {len(node.operands) - 1, len(body.args), len(node.results)}
        require(len(counts) == 1, "needs an argument and a result for each carried value")

        def iterate(*carried: Tensor) -> list[Tensor]:
            with t.scope():
                for id, value in zip([one.id for one in body.args] + outer, carried, strict=True):
                    t.write(id, value)
                return self._build_body(body, len(node.operands)) + t.tensors(outer)

        first = t.tensors(node.operands + outer)
        results = build_loop(first, iterate, self._loop_types.get(node.origin, ()))
        self._loop_types[node.origin] = [result.value.type for result in results]
        for id, result in zip([one.id for one in node.results] + outer, results, strict=True):
            t.write(id, result)

    def _build_body(self, body: Body, count: int) -> list[Tensor]:
        """Builds the ops of a region, and returns the values that it yields."""
        nodes = body.nodes
        yielded = nodes[-1].operands if nodes and nodes[-1].name == "yield" else None
        require(len(yielded or ()) == count, f"needs a region that yields {count} values")
        for node in nodes if yielded is None else nodes[:-1]:
            self._translator.translate(node)
        return self._translator.tensors(yielded or ())
