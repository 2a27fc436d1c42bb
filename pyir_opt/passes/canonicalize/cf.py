"""The rules for one branch. What needs to know a block's predecessors is in `edges`."""

from __future__ import annotations

from collections.abc import Container, Sequence

from pyir_opt.dialects import cf
from pyir_opt.ir import Block, DenseAttr, Operation, Value, VectorType, integer_of, traits
from pyir_opt.rewrite import Outcome, Rewriter, rule

Target = tuple[Block, Sequence[Value]]
"""A successor, with the values for its arguments."""


def targets_of(branch: Operation) -> list[Target]:
    return list(zip(branch.successors, cf.successor_operands(branch), strict=True))


def build_branch(
    like: Operation, targets: Sequence[Target], rw: Rewriter, cases: Sequence[int] = ()
) -> Operation:
    """Builds a branch like this one, to other targets. A switch may get other cases too."""
    values, attrs = cf.with_successor_operands(like, [values for _, values in targets])
    if cases:
        type = VectorType((len(cases),), like[cf.FLAG].type)
        attrs = attrs.updated(cf.CASE_VALUES(DenseAttr.from_bits(type, cases)))
    blocks = [block for block, _ in targets]
    return rw.before(like).insert(Operation(like.defn, values, (), attrs, (), blocks, like.origin))


def without_cases(switch: Operation, dropped: Container[int], rw: Rewriter) -> Operation:
    """Builds the switch in which these cases go to the default."""
    targets = targets_of(switch)
    kept = {case: targets[i] for case, i in cf.switch_cases(switch).items() if case not in dropped}
    if not kept:
        return _jump(targets[0], rw.before(switch))
    return build_branch(switch, [targets[0], *kept.values()], rw, list(kept))


def _jump(target: Target, rw: Rewriter) -> Operation:
    return rw.build(cf.br, target[1], successors=[target[0]])


@rule(cf.cond_br, cf.switch)
def take_known_branch(op: Operation, rw: Rewriter) -> Outcome:
    """A branch on a constant, or whose targets and operands are all the same -> cf.br"""
    if integer_of(op.operands[0]) is not None:
        return _jump(cf.follow(op, integer_of), rw)
    if len(set(op.successors)) > 1:
        return None
    first, *others = targets_of(op)
    return _jump(first, rw) if all(target == first for target in others) else None


@rule(cf.switch)
def drop_default_cases(op: Operation, rw: Rewriter) -> Outcome:
    """A case that does what the default does -> nothing"""
    targets = targets_of(op)
    same = {case for case, index in cf.switch_cases(op).items() if targets[index] == targets[0]}
    return without_cases(op, same, rw) if same else None


@rule(cf.cond_br)
def avoid_unreachable(op: Operation, rw: Rewriter) -> Outcome:
    """cond_br c, ^a, ^unreachable -> br ^a"""
    for avoided, taken in zip(reversed(op.successors), targets_of(op), strict=True):
        if avoided.first and avoided.first.defn.traits & traits.NO_RETURN:
            return _jump(taken, rw)
    return None


RULES = [take_known_branch, drop_default_cases, avoid_unreachable]
