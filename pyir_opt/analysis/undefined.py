"""Whether an op may be undefined when it runs, as far as types, ranges and shapes can tell.

Undefined behaviour has two causes. One is a `?` extent that does not fit, in an op that does not
check its extents. The other is an integer out of range, such as an index, a size or a divisor.
"""

from __future__ import annotations

from itertools import islice

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.analysis.shapes.arithmetic import at_most
from pyir_opt.buffers.accesses import has_scalar_body
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.arith.ranges import signed_range
from pyir_opt.ir import (
    I64,
    AffineMap,
    AffineSet,
    AnyMemRefType,
    FloatType,
    Operation,
    Value,
    integer_of,
    traits,
)
from pyir_opt.ir.affine import AffineExpr, Binary, Constant
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.interfaces import CHECKS_EXTENTS, CONSTANT_BOUNDS, Range
from pyir_opt.ir.layouts import has_identity_layout

_MOST_USERS = 16
"""How many users of an index are searched for an asserted comparison. It keeps the time linear."""

_PLAIN_VIEWS = ("memref.cast", "memref.subview", "memref.expand_shape", "memref.collapse_shape")
"""The verifier checks all that these assume of a static memref with no layout."""


def may_be_undefined(op: Operation, shapes: Shapes | None = None) -> bool:
    """The ops in its regions do not count. Without `shapes`, no `?` is known to fit."""
    defn, types = op.defn, op.operand_types
    if defn.traits & traits.SHAPE_ONLY:
        return any(integer_of(axis) not in range(types[0].rank) for axis in op.operands[1:])
    static = all(type.static for type in types)
    if view := linalg.structured(op):
        # The shape rule says nothing about an index such as `d0 + d1` on an unknown extent.
        has_plain_indices = all(
            loop is not None or (extent and not index.dims)
            for map, type in zip(view.maps, types, strict=True)
            for index, loop, extent in zip(map.results, map.positions, type.shape, strict=False)
        )
        return not (static or (shapes and has_plain_indices and shapes.extents_fit(op)))
    only_passes_on = defn.traits & traits.TERMINATOR or (op.regions and not has_scalar_body(op))
    if not (static or only_passes_on or CHECKS_EXTENTS.of(op)):
        return True
    if not any(isinstance(effect, MayBeUndefined) for effect in defn.effects.declared):
        return False
    if defn is tensor.empty:
        sizes = [shapes and shapes.numbers(size, op, before=True) for size in op.operands]
        return not all(size and at_most(0, size[0]) for size in sizes)
    if defn in (tensor.extract, tensor.insert):
        indices = op[tensor.INDICES]
        ranges = [_asserted_range(index, op) for index in indices]
        axes = zip(ranges, types[-len(indices) - 1].shape, strict=True)
        return not all(low >= 0 and high < (extent or 0) for (low, high), extent in axes)
    bounds = CONSTANT_BOUNDS.of(op)
    if bounds and not all(step and step > 0 for _, _, step in bounds(op)):
        return True
    if defn.dialect_name == "affine" and not defn.effects.accesses:
        return not _is_defined_affine(op)
    if bounds:
        return False
    if defn.dialect_name in ("arith", "index") and defn.traits & traits.COSTLY:
        low, high = signed_range(op.operands[1])  # It is a division, and -1 may overflow it.
        return low <= 0 and high >= -1
    if defn.traits & traits.VIEW and isinstance(types[0], AnyMemRefType):
        is_plain = defn.name in _PLAIN_VIEWS and has_identity_layout(types[0])
        return len(types) > 1 or not is_plain
    if defn.dialect_name not in ("tensor", "nn"):
        return True
    if defn.traits & traits.VIEW:
        return len(types) > 1  # The other operands are its offsets and sizes.
    return not all(isinstance(type.element, FloatType) for type in types + op.result_types)


def _is_defined_affine(op: Operation) -> bool:
    """Whether all that it divides by is a positive constant, in its maps or in its basis."""
    if op.name == "affine.delinearize_index":
        return len(op.operands) == 1  # The verifier has checked the static part of the basis.
    attrs = [
        attr.map if isinstance(attr, AffineSet) else attr for attr in op.attrs.by_name.values()
    ]
    maps = [attr for attr in attrs if isinstance(attr, AffineMap)]
    return all(_has_positive_divisors(result) for map in maps for result in map.results)


def _has_positive_divisors(expr: AffineExpr) -> bool:
    if not isinstance(expr, Binary):
        return True
    is_safe = expr.kind in ("+", "*") or (isinstance(expr.rhs, Constant) and expr.rhs.value > 0)
    return is_safe and _has_positive_divisors(expr.lhs) and _has_positive_divisors(expr.rhs)


def _asserted_range(value: Value, at: Operation) -> Range:
    """The signed range of an integer, narrowed by the asserts on it above `at` in its block."""
    low, high = signed_range(value)
    if (cast := value.made_by(arith.index_cast)) and cast[arith.OPERAND].type is I64:
        low, high = _asserted_range(cast[arith.OPERAND], at)
    for test in islice(value.users, _MOST_USERS) if value.block is at.block else ():
        if test.defn is arith.cmpi and test[arith.LHS] is value and _is_asserted(test, at):
            predicate, (least, most) = test[arith.CMPI_PREDICATE], signed_range(test[arith.RHS])
            if predicate in ("slt", "sle"):
                high = min(high, most - (predicate == "slt"))
            elif predicate in ("sgt", "sge"):
                low = max(low, least + (predicate == "sgt"))
    return low, high


def _is_asserted(test: Operation, at: Operation) -> bool:
    above = (user for user in test.result.users if user.block is at.block and user.order < at.order)
    return any(user.name == "cf.assert" for user in above)
