"""Gathers constants at the start of their function, and moves invariants out of linalg bodies."""

from __future__ import annotations

from pyir_opt.dialects import arith
from pyir_opt.ir import Attribute, Block, OpDef, Operation, traits
from pyir_opt.rewrite import Outcome, Rewriter, rule

_STAYS_PUT = traits.CONSTANT | traits.READS_LOOP | traits.TERMINATOR | traits.YIELDS


class _Pools(dict[Block, dict[Attribute, Operation]]):
    """The constants at the start of each scope, in order, by their attributes."""

    def __missing__(self, scope: Block) -> dict[Attribute, Operation]:
        pool = self[scope] = {}
        op = scope.first
        while op and op.defn is arith.constant and pool.setdefault(op.attrs, op) is op:
            op = op.next
        return pool


def _scope_of(op: Operation) -> Block:
    """The outermost block whose values the op is sure to see."""
    while (parent := op.parent) and not parent.defn.traits & (traits.ISOLATED | traits.UNKNOWN):
        op = parent
    assert op.block and op.block.region
    return op.block.region.blocks[0]


@rule(arith.constant)
def share_constant(op: Operation, rw: Rewriter) -> Outcome:
    """A constant goes to the start of its function, where one of each value is enough."""
    scope = _scope_of(op)
    pool = rw.shared(_Pools)[scope]
    if (first := pool.get(op.attrs)) and first.block is scope:
        return None if first is op else first
    # It goes after the last constant that is still there: rewrites may have erased some.
    while pool and next(reversed(pool.values())).block is not scope:
        pool.popitem()
    last = next(reversed(pool.values()), None)
    pool.pop(op.attrs, None)
    pool[op.attrs] = op
    if op.block is scope and op.previous is last:
        return None
    _hoist(op, rw.after(last) if last else rw.at_start(scope))
    return op


def _may_run_anywhere(defn: OpDef) -> bool:
    return defn.effects.speculatable and not defn.traits & _STAYS_PUT and defn.regions == ()


@rule(_may_run_anywhere)
def hoist_invariant(op: Operation, rw: Rewriter) -> Outcome:
    """generic {f(a)} -> f(a); generic {}, if a is from outside and f cannot fail"""
    body = op.block
    for value in op.operands:
        if value.block is body:
            return None
    if not ((loop := op.parent) and loop.defn.dialect_name == "linalg"):
        return None
    _hoist(op, rw.before(loop))
    return op


def _hoist(op: Operation, rw: Rewriter) -> None:
    """Move an op to the insertion point."""
    # Sibling regions reuse names such as `%0`, so outside its region that name would clash.
    for result in op.results if op.block is not rw.block else ():
        if result.name[1:].isdigit():
            result.name = ""
    rw.move(op)
