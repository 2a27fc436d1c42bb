"""The `builtin` dialect: modules, and casts that no conversion has resolved yet."""

from __future__ import annotations

from pyir_opt.dialects.regions import add_empty_body
from pyir_opt.ir import Dialect, DictAttr, Operation, Type, bare_or_quoted, optional_key, require
from pyir_opt.ir.constraints import ANY
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.keys import STRING
from pyir_opt.ir.symbols import SYM_VISIBILITY, check_visibility
from pyir_opt.ir.traits import GRAPH, ISOLATED, MAY_ALIAS, NO_TERMINATOR, SYMBOL_TABLE
from pyir_opt.syntax import Draft, Form, Printer, RegionDraft, TypedValues

dialect = Dialect("builtin", attributes=())

MODULE_NAME = optional_key("sym_name", STRING)


class ModuleForm(Form):
    terminal = "MODULE"

    def read(self, op: Draft, name: str | None, attrs: DictAttr | None, body: RegionDraft) -> None:
        op.add_attrs(attrs)
        if name is not None:
            op.set(MODULE_NAME(name))
        op.add_region(body)

    def write(self, op: Operation, p: Printer) -> str:
        name = "" if (symbol := op[MODULE_NAME]) is None else f" @{bare_or_quoted(symbol)}"
        attrs = p.attrs(op, MODULE_NAME, keyword="attributes")
        return f"{name}{attrs} {p.region(op.regions[0], arguments=False)}"


module = dialect.declare(
    "module",
    "Holds functions and other ops, in no order.",
    ISOLATED | SYMBOL_TABLE | GRAPH | NO_TERMINATOR,
    attrs=[MODULE_NAME, SYM_VISIBILITY],
    regions=1,
    form=ModuleForm(),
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


class UnrealizedCastForm(Form):
    terminal = "UNREALIZED_CAST"

    def read(
        self, op: Draft, inputs: TypedValues | None, types: list[Type], attrs: DictAttr | None
    ) -> None:
        op.use_typed(inputs)
        op.add_attrs(attrs)
        op.types = types

    def write(self, op: Operation, p: Printer) -> str:
        inputs = f" {p.typed_values(op.operands)}" if op.operands else ""
        return f"{inputs} to {p.types(op.results)}{p.attrs(op)}"


unrealized_conversion_cast = dialect.declare(
    "unrealized_conversion_cast",
    "Stands for a conversion between types that has no meaning yet.",
    MAY_ALIAS,
    effects=PURE,
    operands=[ANY.many],
    results=[ANY.many],
    form=UnrealizedCastForm(),
)


@unrealized_conversion_cast.checks_types
def _check_cast(op: Operation) -> None:
    require(op.results, "expected at least one result for cast operation")
