"""New tensors for the ops that give up a destination, made of what the block already has."""

from __future__ import annotations

from collections.abc import Hashable

from pyir_opt.analysis.choices import Choices, is_computed_in_vain
from pyir_opt.analysis.destinations import Destinations, writer_of
from pyir_opt.analysis.uses import is_unset
from pyir_opt.ir import INDEX, Block, DictAttr, IntAttr, Memo, Operation, Type, Value, traits
from pyir_opt.rewrite.rewriter import Rewriter

_INGREDIENT = traits.CONSTANT | traits.SHAPE_ONLY | traits.UNSET
_OPAQUE = traits.ISOLATED | traits.UNKNOWN


def _key(op: Operation) -> Hashable:
    return op.defn, op.attrs, op.result_types, *op.operands


def _ingredients(block: Block) -> dict[Hashable, Operation]:
    return {_key(op): op for op in reversed(block.ops) if op.defn.traits & _INGREDIENT}


class Blanks:
    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self._destinations = Destinations()
        self._ingredients = Memo(_ingredients)

    def release(self, result: Value) -> None:
        """Have a result written into a new tensor instead of its open destination."""
        op, position = writer_of(result)
        self.rw.set_operand(op, position, self.like(op.operands[position], op))

    def like(self, value: Value, user: Operation) -> Value:
        """A tensor with the value's type and extents, and no elements yet."""
        from pyir_opt.dialects import arith, tensor  # a module without destinations needs neither

        first = self._destinations.shape_root(value)
        if not (first.block and first.type is value.type):
            first = value
        if is_unset(first):
            return first
        sizes = []
        for axis, extent in enumerate(first.type.shape):
            if extent is None:
                number = DictAttr.of([arith.VALUE(IntAttr(axis, INDEX))])
                index = self._place(Operation(arith.constant, [], [INDEX], number), user)
                sizes.append(self._place(Operation(tensor.dim, [first, index], [INDEX]), user))
        return self._place(Operation(tensor.empty, sizes, [value.type]), user)

    def of_type(self, type: Type, user: Operation) -> Value:
        """One of a static shape."""
        from pyir_opt.dialects import tensor

        return self._place(Operation(tensor.empty, [], [type]), user)

    def _place(self, op: Operation, user: Operation) -> Value:
        """The result of the op, or of an equal one, before the user. `cse` finds nothing to do."""
        assert user.block
        key = _key(op)
        equal = self._equal_outside(user, key) or self._equal_in(user.block, key)
        if not equal:
            op.origin, self._ingredients[user.block][key] = user.origin, op
            return self.rw.before(user).insert(op).result
        op.erase()
        if equal.block is user.block and equal.order > user.order:
            self.rw.before(user).move(equal)
        return equal.result

    def _equal_in(self, block: Block, key: Hashable) -> Operation | None:
        equal = self._ingredients[block].get(key)  # it may have been moved or edited since
        return equal if equal and equal.block is block and _key(equal) == key else None

    def _equal_outside(self, user: Operation, key: Hashable) -> Operation | None:
        """Before one of the loops or branches around the user."""
        holder = user.parent
        while holder and holder.block and not holder.defn.traits & _OPAQUE:
            if (equal := self._equal_in(holder.block, key)) and equal.order < holder.order:
                return equal
            holder = holder.parent
        return None


def release_needless(rw: Rewriter, choices: Choices) -> bool:
    """Erase the ops that only give others a buffer. Returns whether there were any."""
    blanks, found = Blanks(rw), False
    for result, over in reversed(choices.items()):  # each may leave an earlier one needless
        if result.block and is_computed_in_vain(over):
            blanks.release(result)
            assert result.op
            rw.commit("erase-needless-op", result.op, f"no longer needs {over!r} for its buffer")
            found = True
    return found
