"""Ops that run one of their regions once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from pyir_opt.dialects.numeric import Array, Runner, np
from pyir_opt.dialects.regions import (
    add_terminator,
    check_flow,
    check_one_block,
    end_arms,
    terminator_of,
)
from pyir_opt.dialects.scf.base import (
    CHOSEN_REGION,
    CONDITION,
    dialect,
    write_body,
    write_results,
    yield_,
)
from pyir_opt.ir import I1, INDEX, RESULTS, DictAttr, Key, Operand, Operation, Region, Type, require
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.flow import CHOSEN_EDGE, Edge, IntegerOf, first_edge_if_true, runs_one_region
from pyir_opt.ir.keys import INT64_ARRAY, PRESENT
from pyir_opt.ir.traits import SINGLE_BLOCK
from pyir_opt.syntax import Draft, Form, Name, Printer, RegionDraft
from pyir_opt.syntax.drafts import BlockDraft

SELECTOR = Operand("selector", INDEX)
CASES = Key("cases", INT64_ARRAY)
NO_INLINE = Key("no_inline", PRESENT, False)


class IfForm(Form):
    rule = 'VALUE [arrow_types] region ["else" region] [dict]'

    def read(
        self,
        op: Draft,
        condition: Name,
        types: Sequence[Type] | None,
        then: RegionDraft,
        otherwise: RegionDraft | None,
        attrs: DictAttr | None,
    ) -> None:
        op.use([condition], I1)
        op.add_region(then)
        op.add_region([BlockDraft(None, (), [])] if otherwise == [] else otherwise)
        op.add_attrs(attrs)
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str:
        bodies = " else ".join([write_body(region, p) for region in op.regions if region.blocks])
        return f" {op[CONDITION].name}{write_results(op, p)} {bodies}{p.attrs(op)}"


@dialect.op(
    "if",
    SINGLE_BLOCK,
    operands=[CONDITION],
    results=[RESULTS],
    regions=["then", "else"],
    effects=PURE,
    format=IfForm(),
)
def if_(op: Operation, run: Runner, condition: Array) -> list[Array]:
    """Runs the first region if the condition holds, and else the second, which may be empty."""
    region = op.regions[0 if condition else 1]
    return run.region(region, []) if region.blocks else []


CHOSEN_REGION.on(if_)(lambda op, operands: np.where(operands[0], 0, 1))
CHOSEN_EDGE.on(if_)(first_edge_if_true)


@if_.flows
def _flow_of_if(op: Operation) -> list[Edge]:
    into_then, *others = runs_one_region(op)
    return [Edge(op, into_then.target, condition=op[CONDITION]), *others]


if_.implies(partial(end_arms, yield_))


@if_.checks_structure
def _check_if(op: Operation) -> None:
    then, otherwise = op.regions
    require(
        then.blocks, "region #0 ('thenRegion') failed to verify constraint: region with 1 blocks"
    )
    require(otherwise.blocks or not op.results, "must have an else block if defining values")
    for index, region in enumerate(op.regions):
        if region.blocks:
            require(not region.blocks[0].args, f"region #{index} should have no arguments")
            terminator_of(region, yield_)
    check_flow(op)


class SwitchForm(Form):
    rule = 'VALUE [dict] ["->" types] switch_cases "default" region'
    subrules = (
        "switch_cases: switch_case*",
        'switch_case: "case" INT region',
    )

    def read(
        self,
        op: Draft,
        selector: Name,
        attrs: DictAttr | None,
        types: list[Type] | None,
        cases: list[tuple[int, RegionDraft]],
        default: RegionDraft,
    ) -> None:
        op.use([selector], INDEX)
        op.add_attrs(attrs)
        op.set(CASES(tuple(number for number, _ in cases)))
        for region in (default, *(region for _, region in cases)):
            op.add_region(region)
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str:
        default, *regions = op.regions
        results = f" -> {p.types(op.results)}" if op.results else ""
        lines = [f" {op[SELECTOR].name}{p.attrs(op, CASES)}{results} "]
        for number, region in zip(op[CASES], regions, strict=True):
            lines.append(f"case {number} {p.region(region)}")
        return f"\n{p.indent}".join([*lines, f"default {write_body(default, p)}"])


@dialect.op(
    "index_switch",
    SINGLE_BLOCK,
    operands=[SELECTOR],
    results=[RESULTS],
    attrs=[CASES],
    regions=None,
    effects=PURE,
    flow=runs_one_region,
    format=SwitchForm(),
)
def index_switch(op: Operation, run: Runner, selector: Array) -> list[Array]:
    """Runs the region of the case that equals the operand. The first region is the default."""
    by_case = dict(zip(op[CASES], op.regions[1:], strict=True))
    return run.region(by_case.get(int(selector), op.regions[0]), [])


@CHOSEN_REGION.on(index_switch)
def _chosen_case(op: Operation, operands: Sequence[Array]) -> Array:
    chosen = np.zeros(operands[0].shape, int)
    for number, case in enumerate(op[CASES], 1):
        chosen[operands[0] == case] = number
    return chosen


@CHOSEN_EDGE.on(index_switch)
def _edge_to_case(op: Operation, integer_of: IntegerOf) -> int | None:
    if (selector := integer_of(op[SELECTOR])) is None:
        return None
    return op[CASES].index(selector) + 1 if selector in op[CASES] else 0


index_switch.implies(partial(add_terminator, yield_))


@index_switch.checks_structure
def _check_switch(op: Operation) -> None:
    require(op.regions, "expected 1 or more regions")
    check_one_block(op)
    default, *regions = op.regions
    counts = f"has {len(regions)} case regions but {len(op[CASES])} case values"
    require(len(regions) == len(op[CASES]), counts)
    for number, count in Counter(op[CASES]).items():
        require(count == 1, f"has duplicate case value: {number}")
    _check_case(op, default, "default region")
    for index, region in enumerate(regions):
        _check_case(op, region, f"case region #{index}")


def _check_case(op: Operation, region: Region, name: str) -> None:
    require(not region.blocks[0].args, f"{name} should have no arguments")
    yielded = terminator_of(region, yield_).operand_types
    counts = f"return {len(op.results)} values, but {name} returns {len(yielded)}"
    require(len(yielded) == len(op.results), f"expected each region to {counts}")
    for result, type in zip(op.results, yielded, strict=True):
        wanted = f"expected result #{result.index} of each region to be '{result.type}'"
        require(type is result.type, wanted)


@dialect.op(
    "execute_region",
    results=[RESULTS],
    attrs=[NO_INLINE],
    regions=["body"],
    effects=PURE,
    flow=runs_one_region,
    format="custom<ArrowTypes>($results) (`no_inline` $no_inline^)? $body attr-dict",
)
def execute_region(op: Operation, run: Runner) -> list[Array]:
    """Runs its region, which may have several blocks."""
    return run.region(op.regions[0], [])


@execute_region.checks_structure
def _check_execute(op: Operation) -> None:
    require(op.regions[0].blocks, "region needs to have at least one block")
    require(not op.body.args, "region cannot have any arguments")
    check_flow(op)
