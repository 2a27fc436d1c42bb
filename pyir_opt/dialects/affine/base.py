"""What the `affine` ops share: applying a map to operands, and the two ways of writing that.

#map(%i)[%n]           an applied map: the dimensions, then the symbols
%i + symbol(%n), 0     an inline map, in which the values stand for themselves
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import or_
from typing import Any

from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import INDEX, AffineExpr, AffineMap, Attribute, Dialect, Invalid, Operands, Value
from pyir_opt.ir.affine import Binary, Constant, Dim, Symbol
from pyir_opt.syntax import Printer

dialect = Dialect("affine", partial=True)

MAP_OPERANDS = Operands("map_operands", INDEX)

APPLIED_MAP_RULE = '?applied_map: affine_map | foreign_attr [":" type] -> dialect_attr'
SUBSCRIPTS_RULE = '?subscripts: "[" inline_map "]"'

_LEAST, _MOST = -(1 << 63), (1 << 63) - 1


def evaluate(map: AffineMap, operands: Sequence[Array]) -> list[Array]:
    """Returns the map's results on its dimensions and symbols, which may be arrays of lanes.

    Maps are simplified as if their arithmetic never overflowed, so it must not wrap here either.
    A result that is too large for an index becomes the nearest index.
    """
    if map.is_identity:
        return list(operands[: map.dims])
    return [_nearest_index(result) for result in _exact_results(map, operands)]


def overflows(map: AffineMap, operands: Sequence[Array]) -> Any:
    """True in the lanes where one of the map's results is too large for an index."""
    results = _exact_results(map, operands)
    return reduce(or_, ((result < _LEAST) | (result > _MOST) for result in results))


def _exact_results(map: AffineMap, operands: Sequence[Array]) -> Sequence[Any]:
    """Computes on Python's integers, except for lanes on which 64 bits are sure to do."""
    inputs: Sequence[Any] = [operand if operand.ndim else int(operand) for operand in operands]
    if any(operand.ndim for operand in operands):
        largest = max(max(-int(x.min(initial=0)), int(x.max(initial=0))) for x in operands)
        if any(_reach(result, largest) > _MOST for result in map.results):
            inputs = [operand.astype(object) for operand in operands]
    try:
        with np.errstate(divide="raise"):
            return map.evaluate(inputs[: map.dims], inputs[map.dims :])
    except ArithmeticError:
        raise Undefined("division by zero") from None


def _reach(expr: AffineExpr, largest: int) -> int:
    """A bound on the magnitude of the expression and of its parts, given one on its inputs."""
    if not isinstance(expr, Binary):
        return max(abs(expr.value) if isinstance(expr, Constant) else largest, 1)
    lhs, rhs = _reach(expr.lhs, largest), _reach(expr.rhs, largest)
    return lhs * rhs if expr.kind == "*" else lhs + rhs


def _nearest_index(number: Any) -> Array:
    try:
        return np.asarray(number, np.int64)
    except OverflowError:
        return np.asarray(np.clip(np.asarray(number, object), _LEAST, _MOST), np.int64)


def constant_bound(results: Sequence[AffineExpr], pick: Callable[[list[int]], int]) -> int | None:
    """The greatest or the least of a bound's results, if all of them are constants."""
    numbers = [result.value for result in results if isinstance(result, Constant)]
    return pick(numbers) if numbers and len(numbers) == len(results) else None


def as_map(attr: Attribute) -> AffineMap:
    """Refuses an alias that stands for anything but a map."""
    if not isinstance(attr, AffineMap):
        raise Invalid("invalid kind of attribute specified")
    return attr


def write_applied(attr: Attribute, dims: int, operands: Sequence[Value], p: Printer) -> str:
    """`#map(%i)[%n]`, for a map or a set with this many dimensions."""
    symbols = f"[{p.values(operands[dims:])}]" if operands[dims:] else ""
    return f"{p.show(attr)}({p.values(operands[:dims])}){symbols}"


def write_inline(map: AffineMap, operands: Sequence[Value]) -> list[str]:
    """Returns the text of each result, such as `%i + symbol(%n)`."""
    dims, symbols = operands[: map.dims], operands[map.dims :]
    names = [value.name for value in dims] + [f"symbol({value.name})" for value in symbols]
    if symbols and not _reads_back(map, dims, symbols):
        names = [f"symbol({value.name})" if value in symbols else value.name for value in operands]
    return [_template(result, map.dims).format(*names) for result in map.results]


def _reads_back(map: AffineMap, dims: Sequence[Value], symbols: Sequence[Value]) -> bool:
    """In `%n * symbol(%n)` the value would be read as a dimension both times, which is refused."""
    same = [Dim(position) for position in range(map.dims)]
    merged = [Dim(0) if value in dims else Symbol(0) for value in symbols]
    return all(result.substitute(same, merged).is_affine for result in map.results)


@cache
def _template(expr: AffineExpr, dims: int) -> str:
    """Returns the expression's text for `str.format`, with a field for each operand."""

    def field(match: re.Match[str]) -> str:
        return f"{{{int(match[2]) + dims * (match[1] == 's')}}}"

    return re.sub(r"\b([ds])(\d+)", field, repr(expr))
