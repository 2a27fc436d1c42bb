"""Puts an `scf.for` under the test that it has a trip, which makes its body sure to run.

A loop from `%a` to `%b` becomes:

    scf.if (%a < %b) { yield the loop's results } else { yield its first values }
"""

from __future__ import annotations

from pyir_opt.dialects import arith, scf
from pyir_opt.ir import Block, Operation, Region
from pyir_opt.rewrite import Rewriter


def has_same_guard(loop: Operation, other: Operation) -> bool:
    """Whether the other loop has a trip whenever this `scf.for` has one."""
    fields = (scf.LOWER_BOUND, scf.UPPER_BOUND, scf.UNSIGNED)
    return other.defn is scf.for_ and all(loop[field] == other[field] for field in fields)


def guard(loop: Operation, rw: Rewriter) -> None:
    bounds = loop[scf.LOWER_BOUND], loop[scf.UPPER_BOUND]
    less = arith.CMPI_PREDICATE("ult" if loop[scf.UNSIGNED] else "slt")
    has_trip = rw.before(loop).build(arith.cmpi, *bounds, attrs=[less]).result
    taken, skipped = Block(), Block()
    regions = [Region(taken), Region(skipped) if loop.results else Region()]
    branch = rw.build(scf.if_, has_trip, types=loop.result_types, regions=regions)
    for old, new in zip(loop.results, branch.results, strict=True):
        new.name, old.name = old.name, ""
        rw.replace_uses(old, new)
    rw.at_start(taken).move(loop)
    rw.set_operands(taken.terminator, loop.results)
    if loop.results:
        rw.set_operands(skipped.terminator, loop[scf.INITS])
