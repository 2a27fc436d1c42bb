"""Gathers constants at the start of their function, and moves invariants out of linalg bodies."""

from __future__ import annotations

from pyir_opt.ir import Attribute, Block, OpDef, Operation, Type, Value, traits
from pyir_opt.rewrite import Outcome, Rewriter, rule

_STAYS_PUT = traits.CONSTANT | traits.READS_LOOP | traits.TERMINATOR | traits.YIELDS


_Identity = tuple[OpDef, Attribute, Type]


def _is_constant(defn: OpDef) -> bool:
    return bool(defn.traits & traits.CONSTANT)


def _identity(constant: Operation) -> _Identity:
    return constant.defn, constant.attrs, constant.result.type


class _Pools(dict[Block, dict[_Identity, Operation]]):
    """The constants that stand at the start of each scope. Some may have been erased since."""

    def __missing__(self, scope: Block) -> dict[_Identity, Operation]:
        pool = self[scope] = {}
        op = scope.first
        while op and _is_constant(op.defn) and pool.setdefault(_identity(op), op) is op:
            op = op.next
        return pool


def _scope_of(op: Operation) -> Block:
    """The outermost block whose values the op is sure to see."""
    while (parent := op.parent) and not parent.defn.traits & (traits.ISOLATED | traits.UNKNOWN):
        op = parent
    assert op.block and op.block.region
    return op.block.region.blocks[0]


@rule(_is_constant)
def share_constant(op: Operation, rw: Rewriter) -> Outcome:
    """A constant goes to the start of its function, where one of each value is enough."""
    scope = _scope_of(op)
    pool = rw.shared(_Pools)[scope]
    if (first := pool.get(identity := _identity(op))) and first.block is scope:
        return None if first is op else first
    pool[identity] = op
    # As in MLIR, the constants that open the block stay, and each other goes before them all.
    last = op.previous
    is_pooled = last and _is_constant(last.defn) and pool.get(_identity(last)) is last
    if op.block is scope and (not last or is_pooled):
        return None
    hoist(op, rw.at_start(scope))
    return op


def shared_constant(constant: Operation, user: Operation, rw: Rewriter) -> Value:
    """Returns the value of a detached constant, from the start of the user's function."""
    scope = _scope_of(user)
    pool = rw.shared(_Pools)[scope]
    first = pool.get(identity := _identity(constant))
    if not (first and first.block is scope):
        place = rw.block, rw.following
        first = pool[identity] = rw.at_start(scope).insert(constant)
        rw.block, rw.following = place
    return first.result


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
    hoist(op, rw.before(loop))
    return op


def hoist(op: Operation, rw: Rewriter) -> None:
    """Move an op to the insertion point."""
    # Sibling regions reuse names such as `%0`, so outside its region that name would clash.
    for result in op.results if op.block is not rw.block else ():
        if result.name[1:].isdigit():
            result.name = ""
    rw.move(op)
