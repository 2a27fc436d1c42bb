"""Keeps the operands of affine ops valid as dimensions and symbols, whatever a pass does.

Whether a value is one depends on how it is computed, so an equal value need not be; see
`dialects.affine.scopes`. An edit can go wrong in two ways:

- It replaces a value by one with a lesser role. `RoleGuard` refuses that.
- It turns a value that had no role into a dimension, as when `%i + 0` folds to the counter `%i`.
  An `affine.apply` may no longer take that as a symbol, and `repair_symbols` rewrites it.

This module is loaded only if the affine dialect is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyir_opt.buffers.legality import ALLOWED, Verdict
from pyir_opt.dialects import affine
from pyir_opt.dialects.affine.scopes import DEMANDS, Role, Roles, is_top_level, misused_symbols
from pyir_opt.ir import AffineMap, Memo, Operation, Value, traits
from pyir_opt.ir.affine import Dim, Symbol
from pyir_opt.ir.keys import MAP

if TYPE_CHECKING:
    from pyir_opt.rewrite.rewriter import Rewriter


class RoleGuard:
    """Serves one run of a pass. The roles that it remembers stay valid, since none ever drops."""

    def __init__(self) -> None:
        self._roles = Roles()
        self._has_demands: Memo[Operation, bool] = Memo(
            lambda function: any(map(DEMANDS.of, function.walk()))
        )

    def can_replace(self, old: Value, new: Value) -> Verdict:
        """Whether the users of the result `old` may use `new` instead."""
        op, role_of = old.op, self._roles.of
        assert op
        if is_top_level(new) or not self._has_demands[op.function]:
            return ALLOWED
        # The extents of a memref or a tensor may be symbols because of the op that made it.
        extents = [user for user in old.users if user.defn.traits & traits.SHAPE_ONLY]
        if any(role_of(user.results[0], user) is Role.SYMBOL for user in extents if user.results):
            return Verdict(f"an extent of {old!r} would no longer be an affine symbol")
        if role_of(new, op) < (role := role_of(old, op)):
            return Verdict(f"{old!r} would no longer be an affine {role.name.lower()}")
        return ALLOWED

    def check(self, ops: Sequence[Operation]) -> Verdict:
        """Whether the operands of these new ops have the roles that they need."""
        for op in ops:
            demands = DEMANDS.of(op)
            for values, role, _ in demands(op) if demands else ():
                for value in values:
                    if self._roles.of(value, op) < role:
                        return Verdict(f"{value!r} would not be an affine {role.name.lower()}")
        return ALLOWED


def repair_symbols(module: Operation, rw: Rewriter) -> None:
    """Makes each `affine.apply` take as dimensions those of its symbols that have become ones."""
    roles = Roles()
    for op in module.walk():
        if op.defn is affine.apply and (misused := misused_symbols(op, roles)):
            _take_as_dimensions(op, misused, rw)
            rw.commit("demote-symbols", op)


def _take_as_dimensions(op: Operation, misused: list[Value], rw: Rewriter) -> None:
    map = op[MAP]
    old_dims, old_symbols = op.operands[: map.dims], op.operands[map.dims :]
    dims = [*old_dims, *misused]
    symbols = [value for value in old_symbols if value not in misused]
    result = map.results[0].substitute(
        [Dim(position) for position in range(map.dims)],
        [
            Dim(dims.index(one)) if one in misused else Symbol(symbols.index(one))
            for one in old_symbols
        ],
    )
    if result.is_affine:
        rw.set_operands(op, [*dims, *symbols])
        rw.set_attrs(op, op.attrs.updated(MAP(AffineMap(len(dims), (result,), len(symbols)))))
    else:
        # A product of dimensions cannot be written. The least of one result is that result, and
        # `affine.min` takes any value as a symbol.
        rw.set_attrs(op, op.attrs, affine.min_)
