"""Makes convolutions and poolings keep their channels last, and the ops between them too.

One sweep goes down the function. An op that changes its layout is rebuilt in the new one, and its
users get a transpose of the new result back to the old layout, so the IR is valid at each step. A
user that can work in any layout looks through that transpose and is rebuilt in turn. The transpose
dies with its last user, and so stays only where something needs the old order, as a flatten does.

In reading order:

    layouts     which values have moved to another layout, and which feed a convolution
    biases      moves a convolution's bias behind it, before the sweep
    windows     convolutions and poolings, which choose the layout
    structured  other linalg ops, whose loops follow it
    tensors     pads, slices, concatenations and reshapes, which follow it too
"""

from __future__ import annotations

from math import inf, prod
from typing import Annotated

from pyir_opt.buffers.legality import ALLOWED, Verdict, can_relocate
from pyir_opt.dialects import linalg
from pyir_opt.ir import ANY_EFFECT, Operation, effect_of
from pyir_opt.passes.channels_last import biases, structured, tensors, windows
from pyir_opt.passes.channels_last.layouts import Layouts, Rule
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.products import ops_in_order
from pyir_opt.transforms.transposes import has_plain_tensors

_RULES = windows.RULES | tensors.RULES
_NN_WINDOWS = ("nn.conv2d", "nn.pool2d", "nn.adaptive_pool2d")


@define_pass(on="func.func", changes_rounding=True)
def channels_last(
    func: Operation,
    rw: Rewriter,
    *,
    min_work: Annotated[int, "Leave a function whose windows take fewer millions of steps."] = 0,
) -> None:
    """Turn NCHW convolutions and poolings into NHWC ones, which changes rounding."""
    if 0 < _work_of_windows(func) < min_work * 1e6:
        rw.remark(func, f"keeps its layouts: its windows take fewer than {min_work} million steps")
        return
    for op in ops_in_order(func):
        if op.defn in windows.RULES:
            biases.add_bias_afterwards(op, rw)
        elif op.name in _NN_WINDOWS:
            rw.remark(op, "keeps its layout: nn has no channels-last form, so run lower first")
    images = [op.operands[0] for op in ops_in_order(func) if op.defn in windows.RULES]
    if not images:
        return
    layouts = Layouts(rw, images)
    for op in ops_in_order(func):
        rule = _rule_for(op)
        if not (rule and has_plain_tensors(op) and _is_concerned(op, layouts)):
            continue
        if verdict := _may_rebuild(op, rw):
            layouts.before(op)
            if results := rule(op, layouts):
                layouts.replace(op, results)
                rw.commit("channels-last", op)
        else:
            rw.remark(op, f"keeps its layout: {verdict.reason}")


def _work_of_windows(func: Operation) -> float:
    """How often the bodies of the NCHW ops run in all. A `?` extent may be of any size."""
    views = (linalg.structured(op) for op in ops_in_order(func) if op.defn in windows.RULES)
    return sum(prod(inf if n is None else n for n in view.extents) for view in views if view)


def _rule_for(op: Operation) -> Rule | None:
    return _RULES.get(op.defn) or (structured.follow if linalg.INDEXING.of(op) else None)


def _is_concerned(op: Operation, layouts: Layouts) -> bool:
    """Whether the op chooses a layout, reads a moved value, or makes an image for a later layer."""
    return (
        op.defn in windows.RULES
        or any(map(layouts.order_of, op.operands))
        or op in layouts.gathers
        or op.results[0] in layouts.images
    )


def _may_rebuild(op: Operation, rw: Rewriter) -> Verdict:
    if effect_of(op) == ANY_EFFECT:
        return Verdict("its body has effects, whose order would change")
    verdicts = (can_relocate(rw.aliases, result) for result in op.results)
    return next((verdict for verdict in verdicts if not verdict), ALLOWED)
