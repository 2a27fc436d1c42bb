"""Folds the chains around an `nn.matmul` into its settings.

A transpose of the last two axes toggles a flag. A broadcast of batch axes is dropped, since the
product broadcasts those by itself. A scale becomes `scale_a`, `scale_b` or `alpha`, which the
product applies just where the scale stood, so every bit stays. Scales that may move are instead
gathered in `alpha`.

Casts, identities and scales that stay work on each element alone, so a transpose or a broadcast can
be folded from behind them. They are then built anew, in the other layout.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyir_opt.dialects import nn
from pyir_opt.ir import FloatType, Operation, Shape, TensorType, Value, number_attr
from pyir_opt.ir.interfaces import VARIANTS
from pyir_opt.passes.fold_matmul import scales
from pyir_opt.passes.fold_matmul.context import Context, only_user
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.members import uniform_number

_RESULT = 2
"""The sides of a product are numbered: its two inputs, and then its result."""
_FLAGS = (nn.TRANS_A, nn.TRANS_B, nn.TRANS_OUT)
_SCALES = (nn.SCALE_A, nn.SCALE_B, nn.ALPHA)


def fold_product(product: Operation, rw: Rewriter, context: Context) -> None:
    if context.moves_scales(product.result.type.element):
        _gather_own_scales(product, rw)
    for side in range(3):
        chain = _Chain(product, side, context)
        for reason in chain.follow():
            rw.remark(product, f"not folded: {reason}")
        if chain.folded:
            names = ", ".join(f"{op.result}" for op in chain.folded)
            host = chain.rewrite(rw)
            for op in (*chain.folded, product):
                if op is not host:
                    rw.absorb(host, op)
            rw.commit("fold-into-flags", product, f"folded {names}")


def _gather_own_scales(product: Operation, rw: Rewriter) -> None:
    element = product.result.type.element
    if product[nn.SCALE_A] == product[nn.SCALE_B] == 1 or scales.overflows_easily(element):
        return
    factors = [number_attr(product[setting], element).value for setting in _SCALES]
    if alpha := scales.gather(factors, element):
        rw.set_attrs(product, product.attrs.updated(nn.SCALE_A(1), nn.SCALE_B(1), nn.ALPHA(alpha)))
        rw.commit("gather-scales", product, "moved the inputs' scales into alpha")


class _Member(NamedTuple):
    op: Operation
    source: Value
    constant: float | None = None
    """The number that a scale multiplies or divides by."""


def _read_member(op: Operation) -> _Member | None:
    plain = op.defn.plain
    if plain is nn.scale:
        return _Member(op, op[nn.INPUT], number_attr(op[nn.SCALE], op.result.type.element).value)
    if plain in (nn.transpose, nn.broadcast_to, nn.cast, nn.identity):
        return _Member(op, op[nn.INPUT])
    # Multiplying or dividing by a tensor that has one number everywhere is a scale too.
    if plain is nn.mul or (plain is nn.div and isinstance(op.result.type.element, FloatType)):
        if number := _number_in(op[nn.RHS]):
            return _Member(op, op[nn.LHS], number)
        if plain is nn.mul and (number := _number_in(op[nn.LHS])):
            return _Member(op, op[nn.RHS], number)
    return None


def _number_in(value: Value) -> float | None:
    if full := value.made_by(nn.full):
        return number_attr(full[nn.VALUE], value.type.element).value
    return uniform_number(value)


class _Chain:
    """The chain on one side of a product, and the settings that folding it gives.

    Each `_fold_*` method updates the settings, or else returns the reason why it cannot.
    """

    def __init__(self, product: Operation, side: int, context: Context) -> None:
        self.product, self.side, self.context = product, side, context
        self.element = product.result.type.element
        self.flag = product[_FLAGS[side]]
        self.factors = {setting: product[setting] for setting in _SCALES}
        self.members: list[_Member] = []
        """The members met so far, from the product outwards."""
        self.folded: dict[Operation, None] = {}
        self.crossed: list[Operation] = []
        """The casts and scales that stay. A scale behind them would have to cross them."""

    def follow(self) -> Iterator[str]:
        """Folds all the members that it can, and yields the reasons why others stay."""
        is_shared = False
        for member in self._members_after() if self.side == _RESULT else self._members_before():
            self.members.append(member)
            op, source, result = member.op, member.source.type, member.op.result.type
            is_shared = is_shared or (self.side != _RESULT and not only_user(op.result))
            if op.defn.plain in (nn.cast, nn.identity):
                if source.shape != result.shape:
                    return
                if source is not result:
                    self.crossed.append(op)
                continue
            may_pass = False
            if op.defn is nn.transpose:
                reason = self._fold_transpose(op)
            elif op.defn is nn.broadcast_to:
                reason = self._fold_broadcast(op)
            elif op.defn.plain is nn.scale and op[nn.BIAS]:
                reason = "has a bias"
            elif source is not result:
                reason = "changes the type too"
            else:
                reason = self._fold_scale(member)
                may_pass = not is_shared  # A copy of a shared scale would make it run twice.
            if not reason:
                self.folded[op] = None
                continue
            yield f"{op.result} {reason}"
            if not may_pass:
                return
            self.crossed.append(op)

    def _members_before(self) -> Iterator[_Member]:
        value = self.product.operands[self.side]
        while value.op and (member := _read_member(value.op)):
            value = member.source
            if not self.context.may_reach(value, self.product, len(self.members)):
                return
            yield member

    def _members_after(self) -> Iterator[_Member]:
        value = self.product.result
        while (user := only_user(value)) and (member := _read_member(user)):
            is_member = member.source is value and user.defn is not nn.broadcast_to
            if not is_member or self.context.shapes.may_fail(user):
                return
            yield member
            value = user.result

    def _fold_transpose(self, op: Operation) -> str | None:
        source = op[nn.INPUT].type
        if op[nn.PERM] != _swapped(range(source.rank)):
            return "does not swap just the last two axes"
        if op.result.type.shape != _swapped(source.shape):
            return "checks an extent"
        self.flag = not self.flag
        return None

    def _fold_broadcast(self, op: Operation) -> str | None:
        """The product stretches the same axes by itself, if its other operand has them."""
        old, new = op[nn.INPUT].type.shape, op.result.type.shape
        pair = op.result, self.product.operands[1 - self.side]
        other, result = pair[1].type.shape, self.product.result.type.shape
        if len(old) < 2 or not all(map(_is_unstretched, old[-2:], new[-2:])):
            return "stretches more than batch axes"
        for axis in range(-len(new), -2):
            has_axis = -axis <= len(old)
            if has_axis and _is_unstretched(old[axis], new[axis]):
                continue
            stretches = not has_axis or old[axis] == 1
            supplied = -axis <= len(other) and (other[axis] != 1 or new[axis] == 1)
            if not (stretches and supplied):
                return "gives the result its shape"
            # The product compared the two extents. Afterwards only its result's type is checked.
            sizes = {self.context.shapes.extents(x, self.product, before=True)[axis] for x in pair}
            if len(sizes) > 1 and new[axis] != 1 and not (new[axis] and new[axis] == result[axis]):
                return "has an extent that the product checks"
        return None

    def _fold_scale(self, member: _Member) -> str | None:
        """Gathers the scale in `alpha` if it may move, and else applies it where it stands."""
        op, _, constant = member
        assert constant is not None
        divides, setting = op.defn.plain is nn.div, _SCALES[self.side]
        factor = 1 / constant if divides else constant
        reason = self._fold_into_alpha(factor)
        is_exact = not divides or scales.is_power_of_two(constant)
        if not (reason and is_exact and not self.crossed and self.factors[setting] == 1):
            return reason
        if scales.gather([factor], self.element) is None:
            return f"is no normal number of {self.element}"
        # The number stays as it was written, since the product rounds it as `nn.scale` did.
        self.factors[setting] = op[nn.SCALE] if op.defn.plain is nn.scale else factor
        return None

    def _fold_into_alpha(self, factor: float) -> str | None:
        element = self.element
        if not self.context.moves_scales(element):
            return "would round differently elsewhere, which needs scale=true"
        for op in self.crossed:
            is_input_cast = self.side != _RESULT and op.defn.plain is nn.cast
            if not (
                is_input_cast and scales.widens(op[nn.INPUT].type.element, op.result.type.element)
            ):
                return f"is a scale, which cannot cross {op.result}"
        if self.side != _RESULT and scales.overflows_easily(element):
            return f"may be what keeps the sums within {element}"
        alpha = scales.gather([number_attr(self.factors[nn.ALPHA], element).value, factor], element)
        if alpha is None:
            return f"would take alpha out of the range of {element}"
        self.factors[nn.ALPHA] = alpha
        return None

    def rewrite(self, rw: Rewriter) -> Operation:
        """Returns the product, which is a new op if its result changes."""
        product, members = self.product, self.members
        while members[-1].op not in self.folded:
            members.pop()
        last, kept = members[-1], [member for member in members if member.op not in self.folded]
        factors = [setting(factor) for setting, factor in self.factors.items()]
        attrs = product.attrs.updated(_FLAGS[self.side](self.flag), *factors)
        rw.before(product)
        if self.side != _RESULT:
            rw.set_operand(product, self.side, _build_copies(rw, last.source, kept[::-1]))
            rw.set_attrs(product, attrs)
            return product
        type = last.op.result.type.with_element(self.element)
        new = rw.build(nn.matmul, *product.operands, types=[type], attrs=attrs)
        rw.replace(last.op, [_build_copies(rw.before(last.op), new.result, kept)])
        # An op with a run-time check is never dead, but the new product makes the same checks.
        for op in reversed([product, *(member.op for member in members[:-1])]):
            if not op.is_used:
                rw.erase(op)
        return new


def _build_copies(rw: Rewriter, value: Value, members: Sequence[_Member]) -> Value:
    """Applies these casts and scales to another value. No copy works in place."""
    for op, _, constant in members:
        variant = VARIANTS.of(op)
        defn, attrs = (variant and variant(op, None)) or (op.defn, op.attrs)
        element, operands = op.result.type.element, [value]
        if defn in (nn.mul, nn.div):
            assert constant is not None
            number = [nn.VALUE(constant), nn.SHAPE(())]
            operands.append(rw.build(nn.full, types=[TensorType((), element)], attrs=number).result)
        type = TensorType(value.type.shape, element)
        value = rw.build(defn, *operands, types=[type], attrs=attrs).result
    return value


def _is_unstretched(old: int | None, new: int | None) -> bool:
    return old == new or (old is None and new != 1)


def _swapped(items: Sequence[int | None]) -> Shape:
    return (*items[:-2], items[-1], items[-2])
