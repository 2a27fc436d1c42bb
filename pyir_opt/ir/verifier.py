"""Checks that a module is valid IR.

- Each op has the operands, results, attributes, regions and parent that its definition declares,
  and passes the definition's own checks.
- Each block ends in a terminator, and has none elsewhere. Nothing branches to an entry block.
- Each use is dominated by its definition, and crosses no isolated op.
- Names in a symbol table are unique, and references to them hold.

An unknown op may end a block, and its regions may be graphs without terminators.
"""

from __future__ import annotations

from collections.abc import Container

from pyir_opt.ir import traits
from pyir_opt.ir.diagnostics import Diagnostic, IRError
from pyir_opt.ir.dominance import walk_dominator_tree
from pyir_opt.ir.errors import Invalid, require
from pyir_opt.ir.groups import check_constraint, check_count, check_derived_type
from pyir_opt.ir.keys import SEGMENTS
from pyir_opt.ir.opdef import Check
from pyir_opt.ir.operation import Block, Operation, Region, Value
from pyir_opt.ir.symbols import SymbolTables

_MAY_END_BLOCK = traits.TERMINATOR | traits.UNKNOWN
_MAY_BE_GRAPH = traits.GRAPH | traits.UNKNOWN

_valid_signatures: set[tuple[object, ...]] = set()
"""Real programs repeat a few combinations of op, attributes and types; each is checked once."""


def verify(root: Operation, edited: Container[Operation] | None = None) -> None:
    """Raises `IRError` at the first fault.

    If the IR was valid before, only the `edited` ops need their own checks again. Dominance and
    symbols are checked everywhere.
    """
    verifier = _Verifier(edited)
    verifier.visible.update(root.operands)
    verifier.check_op(root)
    verifier.check_symbols()
    for check in verifier.module_checks:
        check(root)


def is_well_formed(op: Operation) -> bool:
    """Whether the op and its regions are valid, given the values that they use from outside."""
    verifier = _Verifier(None)
    verifier.visible.update(op.operands, op.captures())
    try:
        verifier.check_op(op)
    except IRError:
        return False
    return True


def op_error(op: Operation, message: object, *notes: Diagnostic) -> IRError:
    return IRError(f"'{op.name}' op {message}", op.origin, *notes)


def may_use_before_definition(region: Region) -> bool:
    """Whether it is a graph region, or belongs to an unknown op and so might be one."""
    op = region.op
    return op is not None and op.defn.traits & _MAY_BE_GRAPH != 0 and len(region.blocks) == 1


class _Verifier:
    def __init__(self, edited: Container[Operation] | None) -> None:
        self.edited = edited
        self.visible: set[Value] = set()
        """The values that the op being checked may use."""
        self.symbol_users: list[Operation] = []
        """These are checked last, since the symbol that one refers to may be defined after it."""
        self.symbols = SymbolTables()
        self.module_checks: dict[Check, None] = {}

    def check_op(self, op: Operation) -> None:
        defn = op.defn
        if not self.visible.issuperset(op.operands):
            raise self._invisible_operand(op)
        # A terminator becomes invalid without an edit of its own if an op is put after it.
        is_buried = defn.traits & traits.TERMINATOR and op.next
        if self.edited is None or op in self.edited or is_buried:
            check_definition(op)
        if defn.symbol_checks:
            self.symbol_users.append(op)
        if defn.module_check:
            self.module_checks[defn.module_check] = None
        if op.regions:
            self._check_regions(op)

    def check_symbols(self) -> None:
        for op in self.symbol_users:
            try:
                for check in op.defn.symbol_checks:
                    check(op, self.symbols)
            except Invalid as fault:
                raise op_error(op, fault) from None

    def _check_regions(self, op: Operation) -> None:
        outside = self.visible
        if op.defn.traits & traits.ISOLATED:
            self.visible = set()
        for region in op.regions:
            if len(region.blocks) > 1:
                self._check_control_flow(region)
            elif may_use_before_definition(region):
                self._check_unordered(region, region.blocks)
            elif region.blocks:
                self.visible.difference_update(self._check_block(region.blocks[0]))
        self.visible = outside
        if op.defn.traits & traits.ISOLATED:
            # Last, as in mlir-opt, whose tests often leave a function without its `return`.
            _check_terminators(op)
        if op.defn.traits & traits.SYMBOL_TABLE:
            self.symbols.tables[op]  # reading a table refuses a repeated name

    def _check_block(self, block: Block) -> list[Value]:
        """Leaves the block's values visible, and returns them."""
        visible, defined = self.visible, list(block.args)
        visible.update(defined)
        op = block.first
        while op:
            self.check_op(op)
            visible.update(op.results)
            defined += op.results
            op = op.next
        return defined

    def _check_control_flow(self, region: Region) -> None:
        defined: dict[Block, list[Value]] = {}
        for block, entering in walk_dominator_tree(region):
            if entering:
                defined[block] = self._check_block(block)
            else:
                self.visible.difference_update(defined[block])
        self._check_unordered(region, [block for block in region.blocks if block not in defined])

    def _check_unordered(self, region: Region, blocks: list[Block]) -> None:
        """In a graph region or an unreachable block, any value of the region may be used."""
        values = [arg for block in region.blocks for arg in block.args]
        values += [value for block in region.blocks for op in block.ops for value in op.results]
        self.visible.update(values)
        for block in blocks:
            self._check_block(block)
        self.visible.difference_update(values)

    def _invisible_operand(self, op: Operation) -> IRError:
        index, value = next(pair for pair in enumerate(op.operands) if pair[1] not in self.visible)
        region = value.block.region if value.block else None
        if region is None:
            return op_error(op, f"operand #{index} is a value that was erased")
        scope = op.parent
        while scope and region not in scope.regions:
            if scope.defn.traits & traits.ISOLATED:
                note = Diagnostic("note", "required by region isolation constraints", scope.origin)
                return op_error(op, "using value defined outside the region", note)
            scope = scope.parent
        notes = [Diagnostic("note", "operand defined here", value.op.origin)] if value.op else []
        return IRError(f"operand #{index} does not dominate this use", op.origin, *notes)


def check_definition(op: Operation) -> None:
    """Checks all that the op's definition asks of it."""
    defn = op.defn
    signature = [defn, op.attrs, len(op.operands), len(op.regions), len(op.successors)]
    for value in op.operands:
        signature.append(value.type)
    for value in op.results:
        signature.append(value.type)
    try:
        if (key := tuple(signature)) not in _valid_signatures:
            check_signature(op)
            _valid_signatures.add(key)
        if op.next and (defn.traits & traits.TERMINATOR or op.successors):
            raise Invalid("must be the last operation in the parent block")
        if defn.parents:
            _check_parent(op)
        if op.regions:
            _check_blocks(op)
            if not defn.traits & traits.ISOLATED:
                _check_terminators(op)
        for check in defn.structure_checks:
            check(op)
    except Invalid as fault:
        raise op_error(op, fault) from None


def check_signature(op: Operation) -> None:
    """Checks all that follows from the op's attributes, its types and its number of regions."""
    defn = op.defn
    for names, found, what in (
        (defn.regions, len(op.regions), "region"),
        (defn.successors, len(op.successors), "successor"),
    ):
        wanted = found if names is None else len(names)
        amounts = {0: f"requires zero {what}s", 1: f"requires one {what}"}
        amount = amounts.get(wanted, f"expected {wanted} {what}s")
        require(wanted == found, f"{amount}, but found {found}")
    for key in defn.keys.values():
        op[key]  # reading an attribute refuses a missing or a wrong one
    if defn.segmented:
        _check_segments(op)
    else:
        check_count(defn.operands, len(op.operands), "operand")
    check_count(defn.results, len(op.results), "result")
    for check_group in (check_constraint, check_derived_type):
        for group in (*defn.operands, *defn.results):
            check_group(group, op)
    for check in defn.type_checks:
        check(op)


def _check_segments(op: Operation) -> None:
    sizes, groups, name = op[SEGMENTS], len(op.defn.operands), SEGMENTS.name
    require(len(sizes) == groups, f"'{name}' must have {groups} elements, but got {len(sizes)}")
    require(min(sizes) >= 0, f"'{name}' attribute cannot have negative elements")
    require(
        sum(sizes) == len(op.operands),
        f"operand count ({len(op.operands)}) does not match with the total size ({sum(sizes)}) "
        f"specified in attribute '{name}'",
    )


def _check_parent(op: Operation) -> None:
    parent, allowed = op.parent, op.defn.parents
    if parent is None or parent.defn.name not in allowed:
        choice = "to be one of " if len(allowed) > 1 else ""
        raise Invalid(f"expects parent op {choice}'{', '.join(allowed)}'")


def _needs_terminators(op: Operation, region: Region) -> bool:
    return len(region.blocks) > 1 or not op.defn.traits & (traits.NO_TERMINATOR | traits.UNKNOWN)


def _check_terminators(op: Operation) -> None:
    for region in op.regions:
        for block in region.blocks:
            last = block.last
            if last and not last.defn.traits & _MAY_END_BLOCK and _needs_terminators(op, region):
                raise IRError(f"block with no terminator, has '{last.name}'", last.origin)


def _check_blocks(op: Operation) -> None:
    own = op.defn.traits
    for index, region in enumerate(op.regions):
        blocks = region.blocks
        if len(blocks) > 1 and own & (traits.SINGLE_BLOCK | traits.GRAPH):
            raise Invalid(f"expects region #{index} to have 0 or 1 blocks")
        for block in blocks:
            last = block.last
            if last is None:
                empty = "has an empty block: expect at least a terminator"
                require(not _needs_terminators(op, region), empty)
                continue
            for target in last.successors:
                if target.region is not region:
                    raise op_error(last, "branching to block of a different region")
                if target is blocks[0]:
                    raise IRError("entry block of region may not have predecessors", op.origin)
