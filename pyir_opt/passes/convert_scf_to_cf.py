"""Turns the loops and branches of `scf` into blocks that end in `cf` branches.

    %r = scf.for %i = %a to %b step %c         cf.br ^test(%a, %first)
        iter_args(%x = %first) {             ^test(%i, %x):
      ...                                      cf.cond_br (%i < %b), ^body, ^exit
      scf.yield %next                        ^body:
    }                                          ...
                                               cf.br ^test(%i + %c, %next)
                                             ^exit:                          // %r is now %x

A region is flattened in one walk, in the order of its text. Each op is moved at most once, to the
end of the block that is being filled, and the region gets its new list of blocks at the end. So the
time is linear, however many loops there are and however they nest. The blocks and their order are
those that MLIR makes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyir_opt.buffers.accesses import has_scalar_body
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import arith, cf, scf
from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.dialects.arith.ranges import signed_range, unsigned_range
from pyir_opt.dialects.builders import build_index
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.ir import (
    I32,
    I64,
    Block,
    DenseAttr,
    Diagnostic,
    DialectAttr,
    NamedAttr,
    OpDef,
    Operation,
    Region,
    Value,
    VectorType,
    integer_of,
    op_error,
    traits,
    wrap,
)
from pyir_opt.rewrite import Rewriter, define_pass

_LOWERED_BY = {"affine": "lower-affine", "linalg": "convert-linalg-to-loops", "nn": "lower"}
"""The pass that takes away the single-block regions of each dialect."""


@define_pass()
def convert_scf_to_cf(root: Operation, rw: Rewriter) -> None:
    """Turn `scf` loops and branches into blocks and `cf` branches."""
    firsts: dict[Region, Operation] = {}
    _find_regions(root, None, firsts)
    for region, first in firsts.items():
        _check_region(region, first)
        _check_updates(region, first, rw.aliases)
    for region, first in firsts.items():
        _Flattener(rw).flatten(region)
        rw.commit("scf-to-cf", region.op or first, "wrote its loops and branches as blocks")


# What cannot be converted.


def _find_regions(
    holder: Operation, flattened_into: Region | None, firsts: dict[Region, Operation]
) -> None:
    """Notes each region that will get new blocks, with the first op that is to give it some."""
    for region in holder.regions:
        target = flattened_into or region
        for op in (op for block in region.blocks for op in block.ops if op.regions):
            if op.defn in _CONVERSIONS:
                _check_op(op)
                firsts.setdefault(target, op)
            is_inlined = op.defn in _CONVERSIONS or (op.defn is scf.reduce and flattened_into)
            _find_regions(op, target if is_inlined else None, firsts)


def _check_op(op: Operation) -> None:
    if op.defn is scf.parallel and not scf.has_all_bounds(op):
        raise op_error(op, "needs a lower and an upper bound for each step")
    if op.defn is scf.forall and op.results:
        why = "has shared outputs, which branches cannot express"
        raise op_error(op, f"{why}; run one-shot-bufferize first")


def _check_region(region: Region, op: Operation) -> None:
    holder = region.op
    assert holder
    if len(region.blocks) > 1 or _may_have_blocks(holder, region.blocks[0]):
        return
    message = f"cannot become branches inside '{holder.name}', whose region must keep one block"
    if earlier := _LOWERED_BY.get(holder.defn.dialect_name):
        is_on_tensors = holder.results and holder.defn.dialect_name == "linalg"
        message += f"; run {'one-shot-bufferize and ' * bool(is_on_tensors)}{earlier} first"
    raise op_error(op, message, Diagnostic("note", "the enclosing op", holder.origin))


def _check_updates(region: Region, first: Operation, aliases: Aliases) -> None:
    """An in-place variant may overwrite only a buffer of its own block.

    One that ends up in another block gets a new buffer after the pass. That is wrong only if the
    buffer is a writable argument, whose caller must see the write.
    """
    ops = [op for block in region.blocks for op in block.ops]
    for op in (inner for outer in ops[ops.index(first) :] for inner in outer.walk()):
        if op.defn.traits & traits.IN_PLACE and aliases.updates_argument(op):
            why = "overwrites a writable argument, which it could not do from another block"
            raise op_error(op, f"{why}; run lower first")


def _may_have_blocks(holder: Operation, block: Block) -> bool:
    """As in MLIR, an unknown op is trusted, unless its block is plainly no part of a flow graph."""
    own = holder.defn.traits
    if not own & traits.UNKNOWN:
        is_limited = own & (traits.SINGLE_BLOCK | traits.GRAPH | traits.NO_TERMINATOR)
        return not (is_limited or has_scalar_body(holder))
    uses = ((op, user) for op in block.ops for result in op.results for user in result.users)
    is_ordered = all((at := user.ancestor_in(block)) and op.order < at.order for op, user in uses)
    return is_ordered and bool(block.terminator.defn.traits & (traits.TERMINATOR | traits.UNKNOWN))


# The conversion.


class _Flattener:
    """Lays out the blocks of one region. The Rewriter points at the end of the last of them."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.blocks: list[Block] = []

    def flatten(self, region: Region) -> None:
        for block in region.blocks:
            self.start(block)
            self.add_ops(block.ops)
        self.rw.set_blocks(region, self.blocks)

    def start(self, block: Block) -> None:
        self.blocks.append(block)
        self.rw.at_end(block)

    def add_ops(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            if convert := _CONVERSIONS.get(op.defn):
                self.rw.origin = op.origin
                self.rw.replace(op, convert(self, op))
            elif op.block is not self.blocks[-1]:
                self.rw.move(op)

    def add_body(self, block: Block) -> Operation:
        """Adds all but the terminator, which it returns. That is erased with the op around it."""
        *ops, end = block.ops
        self.add_ops(ops)
        self.rw.origin = end.origin
        return end

    def block_with(self, args: Sequence[Value]) -> Block:
        """A new block that takes over these arguments, with their names and their users."""
        block = Block()
        self.rw.set_arguments(block, args)
        return block

    def jump(self, target: Block, values: Sequence[Value], hints: Sequence[NamedAttr] = ()) -> None:
        self.rw.build(cf.br, values, successors=[target], attrs=hints)

    # Branches. Each conversion returns the values that stand for the op's results.

    def if_(self, op: Operation) -> Sequence[Value]:
        join = Block(op.result_types)
        arms = {block: Block() for block in op.blocks}
        self.rw.build(cf.cond_br, op[scf.CONDITION], [], [], successors=[*arms.values(), join][:2])
        self._add_arms(arms, join)
        if op.results:  # MLIR adds this empty block, and tests that are written for it expect one.
            self.jump(following := Block(), [])
            self.start(following)
        return join.args

    def index_switch(self, op: Operation) -> Sequence[Value]:
        default, *cases = op.blocks
        arms = {block: Block() for block in (*cases, default)}
        # MLIR always casts to i32, and so takes 2^32 for 0. We do so only if all numbers fit.
        numbers = (*signed_range(op[scf.SELECTOR]), *op[scf.CASES])
        element = I32 if all(wrap(number, I32) == number for number in numbers) else I64
        flag = self.rw.build(arith.index_cast, op[scf.SELECTOR], types=[element]).result
        attrs = [cf.CASE_SEGMENTS((0,) * len(cases))]
        if cases:
            type = VectorType((len(cases),), element)
            attrs.append(cf.CASE_VALUES(DenseAttr.from_bits(type, op[scf.CASES])))
        targets = [arms[block] for block in op.blocks]
        self.rw.build(cf.switch, flag, [], [], attrs=attrs, successors=targets)
        self._add_arms(arms, join := Block(op.result_types))
        return join.args

    def execute_region(self, op: Operation) -> Sequence[Value]:
        blocks, join = op.blocks, Block(op.result_types)
        # Its blocks branch to each other, so they stay the same objects.
        self.rw.set_blocks(op.regions[0], [])
        self.jump(blocks[0], [])
        for block in blocks:
            self.start(block)
            self.add_ops(block.ops)
            if (end := self.blocks[-1].terminator).defn is scf.yield_:
                self.rw.origin = end.origin
                self.jump(join, end.operands)
                self.rw.erase(end)
        self.start(join)
        return join.args

    def _add_arms(self, arms: dict[Block, Block], join: Block) -> None:
        """Fills a new block from each arm, and goes on in the block where they join."""
        for old, new in arms.items():
            self.start(new)
            self.jump(join, self.add_body(old).operands)
        self.start(join)

    # Loops.

    def while_(self, op: Operation) -> Sequence[Value]:
        before, after = op.blocks
        test, exit = self.block_with(before.args), Block()
        self.jump(test, op.operands)
        self.start(test)
        condition, *passed = self.add_body(before).operands
        if after.first is after.last and after.terminator.operands == after.args:
            # This is a do-while loop, whose second region only hands its arguments back.
            targets = [test, exit]
            self.rw.build(cf.cond_br, condition, passed, [], successors=targets, attrs=_hints(op))
        else:
            body = self.block_with(after.args)
            self.rw.build(cf.cond_br, condition, passed, [], successors=[body, exit])
            self.start(body)
            self.jump(test, self.add_body(after).operands, _hints(op))
        self.start(exit)
        return passed

    def for_(self, op: Operation) -> Sequence[Value]:
        loop = self._open_loop(op, op.body.args, op.operands[:3], op[scf.INITS])
        return self._close_loop(loop, self.add_body(op.body).operands, _hints(op))

    def parallel(self, op: Operation) -> Sequence[Value]:
        loops = self._open_nest(op, [op[group] for group in scf.GRID], op[scf.INITS])
        end, combined = self.add_body(op.body), []
        totals = loops[-1].test.args[1:]
        for combiner, total, term in zip(end.blocks, totals, end.operands, strict=True):
            for arg, value in zip(combiner.args, (total, term), strict=True):
                self.rw.replace_uses(arg, value)
            combined += self.add_body(combiner).operands
        return self._close_nest(op, loops, combined)

    def forall(self, op: Operation) -> Sequence[Value]:
        grid = [
            [build_index(self.rw, one) if isinstance(one, int) else one for one in side]
            for side in scf.forall_ranges(op)
        ]
        loops = self._open_nest(op, grid, [])
        self.add_body(op.body)
        return self._close_nest(op, loops, [])

    def _open_nest(
        self, op: Operation, grid: Sequence[Sequence[Value]], carried: Sequence[Value]
    ) -> list[_Loop]:
        """Opens a loop for each axis of a grid. Each hands its carried values on to the next."""
        loops = []
        for counter, *bounds in zip(op.body.args, *grid, strict=True):
            args = [counter, *Block(value.type for value in carried).args]
            loops.append(self._open_loop(op, args, bounds, carried))
            carried = args[1:]
        return loops

    def _close_nest(
        self, op: Operation, loops: Sequence[_Loop], carried: Sequence[Value]
    ) -> Sequence[Value]:
        for loop in reversed(loops):
            carried = self._close_loop(loop, carried, _hints(op) if loop is loops[-1] else ())
        return carried

    def _open_loop(
        self, op: Operation, args: Sequence[Value], bounds: Sequence[Value], firsts: Sequence[Value]
    ) -> _Loop:
        """Builds the test of a counted loop, and starts its body."""
        lower, upper, step = bounds
        is_unsigned = op.defn is scf.for_ and op[scf.UNSIGNED]
        loop, body = _Loop(self.block_with(args), Block(), upper, step, is_unsigned), Block()
        self.jump(loop.test, [lower, *firsts])
        self.start(loop.test)
        goes_on = self._is_less(loop, args[0], upper)
        self.rw.build(cf.cond_br, goes_on, [], [], successors=[body, loop.exit])
        self.start(body)
        return loop

    def _close_loop(
        self, loop: _Loop, carried: Sequence[Value], hints: Sequence[NamedAttr]
    ) -> Sequence[Value]:
        counter, *results = loop.test.args
        stepped = self.rw.build(arith.addi, counter, loop.step).result
        if loop.may_wrap:
            has_wrapped = self._is_less(loop, stepped, counter)
            stepped = self.rw.build(arith.select, has_wrapped, loop.upper, stepped).result
        self.jump(loop.test, [stepped, *carried], hints)
        self.start(loop.exit)
        return results

    def _is_less(self, loop: _Loop, a: Value, b: Value) -> Value:
        predicate = arith.CMPI_PREDICATE("ult" if loop.is_unsigned else "slt")
        return self.rw.build(arith.cmpi, a, b, attrs=[predicate]).result


class _Loop(NamedTuple):
    test: Block
    """Its arguments are the counter and the carried values."""
    exit: Block
    upper: Value
    step: Value
    is_unsigned: bool

    @property
    def may_wrap(self) -> bool:
        """Whether the last step may take the counter past its type, as from 100 to 200 in `i8`.

        As in MLIR, a 64-bit counter is taken not to get there, unless constants show that it may.
        """
        bits = width_of(self.step.type)
        if bits >= 64 and None in (integer_of(self.upper), integer_of(self.step)):
            return False
        range_of = unsigned_range if self.is_unsigned else signed_range
        furthest = range_of(self.upper, ACTUAL)[1] - 1 + range_of(self.step, ACTUAL)[1]
        return furthest >= 1 << (bits if self.is_unsigned else bits - 1)


def _hints(loop: Operation) -> list[NamedAttr]:
    """LLVM looks for the annotations of a loop on the branch back to its start."""
    return [
        (name, attr)
        for name, attr in loop.attrs.entries
        if isinstance(attr, DialectAttr) and attr.text.startswith("#llvm.")
    ]


_CONVERSIONS: dict[OpDef, Callable[[_Flattener, Operation], Sequence[Value]]] = {
    scf.if_: _Flattener.if_,
    scf.index_switch: _Flattener.index_switch,
    scf.execute_region: _Flattener.execute_region,
    scf.while_: _Flattener.while_,
    scf.for_: _Flattener.for_,
    scf.parallel: _Flattener.parallel,
    scf.forall: _Flattener.forall,
}
