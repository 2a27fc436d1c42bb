"""On `nn`: transposes become a product's flags, scales its settings, and batch broadcasts go.

The product applies a scale where it stood, as `scale_a`, `scale_b` or `alpha`, so every bit stays.
Where scales may move, they gather in `alpha` instead.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyir_opt.buffers.legality import can_read
from pyir_opt.dialects import nn
from pyir_opt.ir import FloatType, Operation, Shape, TensorType, Value, number_attr
from pyir_opt.ir.interfaces import VARIANTS
from pyir_opt.passes.fold_matmul import scales
from pyir_opt.passes.fold_matmul.context import Context, only_user
from pyir_opt.passes.fold_matmul.members import uniform_number
from pyir_opt.rewrite import Rewriter

_KEPT = (nn.cast, nn.identity)
_LAYOUTS = (nn.transpose, nn.broadcast_to, *_KEPT)
_FLAGS = (nn.TRANS_A, nn.TRANS_B, nn.TRANS_OUT)
_SCALES = (nn.SCALE_A, nn.SCALE_B, nn.ALPHA)
_RESULT = 2
"""The side after the two inputs."""


class _Member(NamedTuple):
    op: Operation
    source: Value
    constant: float | None = None
    """What a scale multiplies or divides by."""


def _read_member(op: Operation) -> _Member | None:
    """A product with a tensor that has one number everywhere is a scale too."""
    plain = op.defn.plain
    if plain is nn.scale:
        return _Member(op, op.operands[0], number_attr(op[nn.SCALE], op.result.type.element).value)
    if plain in _LAYOUTS:
        return _Member(op, op.operands[0])
    if plain is nn.mul:
        for source, other in (op.operands, op.operands[::-1]):
            if number := _number_in(other):
                return _Member(op, source, number)
    divides_floats = plain is nn.div and isinstance(op.result.type.element, FloatType)
    if divides_floats and (number := _number_in(op.operands[1])):
        return _Member(op, op.operands[0], number)
    return None


def _number_in(value: Value) -> float | None:
    if full := value.made_by(nn.full):
        return number_attr(full[nn.VALUE], value.type.element).value
    return uniform_number(value)


def fold_product(product: Operation, rw: Rewriter, context: Context) -> None:
    if context.moves_scales(product.result.type.element):
        _gather_own_scales(product, rw)
    for side in range(3):
        walk = _Walk(product, side, context)
        for reason in walk.follow():
            rw.remark(product, f"not folded: {reason}")
        if walk.absorbed:
            names = ", ".join(f"{member.op.result}" for member in walk.absorbed)
            walk.apply(rw)
            rw.commit("fold-into-flags", product, f"folded {names}")


def _gather_own_scales(product: Operation, rw: Rewriter) -> None:
    element = product.result.type.element
    if product[nn.SCALE_A] == product[nn.SCALE_B] == 1 or scales.overflows_easily(element):
        return
    factors = [number_attr(product[setting], element).value for setting in _SCALES]
    if alpha := scales.gather(factors, element):
        rw.set_attrs(product, product.attrs.updated(nn.SCALE_A(1), nn.SCALE_B(1), nn.ALPHA(alpha)))
        rw.commit("gather-scales", product, "moved the inputs' scales into alpha")


def _why_no_scale(member: _Member) -> str | None:
    op = member.op
    if op.defn.plain is nn.scale and op[nn.BIAS]:
        return "has a bias"
    return None if member.source.type is op.result.type else "changes the type too"


class _Walk:
    """Away from a product, along one input or its result."""

    def __init__(self, product: Operation, side: int, context: Context) -> None:
        self.product, self.side, self.context = product, side, context
        self.flag = product[_FLAGS[side]]
        self.factors = {setting: product[setting] for setting in _SCALES}
        self.absorbed: list[_Member] = []
        self.kept: list[_Member] = []
        """The casts, identities and scales that lie between the product and what it absorbs."""

    def follow(self) -> list[str]:
        """Absorb what can be absorbed, and say why other members cannot."""
        reasons: list[str] = []
        passed: list[_Member] = []
        crossed: list[Operation] = []  # the casts and scales that stay, nearest first
        is_shared = False
        for member in self._members():
            op, source, result = member.op, member.source.type, member.op.result.type
            is_shared = is_shared or (self.side != _RESULT and not only_user(op.result))
            if op.defn.plain in _KEPT:
                if source.shape != result.shape:
                    break
                if source.element is not result.element:
                    crossed.append(op)
                passed.append(member)
                continue
            if op.defn is nn.transpose:
                reason = self._transpose(op)
            elif op.defn is nn.broadcast_to:
                reason = self._broadcast(op)
            elif not (reason := _why_no_scale(member)):
                reason = self._scale(member, crossed)
                # A transpose behind a scale that stays can still go, unless the scale would then
                # run twice.
                if reason and not is_shared:
                    reasons.append(f"{op.result} {reason}")
                    crossed.append(op)
                    passed.append(member)
                    continue
            if reason:
                return [*reasons, f"{op.result} {reason}"]
            self.absorbed.append(member)
            self.kept += passed
            passed.clear()
        return reasons

    def _members(self) -> Iterator[_Member]:
        if self.side == _RESULT:
            value = self.product.result
            while (user := only_user(value)) and (member := _read_member(user)):
                if member.source is not value or user.defn is nn.broadcast_to:
                    return
                if self.context.shapes.may_fail(user):
                    return
                yield member
                value = user.result
        else:
            value, depth = self.product.operands[self.side], 0
            while value.op and (member := _read_member(value.op)):
                value, depth = member.source, depth + 1
                is_gone = not can_read(self.context.aliases, value, self.product)
                if is_gone or not self.context.may_walk_on(depth):
                    return
                yield member

    def _transpose(self, op: Operation) -> str | None:
        source = op.operands[0].type
        if op[nn.PERM] != _swapped(range(source.rank)):
            return "does not swap just the last two axes"
        if op.result.type.shape != _swapped(source.shape):
            return "checks an extent"
        self.flag = not self.flag
        return None

    def _scale(self, member: _Member, crossed: Sequence[Operation]) -> str | None:
        """Gathers the scale in `alpha` if it may move, and else applies it where it stands."""
        assert member.constant is not None
        op, element = member.op, self.product.result.type.element
        divides = op.defn.plain is nn.div
        factor = 1 / member.constant if divides else member.constant
        reason: str | None = "would round differently elsewhere, which needs scale=true"
        if self.context.moves_scales(element):
            reason = self._move(factor, crossed)
        setting = _SCALES[self.side]
        is_exact = not divides or scales.is_power_of_two(member.constant)
        if reason and is_exact and not crossed and self.factors[setting] == 1:
            if scales.gather([factor], element) is None:
                return f"is no ordinary number of {element}"
            # The number stays as it was written: the product rounds it as `nn.scale` did.
            self.factors[setting] = op[nn.SCALE] if op.defn.plain is nn.scale else factor
            return None
        return reason

    def _move(self, factor: float, crossed: Sequence[Operation]) -> str | None:
        element = self.product.result.type.element
        for op in crossed:
            widens = scales.widens(op.operands[0].type.element, op.result.type.element)
            if self.side == _RESULT or op.defn.plain is not nn.cast or not widens:
                return f"is a scale, which cannot cross {op.result}"
        if self.side != _RESULT and scales.overflows_easily(element):
            return f"may be what keeps the sums within {element}"
        alpha = scales.gather([number_attr(self.factors[nn.ALPHA], element).value, factor], element)
        if alpha is None:
            return f"would take alpha out of the range of {element}"
        self.factors[nn.ALPHA] = alpha
        return None

    def _broadcast(self, op: Operation) -> str | None:
        """The product stretches the same axes by itself, if its other operand has them."""
        old, new = op.operands[0].type.shape, op.result.type.shape
        other = self.product.operands[1 - self.side].type.shape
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
        return None

    def apply(self, rw: Rewriter) -> None:
        product, (last, source, _) = self.product, self.absorbed[-1]
        factors = [setting(factor) for setting, factor in self.factors.items()]
        attrs = product.attrs.updated(_FLAGS[self.side](self.flag), *factors)
        rw.before(product)
        if self.side == _RESULT:
            type = last.result.type.with_element(product.result.type.element)
            new = rw.build(nn.matmul, *product.operands, types=[type], attrs=attrs)
            rw.replace(last, [_repeat(rw.before(last), new.result, self.kept)])
            # An op with a run-time check is never dead, but the new product makes the same checks.
            old = [product, *(member.op for member in self.kept + self.absorbed[:-1])]
            for op in sorted(old, key=lambda op: -op.order):
                if not op.is_used:
                    rw.erase(op)
        else:
            rw.set_operand(product, self.side, _repeat(rw, source, self.kept[::-1]))
            rw.set_attrs(product, attrs)


def _repeat(rw: Rewriter, value: Value, members: Sequence[_Member]) -> Value:
    """New ops like these, on a value that may have another layout. Others may read the old ones."""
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
