"""Rules for structured ops."""

from __future__ import annotations

from pyir_opt.dialects import linalg
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(linalg.transpose)
def merge_transposes(op: Operation, rw: Rewriter) -> Outcome:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    inner = op[linalg.INPUT].made_by(linalg.transpose)
    if not (inner and has_implied_body(inner) and has_implied_body(op)):
        return None
    if inner[linalg.INPUT].type.element is not inner.result.type.element:
        return None
    permutation = tuple(inner[linalg.PERMUTATION][axis] for axis in op[linalg.PERMUTATION])
    attrs = op.attrs.updated(linalg.PERMUTATION(permutation))
    return rw.build(linalg.transpose, inner[linalg.INPUT], op[linalg.INIT], attrs=attrs)


@rule(linalg.generic)
def drop_unused_results(op: Operation, rw: Rewriter) -> Outcome:
    """a, unused = generic outs(x, y) -> a = generic outs(x)

    Fusion keeps a result for the other readers of a producer, and those may go later.
    """
    if not op.block or len(op.results) < 2 or all(result.users for result in op.results):
        return None
    from pyir_opt.transforms.elementwise.nest import Nests  # Few programs get this far.
    from pyir_opt.transforms.elementwise.store import store

    if not (op.is_used and (nest := Nests(op.block).of(op))):
        return None
    numbers = [
        result.index
        for result, out in zip(op.results, nest.outputs, strict=True)
        if result.users or out.arg.users or rw.aliases.is_pinned(out.value)
    ]
    kept = [nest.outputs[number] for number in numbers]
    if len(kept) == len(op.results) or nest.unbounded(nest.inputs + kept):
        return None
    rw.set_operands(op.body.terminator, [nest.yielded[number] for number in numbers])
    rw.erase_unused()  # The inputs that only the dropped results needed can then go too.
    store(rw, nest._replace(outputs=kept))
    return op


RULES = [merge_transposes, drop_unused_results]
