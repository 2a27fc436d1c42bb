"""An index and its digits in a mixed radix: `linearize_index` and `delinearize_index`.

Each digit has a size. That of the first may be missing, and takes no part in the arithmetic, so no
rule here relies on it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyir_opt.dialects import affine
from pyir_opt.dialects.affine.scopes import Role
from pyir_opt.dialects.builders import build_index
from pyir_opt.dialects.mixed import merge, split
from pyir_opt.ir import INDEX, AffineMap, Operation, Value, integer_of
from pyir_opt.ir.affine import Constant, Symbol
from pyir_opt.ir.keys import MAP
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.affine.maps import certain_roles

Size = int | Value | None


def _sizes(op: Operation) -> list[Size]:
    """One size for each digit."""
    digits = op.results if op.defn is affine.delinearize_index else op[affine.DIGITS]
    basis = merge(op[affine.STATIC_BASIS], op[affine.DYNAMIC_BASIS])
    return [*[None] * (len(digits) - len(basis)), *basis]


def _delinearize(rw: Rewriter, index: Value, sizes: Sequence[Size]) -> Sequence[Value]:
    if len(sizes) == 1:
        return [index]
    static, dynamic = split([size for size in sizes if size is not None])
    attrs, types = [affine.STATIC_BASIS(static)], [INDEX] * len(sizes)
    return rw.build(affine.delinearize_index, index, dynamic, attrs=attrs, types=types).results


def _linearize(
    rw: Rewriter, like: Operation, digits: Sequence[Value], sizes: Sequence[Size]
) -> Value:
    if len(digits) == 1:
        return digits[0]
    static, dynamic = split([size for size in sizes if size is not None])
    attrs = like.attrs.updated(affine.STATIC_BASIS(static))
    return rw.build(affine.linearize_index, digits, dynamic, attrs=attrs, types=[INDEX]).result


def _as_number(size: Size) -> Size:
    number = integer_of(size) if isinstance(size, Value) else None
    return number if number and number > 0 else size


@rule(affine.delinearize_index)
def simplify_basis(op: Operation, rw: Rewriter) -> Outcome:
    """A constant size -> a number, and a digit of size 1 -> 0"""
    sizes = list(map(_as_number, _sizes(op)))
    kept = [i for i, size in enumerate(sizes) if i == 0 or size != 1]
    if [sizes[i] for i in kept] == _sizes(op):
        return None
    digits = _delinearize(rw, op[affine.LINEAR_INDEX], [sizes[i] for i in kept])
    by_place = dict(zip(kept, digits, strict=True))
    return [by_place.get(i) or build_index(rw, 0) for i in range(len(sizes))]


@rule(affine.linearize_index)
def drop_zero_digits(op: Operation, rw: Rewriter) -> Outcome:
    """A leading 0, or a 0 of size 1 -> nothing, and a constant size -> a number"""
    digits, sizes = op[affine.DIGITS], list(map(_as_number, _sizes(op)))
    kept: list[int] = []
    for i, (digit, size) in enumerate(zip(digits, sizes, strict=True)):
        is_zero = integer_of(digit) == 0 or (i > 0 and size == 1 and op[affine.DISJOINT])
        if not is_zero or (kept and size != 1):
            kept.append(i)
    if not kept:
        return build_index(rw, 0)
    if [sizes[i] for i in kept] == _sizes(op):
        return None
    return _linearize(rw, op, [digits[i] for i in kept], [sizes[i] for i in kept])


@rule(affine.delinearize_index)
def split_last_digit(op: Operation, rw: Rewriter) -> Outcome:
    """delinearize(disjoint [x, y] by (a, 6)) into (b, 2, 3) -> x, and y into (2, 3)"""
    source = op[affine.LINEAR_INDEX].made_by(affine.linearize_index)
    if not source or not source[affine.DISJOINT] or len(source[affine.DIGITS]) < 2:
        return None
    (*digits, last), (*joined, size), sizes = source[affine.DIGITS], _sizes(source), _sizes(op)
    cuts = (i for i in reversed(range(1, len(sizes))) if _plain_product(sizes[i:]) == size)
    if (cut := next(cuts, None)) is None:
        return None
    head = _delinearize(rw, _linearize(rw, source, digits, joined), sizes[:cut])
    return [*head, *_delinearize(rw, last, sizes[cut:])]


def _plain_product(sizes: Sequence[Size]) -> Size:
    """The product, if it takes no op to compute."""
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) == len(sizes):
        return math.prod(numbers)
    return sizes[0] if len(sizes) == 1 else None


@rule(affine.linearize_index)
def join_digits(op: Operation, rw: Rewriter) -> Outcome:
    """Neighbouring digits that are split and then joined again -> one digit"""
    digits, sizes = list(op[affine.DIGITS]), _sizes(op)
    for start, first in enumerate(digits):
        if not (source := first.made_by(affine.delinearize_index)):
            continue
        parts = _sizes(source)
        low, high = first.index, first.index + 1
        for digit, size in zip(digits[start + 1 :], sizes[start + 1 :], strict=True):
            if high == len(parts) or digit is not source.results[high] or size != parts[high]:
                break
            high += 1
        end, agrees = start + high - low, sizes[start] == parts[low]
        if high - low < 2 or (low and not agrees) or not _can_multiply(sizes[start:end], op, rw):
            continue
        if high - low == len(parts):
            digit, size = source[affine.LINEAR_INDEX], _product(rw, sizes[start:end])
        else:
            # The source now gives the joined digit, and its other users split that again.
            rw.before(source)
            part = _product(rw, parts[low:high]) if agrees else None
            new = _delinearize(rw, source.operands[0], [*parts[:low], part, *parts[high:]])
            digit = new[low]
            again = _delinearize(rw, digit, parts[low:high])
            rw.replace(source, [*new[:low], *again, *new[low + 1 :]])
            rw.before(op)
            digits, sizes = list(op[affine.DIGITS]), _sizes(op)
            size = part or _product(rw, sizes[start:end])
        digits[start:end], sizes[start:end] = [digit], [size]
        return _linearize(rw, op, digits, sizes)
    return None


def _can_multiply(sizes: Sequence[Size], user: Operation, rw: Rewriter) -> bool:
    """An affine map multiplies only symbols, and its numbers have 64 bits."""
    roles = rw.shared(certain_roles)
    values = (size for size in sizes if isinstance(size, Value))
    fits = 0 < math.prod(size for size in sizes if isinstance(size, int)) < 1 << 63
    return fits and all(roles.of(value, user) is Role.SYMBOL for value in values)


def _product(rw: Rewriter, sizes: Sequence[Size]) -> Size:
    if None in sizes:
        return None
    values = [size for size in sizes if isinstance(size, Value)]
    number = math.prod(size for size in sizes if isinstance(size, int))
    if not values:
        return number
    product = math.prod(map(Symbol, range(len(values))), start=Constant(number))
    attrs = [MAP(AffineMap(0, (product,), len(values)))]
    return rw.build(affine.apply, values, attrs=attrs, types=[INDEX]).result


RULES = [simplify_basis, drop_zero_digits, split_last_digit, join_digits]
