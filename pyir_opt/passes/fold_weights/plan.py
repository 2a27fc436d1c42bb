"""Finds the ops that depend only on constants, and chooses the results to store. It reads no data.

Such an op is *known*. Where any other op reads its result, that result is either stored as a
constant, or its op stays and the same choice is made for the op's inputs. So a chain is judged by
its end, and one that widens a weight, scales it and narrows it again is folded whole.

The constants must not grow, which takes two checks:

1. A result may be no larger than its *credit*: the bytes of the weights behind it, at the narrowest
   point on the way. A broadcast or a widening exceeds that, even of a slice of a far larger weight.
2. Results that share a weight, as three slices do, must together be no larger than what they free.

Neither is asked of a *small* result that has no weight behind it, such as a mask. A weight that
stays for another reader frees nothing, so it gives credit only for small results.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping
from typing import NamedTuple

from pyir_opt.buffers.accesses import has_scalar_body, is_tensor, reads_elements
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import can_relocate
from pyir_opt.dialects.folds import FILLED_WITH, can_be_constant
from pyir_opt.ir import (
    ANY_EFFECT,
    Operation,
    ResourceAttr,
    Value,
    VectorType,
    constant_of,
    effect_of,
    splat_of,
    traits,
)
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.search import reachable
from pyir_opt.transforms.weights import is_weight, size_in_bytes

_LARGEST_SPLAT = 1 << 22
"""The interpreter writes a result out in full, so an op on a splat of more elements stays."""

_NOT_ENTERED = traits.GRAPH | traits.UNKNOWN | traits.FIXED_BODY | traits.ONE_KERNEL


class Credit(NamedTuple):
    """What the constants behind a value would pay for."""

    size: int = 0
    """The bytes of the weights. A scalar or a splat is not a weight."""
    splat: int = 0
    """The elements of the splat constants. A fill has none, and so never becomes a constant."""
    is_uniform: bool = True
    """Whether all of the value's elements are the same."""


class Group(NamedTuple):
    """Known ops that are linked by a value or a weight, and are computed together."""

    ops: list[Operation]
    """In the program's order. Some of them may also stay, for a result that is not stored."""
    inputs: Mapping[Operation, list[Value]]
    stored: dict[Value, Credit]
    weights: dict[Hashable, int]
    """The size of each weight that the ops read."""


def needs(user: Operation, value: Value) -> bool:
    """False if the user only overwrites the value, so that an empty tensor would do."""
    return bool(user.defn.traits & traits.SHAPE_ONLY) or reads_elements(user, value)


class Plan:
    def __init__(
        self, root: Operation, aliases: Aliases, small: int, declined: Container[Operation]
    ) -> None:
        """The ops in `declined` do not count as known."""
        self.small = small
        self.inputs: dict[Operation, list[Value]] = {}
        """The known ops in the program's order, each with the values that it or its body reads."""
        self.weight_of: dict[Value, Hashable] = {}
        """The data of each constant that is a weight. Several constants may name one blob."""
        self.credits: dict[Value, Credit] = {}
        self.stored: set[Value] = set()
        self.too_large: dict[Operation, str] = {}
        self._owner: dict[Operation, Operation] = {}
        """The known op that each op is, or is inside."""

        self._find_known(root, aliases, declined)
        self.going = set(self.inputs)
        """The known ops that nothing will need any more."""
        self._give_credit()
        self._choose()
        self._staying_weights = self._weights_that_stay()

    def _find_known(
        self, root: Operation, aliases: Aliases, declined: Container[Operation]
    ) -> None:
        known: set[Value] = set()
        for op in _ops_in_order(root):
            if op.defn.traits & traits.CONSTANT:
                if is_weight(op.result):
                    known.add(op.result)
                    self._note_constant(op.result)
            elif op.defn.traits & traits.UNSET:
                if not op.operands and op.defn.effects.pure:
                    known.update(op.results)
            elif op in declined or (inputs := _known_inputs(op, known)) is None:
                continue
            elif _is_foldable(op, aliases):
                self.inputs[op] = inputs
                self._owner |= dict.fromkeys(op.walk(), op)
                known.update(op.results)

    def _note_constant(self, value: Value) -> None:
        attr = constant_of(value)
        if is_tensor(value) and not splat_of(value):
            self.weight_of[value] = attr.resource if isinstance(attr, ResourceAttr) else attr
        elif is_tensor(value) and (count := value.type.count or 0) <= _LARGEST_SPLAT:
            self.credits[value] = Credit(splat=count)

    def _is_read(self, value: Value) -> bool:
        """Whether an op that stays needs the value."""
        staying = (user for user in value.users if self._owner.get(user) not in self.going)
        return any(needs(user, value) for user in staying)

    def _weights_that_stay(self) -> set[Hashable]:
        return {weight for value, weight in self.weight_of.items() if self._is_read(value)}

    def _give_credit(self) -> None:
        staying = self._weights_that_stay()
        for value, weight in self.weight_of.items():
            size = size_in_bytes(value.type)
            size = min(size, max(self.small, 1)) if weight in staying else size
            self.credits[value] = Credit(size, is_uniform=False)
        for op, inputs in self.inputs.items():
            credits = [self.credits[value] for value in inputs if value in self.credits]
            size = sum(credit.size for credit in credits)
            splat = max((credit.splat for credit in credits), default=0)
            is_uniform = all(credit.is_uniform for credit in credits) and _ignores_position(op)
            for result in filter(is_tensor, op.results):
                self.credits[result] = Credit(
                    min(size, size_in_bytes(result.type)),
                    min(splat, result.type.count or 0),
                    is_uniform,
                )

    def _choose(self) -> None:
        """Goes backwards, since an op that stays makes its inputs results that are read."""
        feeding: set[Value] = set()
        for op, inputs in reversed(self.inputs.items()):
            read = list(filter(self._is_read, op.results))
            if not all(self._may_store(op, value) for value in read):
                self.going.remove(op)
            elif not read and feeding.isdisjoint(op.results):
                self.going.remove(op)  # It is dead, and not this pass's to erase.
            else:
                self.stored.update(read)
            is_wanted = op in self.going or not feeding.isdisjoint(op.results)
            feeding.update(inputs if is_wanted else ())

    def _may_store(self, op: Operation, value: Value) -> bool:
        if not is_tensor(value):
            return True
        credit, size = self.credits[value], size_in_bytes(value.type)
        if credit.is_uniform:
            return 0 < (value.type.count or 0) <= credit.splat
        if size > (credit.size or self.small):
            freed = f"replace only {credit.size}" if credit.size else "replace no weight"
            self.too_large[op] = f"{value} would take {size} bytes, and {freed}"
        return op not in self.too_large

    def groups(self) -> Iterator[Group]:
        """Yields the ops that the stored values need, in groups that share no work or weight."""
        links: dict[Hashable, list[Hashable]] = defaultdict(list)
        ends = [op for op in self.inputs if not self.stored.isdisjoint(op.results)]
        for op in reachable(ends, self._makers):
            weights = [self.weight_of[x] for x in self.inputs[op] if x in self.weight_of]
            for other in (*self._makers(op), *weights):
                links[op].append(other)
                links[other].append(op)
        position = {op: index for index, op in enumerate(self.inputs)}
        done: set[Operation] = set()
        for end in ends:
            if end not in done:
                linked: Iterator[Hashable] = reachable([end], links.__getitem__)
                ops = [one for one in linked if isinstance(one, Operation)]
                done.update(ops)
                yield self._group(sorted(ops, key=position.__getitem__))

    def _makers(self, op: Operation) -> list[Operation]:
        return [value.op for value in self.inputs[op] if value.op and value.op in self.inputs]

    def _group(self, ops: list[Operation]) -> Group:
        stored = (value for op in ops for value in op.results if value in self.stored)
        read = (value for op in ops for value in self.inputs[op] if value in self.weight_of)
        return Group(
            ops,
            self.inputs,
            {value: self.credits.get(value, Credit()) for value in stored},
            {self.weight_of[value]: size_in_bytes(value.type) for value in read},
        )

    def decline_growth(self, group: Group) -> dict[Operation, str]:
        """If the group's large results outweigh what it frees, returns their ops, each with why."""
        sizes = {x: size_in_bytes(x.type) for x, one in group.stored.items() if not one.is_uniform}
        large = {value: size for value, size in sizes.items() if size > self.small}
        freed = sum(n for weight, n in group.weights.items() if weight not in self._staying_weights)
        if (total := sum(large.values())) <= freed:
            return {}
        reason = f"the results of its weights would take {total} bytes, and replace only {freed}"
        return {value.op: reason for value in large if value.op}


def _ops_in_order(parent: Operation) -> Iterator[Operation]:
    """Yields the reachable ops. A kernel counts as one op, since no constant belongs inside it."""
    for region in parent.regions:
        for block in reverse_postorder(region) if region.blocks else ():
            for op in block.ops:
                yield op
                is_entered = (
                    op.defn.traits & traits.SYMBOL_TABLE or not op.defn.traits & _NOT_ENTERED
                )
                if op.regions and is_entered and not has_scalar_body(op):
                    yield from _ops_in_order(op)


def _known_inputs(op: Operation, known: set[Value]) -> list[Value] | None:
    """The values that the op reads, if all are known. Of any other operand it needs the shape."""
    inputs = []
    for value in op.operands:
        is_shape = op.defn.traits & traits.SHAPE_ONLY and value is op.operands[0]
        if is_shape or not needs(op, value):
            if not can_be_constant(value.type):
                return None
        elif value in known:
            inputs.append(value)
        else:
            return None
    captures = op.captures() if op.regions and not _has_flow(op) else []
    return list(dict.fromkeys(inputs + captures)) if known.issuperset(captures) else None


def _has_flow(op: Operation) -> bool:
    """Whether it is a function, a loop or a branch, and not a kernel."""
    return bool(op.regions) and not (has_scalar_body(op) or op.defn.traits & traits.ONE_KERNEL)


def _is_foldable(op: Operation, aliases: Aliases) -> bool:
    """Whether constants could stand for the op, if a run shows that it passes its asserts."""
    types = op.result_types
    if not types or not all(can_be_constant(t) and not isinstance(t, VectorType) for t in types):
        return False
    if _has_flow(op) or op.defn.traits & (traits.READS_LOOP | traits.TERMINATOR):
        return False
    if effect_of(op) == ANY_EFFECT or any(inner.defn.effects.needs_runner for inner in op.walk()):
        return False
    return all(can_relocate(aliases, result) for result in op.results if is_tensor(result))


def _ignores_position(op: Operation) -> bool:
    """Whether each element of a result is made in the same way, wherever it lies."""
    if has_scalar_body(op) and op.defn.effects.written:
        return not any(inner.defn.traits & traits.READS_LOOP for inner in op.walk())
    is_filled = FILLED_WITH.of(op) or op.name == "tensor.splat"
    return bool(is_filled or op.defn.traits & (traits.ELEMENTWISE | traits.VIEW))
