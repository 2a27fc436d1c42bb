"""Defines a plugin's rules, passes and ops like built-in ones, and checks for common mistakes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from copy import copy
from functools import wraps
from typing import Any, TypeVar, cast

from pyir_opt import dialects, rewrite
from pyir_opt.api.building import find_op
from pyir_opt.api.rewriter import CheckedRewriter
from pyir_opt.dialects.numeric import TAKES_ARRAYS
from pyir_opt.ir import Diagnostic, Dialect, OpDef, Operand, Operation, Result, Value
from pyir_opt.ir.effects import ANYTHING, PURE
from pyir_opt.ir.opdef import Declaration, Meaning
from pyir_opt.passes import registry
from pyir_opt.rewrite import Miss, Outcome, Pass, Rewriter, Rule
from pyir_opt.rewrite.patterns import Pattern
from pyir_opt.syntax import Form
from pyir_opt.syntax.formats import forms

T = TypeVar("T")
RuleFunction = Callable[..., Outcome]


def rule(*roots: str | OpDef | Pattern) -> Callable[[RuleFunction], Rule]:
    """Makes a rule of `function(op, rewriter)`, to be tried on the ops with these names.

    With one pattern instead, the rule is tried on each match, and also gets the captures by name.
    """
    if len(roots) == 1 and isinstance(pattern := roots[0], Pattern):
        from pyir_opt.api.patterns import pattern_rule  # It loads linalg.

        return lambda function: pattern_rule(pattern, _checked(function))
    ops = [root for root in roots if isinstance(root, str | OpDef)]
    if not ops or len(ops) < len(roots):
        example = 'as in @rule("arith.addf"), or one pattern'
        raise TypeError(f"a rule needs the ops that it starts from, {example}")
    define = rewrite.rule(*[find_op(op) if isinstance(op, str) else op for op in ops])
    return lambda function: define(_checked(function))


def _checked(function: RuleFunction) -> RuleFunction:
    """Checks what a rule returns, and adds the location of its op to any exception."""

    @wraps(function)
    def checked(op: Operation, rw: Rewriter, **captures: Value | float) -> Outcome:
        try:
            outcome = function(op, rw, **captures)
            if not (outcome is None or outcome is op or isinstance(outcome, Miss)):
                _check_replacement(op, outcome)
        except Exception as fault:
            where = f"the rule '{function.__name__}' was at this {op.name}"
            fault.add_note(str(Diagnostic("note", where, op.origin)))
            raise
        return outcome

    return checked


def _check_replacement(op: Operation, new: object) -> None:
    values = new.results if isinstance(new, Operation) else [new] if isinstance(new, Value) else new
    if not (isinstance(values, Sequence) and all(isinstance(one, Value) for one in values)):
        raise TypeError(f"a rule returns values, an op, a Miss or None, not {new!r}")
    if len(values) != len(op.results):
        untyped = isinstance(new, Operation) and not values
        hint = "; give `build` the new op's `types`" if untyped else ""
        raise ValueError(f"the rule replaces {len(op.results)} result(s) with {len(values)}{hint}")


class _PluginPass(Pass):
    rewriter_class = CheckedRewriter

    def __call__(self, op: Operation, rw: Rewriter, **options: Any) -> None:
        rw.changed = rw.is_bypassed = True  # so that a direct edit is still verified and shown
        super().__call__(op, rw, **options)


def define_pass(
    *, on: str | None = None, changes_rounding: bool = False
) -> Callable[[Callable[..., None]], Pass]:
    """Makes `function(op, rewriter, *, option=default)` a pass that pipelines can name.

    It runs on each op named `on`, or else on the module.
    """
    if on and (dialect := dialects.find_dialect(on.partition(".")[0])) and not dialect.partial:
        find_op(on)  # a misspelt name would silently match nothing

    def define(function: Callable[..., None]) -> Pass:
        _check_signature(function)
        definition = _PluginPass(function, on, changes_rounding)
        if registry.is_built_in(definition.name):
            raise ValueError(f"'{definition.name}' is the name of a built-in pass or pipeline")
        return registry.add(definition)

    return define


def _check_signature(function: Callable[..., None]) -> None:
    parameters = inspect.signature(function).parameters.values()
    options = [one for one in parameters if one.kind is one.KEYWORD_ONLY]
    if len(parameters) - len(options) != 2 or any(one.default is one.empty for one in options):
        raise TypeError(f"a pass is written as {function.__name__}(op, rw, *, option=default)")


def define_op(
    name: str, *, like: str | None = None, operands: int = 1, results: int = 1, pure: bool = False
) -> Callable[[Meaning], OpDef]:
    """Makes an op in a dialect of your own from its meaning, `function(op, *arrays)`.

    It has the operands, results, attributes, type rules and syntax of the op `like`. Without that
    it has the given numbers of operands and results, of any type, and only the generic form.
    """
    prefix, _, mnemonic = name.partition(".")
    if not mnemonic or prefix in dialects.BUILT_IN:
        raise ValueError(f"'{name}' is not in a dialect of your own, as 'toy.square' would be")
    dialect = dialects.find_dialect(prefix)
    if not dialect or dialects.is_modelled(dialect):
        # This way of defining ops cannot declare their types.
        dialect = dialects.add_dialect(Dialect(prefix, keeps_undeclared=True))
    plain = Declaration(
        operands=[Operand(f"operand{i}") for i in range(operands)],
        results=[Result(f"result{i}") for i in range(results)],
    )
    declared = _declaration_of(find_op(like)) if like else plain
    declared["effects"] = PURE if pure else ANYTHING

    def define(meaning: Meaning) -> OpDef:
        defn = dialect.op(mnemonic, **declared)(meaning)
        TAKES_ARRAYS.on(defn)(lambda op: True)
        return defn

    return define


def _declaration_of(model: OpDef) -> Declaration:
    if model.regions != () or model.successors != ():
        raise ValueError(f"'{model.name}' has regions or successors, so no op can be like it")
    declared = Declaration(
        operands=model.operands,
        results=model.results,
        attrs=list(model.keys.values()),
        check_types=[_as_model(model, check) for check in model.type_checks],
    )
    if model.format:
        declared["format"] = cast(Form, forms[model])
    if model.infer:
        declared["infer"] = _as_model(model, model.infer)
    return declared


def _as_model(model: OpDef, check: Callable[[Operation], T]) -> Callable[[Operation], T]:
    """Runs a check as if on the model op, since it may use interfaces that the new op lacks."""

    def ask(op: Operation) -> T:
        as_model = copy(op)
        as_model.defn = model
        return check(as_model)

    return ask
