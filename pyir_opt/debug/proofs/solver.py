"""Runs Z3 within a limit, so that the same formula always gets the same answer."""

from __future__ import annotations

import z3

from pyir_opt.debug.proofs.terms import NotModelled, float_sort, uninterpreted
from pyir_opt.ir import BF16, F16, F32, F64

EFFORT = 10_000_000
"""The limit on a query, in the solver's own steps. It comes to a few seconds."""
_MOST_MILLISECONDS = 600_000
"""Only a guard against a part of the solver that does not count its steps."""

# Z3's own strategy for floats takes several times as long for the same number of steps.
_TACTICS = ("simplify", "propagate-values", "solve-eqs", "fpa2bv", "simplify", "qfufbv")


def solve(formula: z3.BoolRef) -> z3.ModelRef | None:
    """Returns a model of the formula, or None if it has none."""
    # The circuits of float arithmetic are large, and most passes only move those ops about.
    # If there is no model whatever they compute, the solver need not look inside them.
    abstract = z3.substitute_funs(formula, *_ABSTRACTIONS)
    if not abstract.eq(formula) and _check(abstract)[0] == z3.unsat:
        return None
    answer, solver = _check(formula)
    if answer == z3.unknown:
        raise NotModelled("the solver reached its limit")
    return solver.model().translate(z3.main_ctx()) if answer == z3.sat else None


def _check(formula: z3.BoolRef) -> tuple[z3.CheckSatResult, z3.Solver]:
    context = z3.Context()  # In a new one, the solver's choices depend on the formula alone.
    solver = z3.Then(*_TACTICS, ctx=context).solver()
    # Z3 would take an interrupt for itself, and the run would go on as after a time-out.
    solver.set(rlimit=EFFORT, timeout=_MOST_MILLISECONDS, ctrl_c=False)
    solver.add(formula.translate(context))
    return solver.check(), solver


def _abstraction(example: z3.FPRef) -> tuple[z3.FuncDeclRef, z3.FPRef]:
    """Pairs an op of a rounding mode and two floats with an uninterpreted function of those."""
    sort = example.sort()
    name = f"any {example.decl().name()}"
    return example.decl(), uninterpreted(name, [z3.Var(1, sort), z3.Var(2, sort)], sort)


_ABSTRACTIONS = [
    _abstraction(compute(z3.RNE(), x, x))
    for x in (z3.FP("x", float_sort(type)) for type in (F16, BF16, F32, F64))
    for compute in (z3.fpAdd, z3.fpSub, z3.fpMul, z3.fpDiv)
]
