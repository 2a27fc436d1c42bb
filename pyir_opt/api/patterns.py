"""Patterns for plugins: ops by their names, a search, and rules that start from a pattern."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from pyir_opt import rewrite
from pyir_opt.api.building import find_op
from pyir_opt.ir import OpDef, Operation, did_you_mean
from pyir_opt.rewrite import Outcome, Rule, patterns
from pyir_opt.rewrite.patterns import Capture, ConstantCapture, Match, OneOf, Pattern
from pyir_opt.transforms import matching

__all__ = ["Capture", "ConstantCapture", "Match", "OneOf", "Pattern", "find_matches", "op_pattern"]


def op_pattern(*ops: str | OpDef, **attrs: Any) -> Callable[..., Pattern]:
    """Returns a function from the patterns of operands to the pattern of any of these ops.

    Only the attributes that are given must match, as in `predicate="olt"`.
    """
    if not ops or not all(isinstance(op, str | OpDef) for op in ops):
        raise TypeError('op_pattern takes only names, as in op_pattern("math.erf")(x)')
    defns = [find_op(op) if isinstance(op, str) else op for op in ops]
    for defn in defns:
        if unknown := [name for name in attrs if name not in defn.keys]:
            hint = did_you_mean(unknown[0], list(defn.keys))
            raise TypeError(f"'{defn.name}' has no attribute '{unknown[0]}'{hint}")

    def with_operands(*operands: Pattern | float) -> Pattern:
        for defn in defns:
            is_fixed = all(group.arity == "one" for group in defn.operands)
            if is_fixed and len(operands) != (count := len(defn.operands)):
                raise TypeError(f"'{defn.name}' has {count} operand(s), not {len(operands)}")
        return patterns.op_pattern(*defns, **attrs)(*operands)

    return with_operands


def find_matches(pattern: Pattern, root: Operation) -> list[Match]:
    """Returns one match for each op in `root` whose result is such an expression."""
    _check_pattern(pattern)
    if not _is_elementwise(pattern):
        return list(filter(None, map(pattern.match, root.walk())))
    firsts = (next(matching.match_elements(pattern, op), None) for op in root.walk())
    return list(filter(None, firsts))


def pattern_rule(pattern: Pattern, function: Callable[..., Outcome]) -> Rule:
    """Makes a rule of `function(op, rewriter, **captures)`."""
    _check_pattern(pattern)
    try:
        inspect.signature(function).bind("op", "rw", **pattern.captures)
    except TypeError:
        parameters = ", ".join(["op", "rw", *pattern.captures])
        raise TypeError(f"for this pattern, write {function.__name__}({parameters})") from None
    roots = list(map(find_op, pattern.roots))
    if _is_elementwise(pattern):
        define, replace = rewrite.rule(*roots, matching.is_structured), matching.replace_matches
    else:
        define, replace = rewrite.rule(*roots), matching.replace_plain_matches
    return define(wraps(function)(partial(replace, pattern, function)))


def _check_pattern(pattern: Pattern) -> None:
    if not (isinstance(pattern, Pattern) and pattern.roots):
        raise TypeError("a pattern must have an op at its top, as `x + 1` has and `x` has not")


def _is_elementwise(pattern: Pattern) -> bool:
    return all(matching.is_elementwise(find_op(name)) for name in pattern.op_names)
