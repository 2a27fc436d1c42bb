"""The canonical form of a map together with its operands.

    %a = affine.apply affine_map<(d0) -> (d0 * 4)>(%i)
    affine_map<(d0, d1, d2) -> (d0 + d1 + d2)>(%a, %n, %c1)

becomes `affine_map<(d0)[s0] -> (d0 * 4 + s0 + 1)>(%i)[%n]`. Constants and the maps of
`affine.apply` ops are taken in. Each operand that is left appears once, and is a symbol if it may
be one. Operands come in the order that MLIR gives them, since tests depend on it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import mul
from typing import Literal, NamedTuple

from pyir_opt.dialects import affine
from pyir_opt.dialects.affine.scopes import Role, Roles
from pyir_opt.ir import AffineExpr, AffineMap, OpDef, Operation, Value, integer_of
from pyir_opt.ir.affine import Binary, Constant, Dim, Symbol
from pyir_opt.ir.keys import MAP
from pyir_opt.rewrite import Outcome, Rewriter
from pyir_opt.transforms.affine.expressions import ONE, Simplifier, Span

_LARGEST = 500
"""No map grows past this size, which is about 50 terms. Composing a chain could double it at each
step."""

Extreme = Literal["min", "max"]


class Applied(NamedTuple):
    map: AffineMap
    operands: list[Value]

    def simplifier(self) -> Simplifier:
        inputs = [*map(Dim, range(self.map.dims)), *map(Symbol, range(self.map.symbols))]
        return Simplifier(dict(zip(inputs, map(_span_of, self.operands), strict=True)))


def certain_roles() -> Roles:
    return Roles(certain=True)


def compose(op: Operation, rw: Rewriter) -> Outcome:
    """The rule for `affine.apply`, `min` and `max`. The least of one result becomes an `apply`."""
    extremes: dict[OpDef, Extreme] = {affine.min_: "min", affine.max_: "max"}
    old = Applied(op[MAP], list(op.operands))
    if (new := canonical(old, op, rw, extremes.get(op.defn))) is old:
        return None
    map = _sorted_results(new.map)
    defn = affine.apply if len(map.results) == 1 else op.defn
    if (map, new.operands, defn) == (*old, op.defn):
        return None
    rw.set_operands(op, new.operands)
    rw.set_attrs(op, op.attrs.updated(MAP(map)), defn)
    return op


def canonical(
    old: Applied, user: Operation, rw: Rewriter, extreme: Extreme | None = None
) -> Applied:
    """With `extreme`, only the least or the greatest of the results matters.

    Returns `old` itself if the form cannot be written, as when one counter multiplies another.
    """
    roles = rw.shared(certain_roles)
    for composes in (True, False):
        inputs = _Inputs(user, roles)
        new = inputs.bind(inputs.compose(old) if composes else inputs.read(old))
        fits = not composes or new.map.expanded_size <= max(_LARGEST, old.map.expanded_size)
        if fits and all(result.is_affine for result in new.map.results):
            return _without_unused(_without_redundant(new, extreme) if extreme else new)
    return old


class _Inputs:
    """Numbers the values that some maps use, so that their results can be put together.

    Until `bind`, each value is the dimension with its number.
    """

    def __init__(self, user: Operation, roles: Roles) -> None:
        self.user, self.roles = user, roles
        self.numbers: dict[Value, AffineExpr] = {}
        self.dims: dict[Value, None] = {}
        self.symbols: dict[Value, None] = {}
        """The values that a map took as dimensions, and as symbols."""

    def read(self, applied: Applied) -> list[AffineExpr]:
        """Returns the map's results in terms of the numbered values."""
        return _substituted(applied.map, self._number(applied))

    def _number(self, applied: Applied) -> list[AffineExpr]:
        self.dims |= dict.fromkeys(applied.operands[: applied.map.dims])
        self.symbols |= dict.fromkeys(applied.operands[applied.map.dims :])
        return [
            Constant(number)
            if (number := integer_of(value)) is not None and number > -(1 << 63)
            else self.numbers.setdefault(value, Dim(len(self.numbers)))
            for value in applied.operands
        ]

    def compose(self, applied: Applied) -> list[AffineExpr]:
        """Like `read`, but looks into the ops that compute the operands."""
        inputs = self._number(applied)
        for position, value in enumerate(applied.operands):
            if inner := _composable(value, affine.apply):
                (inputs[position],) = self.read(inner)
        results = _substituted(applied.map, inputs)
        if self.user.defn in (affine.min_, affine.max_):
            results = [part for result in results for part in self._alternatives(result)]
        for op in dict.fromkeys(value.made_by(affine.delinearize_index) for value in self.numbers):
            results = self._join_digits(op, results) if op else results
        return results

    def _alternatives(self, result: AffineExpr) -> list[AffineExpr]:
        """min(min(x, y), z) -> min(x, y, z)"""
        value = list(self.numbers)[result.position] if isinstance(result, Dim) else None
        inner = value and _composable(value, self.user.defn)
        return self.read(inner) if inner else [result]

    def _join_digits(self, op: Operation, results: list[AffineExpr]) -> list[AffineExpr]:
        """digit0 * 20 + digit1 -> x, where the digits are those of x in the basis (20)

        The last digit is x less what the others stand for. With that put in, they must all cancel.
        """
        sizes = op[affine.STATIC_BASIS][1 - len(op.results) :]
        if len(op.results) < 2 or None in sizes or not all(d in self.numbers for d in op.results):
            return results
        last, *others = (self.numbers[digit] for digit in reversed(op.results))
        (whole,) = self.read(Applied(AffineMap(0, (Symbol(0),), 1), [op[affine.LINEAR_INDEX]]))
        for digit, stride in zip(others, accumulate(filter(None, sizes[::-1]), mul), strict=True):
            whole -= digit * stride
        inputs = [whole if dim is last else dim for dim in self.numbers.values()]
        joined = [Simplifier({}).simplify(result.substitute(inputs)) for result in results]
        return results if set(others) & set(_leaves(joined)) else joined

    def bind(self, results: Sequence[AffineExpr]) -> Applied:
        """Makes each value a dimension or a symbol, and simplifies the results."""
        values = [value for value in self.symbols | self.dims if value in self.numbers]
        symbols = dict.fromkeys(filter(self._is_symbol, values))
        dims = [v for v in self.dims | self.symbols if v in self.numbers and v not in symbols]
        leaves: dict[Value, AffineExpr] = {value: Dim(i) for i, value in enumerate(dims)}
        leaves |= {value: Symbol(i) for i, value in enumerate(symbols)}
        inputs = [leaves[value] for value in self.numbers]
        simplifier = Simplifier({leaf: _span_of(value) for value, leaf in leaves.items()})
        simple = tuple(simplifier.simplify(result.substitute(inputs)) for result in results)
        return Applied(AffineMap(len(dims), simple, len(symbols)), list(leaves))

    def _is_symbol(self, value: Value) -> bool:
        """A value without a role stays what it was."""
        role = self.roles.of(value, self.user)
        return role is Role.SYMBOL or (role is Role.NEITHER and value not in self.dims)


def _composable(value: Value, defn: OpDef) -> Applied | None:
    """The map that gives the value, once it has taken in the `affine.apply` ops before it.

    Waiting for that makes each op of a chain change only once, in whatever order they are visited.
    """
    op = value.op
    if not op or op.defn is not defn or any(one.made_by(affine.apply) for one in op.operands):
        return None
    return Applied(op[MAP], op.operands)


def _span_of(value: Value) -> Span:
    """What the bounds and the step of an `affine.for` say about its counter."""
    loop = value.argument_of and value.argument_of.parent
    if not loop or loop.defn is not affine.for_ or value.index or (step := loop[affine.STEP]) <= 0:
        return Span()
    starts, stops = loop[affine.LOWER_MAP].results, loop[affine.UPPER_MAP].results
    low = max((one.value for one in starts if isinstance(one, Constant)), default=-math.inf)
    high = min((one.value - 1 for one in stops if isinstance(one, Constant)), default=math.inf)
    if len(starts) == 1 and math.isfinite(high - low):
        high -= (high - low) % step
    divisor = math.gcd(step, *(start.divisor for start in starts))
    return Span(low, high, divisor) if low <= high else Span()


def _without_redundant(applied: Applied, extreme: Extreme) -> Applied:
    """min(x, y) -> x, if x is never greater than y"""
    spans, sign = applied.simplifier().spans, 1 if extreme == "min" else -1
    results = dict.fromkeys(
        Constant(int(low)) if low == high else result
        for result in applied.map.results
        for low, high, _ in [spans[result]]
    )
    ends = {result: sorted(sign * end for end in spans[result][:2]) for result in results}
    best = min(results, key=lambda result: ends[result][::-1])
    kept = tuple(one for one in results if one is best or ends[one][0] < ends[best][1])
    return Applied(AffineMap(applied.map.dims, kept, applied.map.symbols), applied.operands)


def _sorted_results(map: AffineMap) -> AffineMap:
    """Orders the results by their coefficients, unless one has a product or a division."""
    inputs = [*(Dim(i) for i in range(map.dims)), *(Symbol(i) for i in range(map.symbols)), ONE]
    sums = Simplifier({}).sums
    try:
        if any(isinstance(term, Binary) for result in map.results for term in sums[result]):
            return map
    except OverflowError:
        return map
    results = sorted(map.results, key=lambda result: [sums[result].get(x, 0) for x in inputs])
    return AffineMap(map.dims, tuple(results), map.symbols)


def _without_unused(applied: Applied) -> Applied:
    map, used = applied.map, set(_leaves(applied.map.results))
    dims = [i for i in range(map.dims) if Dim(i) in used]
    symbols = [map.dims + i for i in range(map.symbols) if Symbol(i) in used]
    inputs: list[AffineExpr] = [Constant(0)] * map.inputs
    for kind, positions in ((Dim, dims), (Symbol, symbols)):
        for new, old in enumerate(positions):
            inputs[old] = kind(new)
    operands = [applied.operands[position] for position in dims + symbols]
    return Applied(AffineMap(len(dims), tuple(_substituted(map, inputs)), len(symbols)), operands)


def _substituted(map: AffineMap, inputs: Sequence[AffineExpr]) -> list[AffineExpr]:
    dims, symbols = inputs[: map.dims], inputs[map.dims :]
    return [result.substitute(dims, symbols) for result in map.results]


def _leaves(exprs: Sequence[AffineExpr]) -> Iterator[AffineExpr]:
    pending = list(exprs)
    while pending:
        if isinstance(expr := pending.pop(), Binary):
            pending += (expr.lhs, expr.rhs)
        else:
            yield expr
