"""The `builtin` dialect: modules, and casts that no conversion has resolved yet."""

from __future__ import annotations

from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.regions import add_empty_body
from pyir_opt.ir import OPERANDS, RESULTS, Dialect, Operation, Value, optional_key, require
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.keys import SYMBOL_NAME
from pyir_opt.ir.symbols import SYM_VISIBILITY, check_visibility
from pyir_opt.ir.traits import GRAPH, ISOLATED, MAY_ALIAS, NO_TERMINATOR, SYMBOL_TABLE

dialect = Dialect("builtin")

MODULE_NAME = optional_key("sym_name", SYMBOL_NAME)


module = dialect.declare(
    "module",
    "Holds functions and other ops, in no order.",
    ISOLATED | SYMBOL_TABLE | GRAPH | NO_TERMINATOR,
    attrs=[MODULE_NAME, SYM_VISIBILITY],
    regions=["body"],
    format="($sym_name^)? attr-dict-with-keyword $body",
    check_types=[check_visibility],
)


module.implies(add_empty_body)


@module.checks_structure
def _check_module(op: Operation) -> None:
    require(op.regions[0].blocks, "region #0 failed to verify constraint: region with 1 blocks")
    require(not op.body.args, "region should have no arguments")
    for name in op.attrs.without(*module.keys).by_name:
        require(
            "." in name, f"can only contain attributes with dialect-prefixed names, found: '{name}'"
        )


unrealized_conversion_cast = dialect.declare(
    "unrealized_conversion_cast",
    "Stands for a conversion between types that has no meaning yet.",
    MAY_ALIAS,
    operands=[OPERANDS],
    results=[RESULTS],
    effects=PURE,
    format="($operands^ `:` type($operands))? `to` type($results) attr-dict",
)


@folds(unrealized_conversion_cast)
def _cancel_conversions(op: Operation, known: Known, *values: Value) -> Folded:
    """A conversion to the same types, or back to the types before the last one -> those values"""
    if op.operand_types == op.result_types:
        return values
    inner = values[0].made_by(op.defn) if values else None
    is_undone = inner and tuple(inner.results) == values and inner.operand_types == op.result_types
    return inner.operands if inner and is_undone else None


@unrealized_conversion_cast.checks_types
def _check_cast(op: Operation) -> None:
    require(op.results, "expected at least one result for cast operation")
