"""Runs Z3 within a limit, so that the same formula always gets the same answer."""

from __future__ import annotations

import z3

from pyir_opt.debug.proofs.terms import NotModelled, float_sort, uninterpreted
from pyir_opt.ir import BF16, F16, F32, F64

EFFORT = 10_000_000
"""The limit on a query, in the solver's own steps. It comes to a few seconds."""
_TOTAL_EFFORT, _LEAST_EFFORT = 50_000_000, 200_000
"""Once a module's queries have taken the first of these in all, each is limited to the second."""
_STEPS_PER_MILLISECOND = 200
"""A guard against a part of the solver that does not count its steps. It is far below any speed."""

# Z3's own strategy for floats takes several times as long for the same number of steps.
_TACTICS = ("simplify", "propagate-values", "solve-eqs", "fpa2bv", "simplify", "qfufbv")


class Solver:
    """Answers the queries on one module, and keeps count of their effort."""

    def __init__(self) -> None:
        self._effort_left = _TOTAL_EFFORT

    def solve(self, formula: z3.BoolRef) -> z3.ModelRef | None:
        """Returns a model of the formula, or None if it has none."""
        # The circuits of float arithmetic are large, and most passes only move those ops about.
        # If there is no model whatever they compute, the solver need not look inside them.
        abstract = z3.substitute_funs(formula, *_ABSTRACTIONS)
        if not abstract.eq(formula) and self._check(abstract)[0] == z3.unsat:
            return None
        answer, solver = self._check(formula)
        if answer == z3.unknown:
            is_spent = self._effort_left <= 0
            raise NotModelled(f"the solver reached its limit{' for the module' * is_spent}")
        # The model stays in its context. Moving it would carry over Z3's counter of fresh names,
        # and through those names each query would steer the search of the next.
        return solver.model() if answer == z3.sat else None

    def _check(self, formula: z3.BoolRef) -> tuple[z3.CheckSatResult, z3.Solver]:
        effort = EFFORT if self._effort_left > 0 else _LEAST_EFFORT
        context = z3.Context()  # In a new one, the solver's choices depend on the formula alone.
        solver = z3.Then(*_TACTICS, ctx=context).solver()
        # Z3 would take an interrupt for itself, and the run would go on as after a time-out.
        solver.set(rlimit=effort, timeout=effort // _STEPS_PER_MILLISECOND, ctrl_c=False)
        solver.add(formula.translate(context))
        answer = solver.check()
        spent = solver.statistics().get_key_value("rlimit count")
        self._effort_left -= effort if answer == z3.unknown else spent
        return answer, solver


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
