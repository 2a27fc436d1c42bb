"""What the `affine` ops share: applying a map to operands, and the two ways of writing that.

#map(%i)[%n]           an applied map: the dimensions, then the symbols
%i + symbol(%n), 0     an inline map, in which the values stand for themselves
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache

from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import INDEX, AffineExpr, AffineMap, Attribute, Dialect, Invalid, Operands, Value
from pyir_opt.ir.affine import Constant, Dim, Symbol
from pyir_opt.syntax import Printer

dialect = Dialect("affine", partial=True)

MAP_OPERANDS = Operands("map_operands", INDEX)

APPLIED_MAP_RULE = '?applied_map: affine_map | foreign_attr [":" type] -> dialect_attr'
SUBSCRIPTS_RULE = '?subscripts: "[" inline_map "]"'


def evaluate(map: AffineMap, operands: Sequence[Array]) -> list[Array]:
    """Returns the map's results on its dimensions and symbols, which may be arrays of lanes."""
    if map.is_identity:
        return list(operands[: map.dims])
    try:
        with np.errstate(divide="raise", over="ignore"):
            results = map.evaluate(operands[: map.dims], operands[map.dims :])
            return [np.asanyarray(result, np.int64) for result in results]
    except ArithmeticError:
        raise Undefined("division by zero, or overflow") from None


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
