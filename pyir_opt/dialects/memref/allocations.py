"""Ops that begin and end the life of memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyir_opt.dialects.memref.base import (
    ALIGNMENT,
    MEMREF,
    RESULT,
    SOURCE,
    check_same_element,
    check_same_space,
    dialect,
)
from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.numeric import Array, Runner
from pyir_opt.dialects.regions import check_flow, ends_in
from pyir_opt.dialects.shaped import DYNAMIC_SIZES, check_dynamic_sizes, given_sizes
from pyir_opt.ir import (
    INDEX,
    OPERANDS,
    RESULTS,
    Constraint,
    DictAttr,
    Invalid,
    Operands,
    Operation,
    OptionalOperand,
    Type,
    require,
)
from pyir_opt.ir.constraints import A_MEMREF, ANY_MEMREF
from pyir_opt.ir.effects import PURE, Allocates, Frees, MayBeUndefined, Reads
from pyir_opt.ir.flow import runs_one_region
from pyir_opt.ir.layouts import count_symbols, has_identity_layout
from pyir_opt.ir.opdef import Declaration
from pyir_opt.ir.traits import ISOLATED, ON_STACK, REPEATS, SYMBOL_TABLE, TERMINATOR, UNKNOWN
from pyir_opt.syntax import RETURN_LIKE, Draft, Form, Printer, RegionDraft
from pyir_opt.syntax.directives import Element, Reading, custom_directive

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import MemRef

SYMBOLS = Operands("symbols", INDEX)

_A_1D_MEMREF = Constraint(
    "1D memref of any type values", lambda type: A_MEMREF.accepts(type) and type.rank == 1
)


@custom_directive(dialect)
class LayoutSymbols(Element):
    """`[%offset, %stride]`. An empty list may be written or left out."""

    rule = "[indices]"
    writes_space = True

    def __init__(self, symbols: Operands) -> None:
        self.symbols = symbols

    def read(self, reading: Reading) -> None:
        reading.names[self.symbols.name] = next(reading.parts) or ()

    def write(self, op: Operation, p: Printer) -> str:
        return f"[{p.values(op[self.symbols])}]" if op[self.symbols] else ""


def _check_symbols(op: Operation) -> None:
    found, wanted = len(op[SYMBOLS]), count_symbols(op.result.type)
    counts = f"expected {wanted}, got {found}"
    require(found == wanted, f"symbol operand count does not equal memref symbol count: {counts}")


_ALLOCATION = Declaration(
    operands=[DYNAMIC_SIZES, SYMBOLS],
    results=[RESULT],
    attrs=[ALIGNMENT],
    effects=[Allocates(RESULT), MayBeUndefined()],
    shapes=given_sizes,
    format="`(` $sizes `)` custom<LayoutSymbols>($symbols) attr-dict `:` type($result)",
    check_types=[check_dynamic_sizes, _check_symbols],
)


def _allocate(op: Operation, run: Runner, operands: Sequence[Array], on_stack: bool) -> MemRef:
    numbers = map(int, operands)
    shape = merge(op.result.type.shape, numbers)
    memref = run.memory.allocate(op, op.result.type, shape, list(numbers), on_stack=on_stack)
    return memref if on_stack else run.memory.heap.add(op, memref)


@dialect.op("alloc", **_ALLOCATION | {"result_hint": "alloc"})
def alloc(op: Operation, run: Runner, *operands: Array) -> MemRef:
    """New memory on the heap, whose elements have no value yet."""
    return _allocate(op, run, operands, on_stack=False)


@dialect.op("alloca", ON_STACK, **_ALLOCATION | {"result_hint": "alloca"})
def alloca(op: Operation, run: Runner, *operands: Array) -> MemRef:
    """New memory on the stack, which lives until its function or `alloca_scope` ends."""
    return _allocate(op, run, operands, on_stack=True)


@alloca.checks_structure
def _check_in_scope(op: Operation) -> None:
    """A function, a loop and an `alloca_scope` each have a stack, and so may an unknown op."""
    holder = op.parent
    while holder:
        own = holder.defn.traits & (ISOLATED | REPEATS | UNKNOWN | SYMBOL_TABLE)
        if holder.defn is alloca_scope or (own and not own & SYMBOL_TABLE):
            return
        holder = holder.parent
    raise Invalid("requires an ancestor op with AutomaticAllocationScope trait")


@dialect.op(
    "dealloc",
    operands=[MEMREF.typed(ANY_MEMREF)],
    effects=[Frees(MEMREF), MayBeUndefined()],
    format="$memref attr-dict `:` type($memref)",
)
def dealloc(op: Operation, memref: MemRef) -> Sequence[Array]:
    """Frees memory on the heap."""
    memref.free()
    return ()


NEW_SIZE = OptionalOperand(DYNAMIC_SIZES.name, INDEX)


@dialect.op(
    "realloc",
    operands=[SOURCE.typed(_A_1D_MEMREF), NEW_SIZE],
    results=[RESULT.typed(_A_1D_MEMREF)],
    attrs=[ALIGNMENT],
    effects=[Reads(SOURCE), Frees(SOURCE), Allocates(RESULT), MayBeUndefined()],
    shapes=given_sizes,
    format="$source (`(` $sizes^ `)`)? attr-dict `:` type($source) `to` type($result)",
)
def realloc(op: Operation, run: Runner, old: MemRef, *size: Array) -> MemRef:
    """Moves as many elements as fit to memory of another size, and frees the old memory."""
    new = _allocate(op, run, size, on_stack=False)
    kept = min(old.shape, new.shape)
    new.view(kept, [1], 0).write(old.view(kept, [1], 0).read())
    old.free()
    return new


@realloc.checks_types
def _check_realloc(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    for role, type in (("source", source), ("result", result)):
        require(has_identity_layout(type), f"unsupported layout for {role} memref type '{type}'")
    check_same_space(source, result)
    check_same_element(source, result)
    fault = "unnecessary" if result.static else "missing"
    fits = result.static == (op[NEW_SIZE] is None)
    require(fits, f"{fault} dimension operand for result type '{result}'")


class ScopeForm(Form):
    rule = "[arrow_types] region [dict]"

    def read(
        self, op: Draft, types: Sequence[Type] | None, body: RegionDraft, attrs: DictAttr | None
    ) -> None:
        op.add_region(body)
        op.add_attrs(attrs)
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str:
        results = f" -> ({p.types(op.results)})" if op.results else ""
        is_implied = not (op.results or op.body.terminator.attrs.entries)
        body = p.region(op.regions[0], arguments=False, terminator=not is_implied)
        return f" {results} {body}{p.attrs(op)}"


@dialect.op(
    "alloca_scope",
    results=[RESULTS],
    regions=["body"],
    effects=PURE,
    flow=runs_one_region,
    format=ScopeForm(),
)
def alloca_scope(op: Operation, run: Runner) -> list[Array]:
    """Runs its region, and then frees what that allocated on the stack."""
    with run.memory.scope():
        return run.region(op.regions[0], [])


scope_return = dialect.declare(
    "alloca_scope.return",
    "Leaves an `alloca_scope` with its results.",
    TERMINATOR,
    operands=[OPERANDS],
    parents=[alloca_scope.name],
    format=RETURN_LIKE,
)
ends_in(alloca_scope, scope_return)


@alloca_scope.checks_structure
def _check_scope(op: Operation) -> None:
    require(not op.body.args, "region should have no arguments")
    check_flow(op)
