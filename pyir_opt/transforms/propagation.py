"""Sparse conditional constant propagation, as a client of `analysis.dataflow`.

A value's fact is the constant that it always is, or None if it may vary. An op's facts come from
its folds, which edit nothing and learn of constants only through `Known`. So they can be tried on
values that are merely constant so far. The program is edited only when the solver has ended.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pyir_opt.analysis.dataflow import ForwardAnalysis
from pyir_opt.buffers.accesses import is_tensor
from pyir_opt.buffers.legality import can_replace
from pyir_opt.dialects.folds import Known
from pyir_opt.ir import Attribute, DenseAttr, IntAttr, OpDef, Operation, Value, constant_of, traits
from pyir_opt.ir.elements import ElementsAttr
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.folding import materialize, results_of, try_folds

_MOST_COPIED = 1024
"""A constant with more distinct elements is not written out a second time."""


@dataclass(frozen=True)
class Constant:
    attr: Attribute
    maker: OpDef = field(compare=False)
    """The kind of op that gave it, whose dialect knows which op can hold it."""


class Constants(ForwardAnalysis[Constant | None]):
    def unknown(self, value: Value) -> None:
        return None

    def join(self, a: Constant | None, b: Constant | None) -> None:
        return None

    def integer(self, fact: Constant | None) -> int | None:
        return fact.attr.value if fact and isinstance(fact.attr, IntAttr) else None

    def transfer(
        self, op: Operation, fact_of: Callable[[Value], Constant | None]
    ) -> Sequence[Constant | None] | None:
        def constant(value: Value) -> Constant | None:
            return fact_of(value) if _may_be_replaced(value) else None

        if op.defn.traits & traits.CONSTANT:
            attr = constant_of(op.results[0])
            is_usable = attr and not _is_large(attr) and results_of(op, attr) == [attr]
            return [Constant(attr, op.defn)] if attr and is_usable else None
        if op.regions or (op.parent and op.parent.defn.traits & traits.FIXED_BODY):
            return None
        known = Known(lambda value: fact.attr if (fact := constant(value)) else None)
        for results in try_folds(op, known):
            facts = [constant(x) if isinstance(x, Value) else Constant(x, op.defn) for x in results]
            if any(facts):
                return facts
        return None


def _is_large(attr: Attribute) -> bool:
    if isinstance(attr, DenseAttr):
        return attr.splat is None and (attr.type.count or 0) > _MOST_COPIED
    return isinstance(attr, ElementsAttr)


def _may_be_replaced(value: Value) -> bool:
    """A tensor from a loop, a branch or a call stays, since it brings a buffer with it."""
    op = value.op
    return not is_tensor(value) or bool(op and not (op.regions or op.defn.effects.call))


def propagate_constants(root: Operation, rw: Rewriter, *, specialize: bool) -> None:
    facts = Constants().solve(root, trust_callers=specialize).facts
    for holder in [op for op in root.walk() if op.regions]:
        if holder.defn.traits & traits.FIXED_BODY:
            continue
        for block in holder.blocks:
            results = [x for op in block.ops if not _is_constant(op) for x in op.results]
            for value in (*block.args, *results):
                if (fact := facts.get(value)) and value.users and _may_be_replaced(value):
                    _replace(value, fact, rw)


def _is_constant(op: Operation) -> bool:
    return bool(op.defn.traits & traits.CONSTANT)


def _replace(value: Value, constant: Constant, rw: Rewriter) -> None:
    """The commit erases the op too, unless it has an effect or a check."""
    block, changed = value.block, rw.changed
    assert block and block.parent
    at = value.op or block.parent
    if value.op:
        rw.before(value.op)
    else:
        rw.at_start(block).origin = at.origin
    new = materialize(rw, constant.maker, constant.attr, value.type)
    verdict = can_replace(rw.aliases, value, new)
    if verdict and value.op:
        verdict = rw.keeps_roles([value], [new])
    if verdict:
        rw.replace_uses(value, new)
        rw.commit("propagate-constant", at, f"{value!r} is always {constant.attr}")
    else:
        rw.discard(0)
        rw.changed = changed
        rw.remark(at, f"{value!r} is not replaced by a constant: {verdict.reason}")
