"""Replaces calls by copies of their callees' bodies.

Callers come first, and the calls in each copy are inlined in turn. So an op at the end of a long
chain of calls is copied once, and not once for each link. A private function is erased when its
last use has gone, which makes that copy a move.

Three things bound the work:

- One function of each cycle of calls is never inlined. The others form no cycle.
- A callee that has to stay is copied only if it is small, with all that will be inlined into it.
- All those copies together have a budget, in proportion to the module.

A tensor is a value, so a callee that overwrites its argument may only do so if the caller no longer
needs it. `rewrite.repair` sees to that after the pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from sys import maxsize
from typing import NamedTuple

from pyir_opt.analysis.calls import CallGraph, arguments_of, is_exit, is_function
from pyir_opt.analysis.symbols import SymbolUses
from pyir_opt.buffers.accesses import has_writable_arguments, is_tensor, may_overwrite
from pyir_opt.buffers.aliases import ARGUMENT, MEMORY, WRITABLE
from pyir_opt.dialects import func
from pyir_opt.ir import Memo, Operation, Region, Value, constant_of, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.names import renamer
from pyir_opt.ir.search import reachable
from pyir_opt.ir.symbols import is_hidden, symbol_name
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.dead_symbols import erase_unused_symbols

_GROWTH, _ALLOWANCE = 10, 50_000
"""Copies may add this many ops for each op of the module, and the allowance on top."""
_DEEPEST = 64
"""Inlining nests no regions deeper than this."""
_MOST_STACK = 1 << 16
"""Once a function has gained this many bytes of stack, it gains no more."""

_CLOSED = traits.UNKNOWN | traits.ISOLATED | traits.GRAPH | traits.FIXED_BODY | traits.ONE_KERNEL
"""Nothing is inlined into the regions of such an op, where ops may mean something else."""


class Limits(NamedTuple):
    copied_ops: int
    percent_of_caller: int
    indirections: int


class _Site(NamedTuple):
    """Where a call stands in its function."""

    call: Operation
    depth: int = 0
    """How many regions are around it, besides the function's."""
    repeats: bool = False
    """Whether it may run again before the function's stack is given back."""
    indirections: int = 0
    """How many indirect calls were inlined to bring it here."""


class _Body:
    """What decides where a function may be inlined."""

    def __init__(self, function: Operation, rw: Rewriter) -> None:
        ops = function.walk()[1:]
        self.size = len(ops)
        self.is_one_block = len(function.blocks) == 1 and is_exit(function.body.terminator)
        self.has_regions = any(op.regions for op in ops)
        self.stack = sum(map(_stack_bytes, ops))
        self.immovable = next((op for op in ops if _is_immovable(op, function)), None)
        # A call counts for nothing here: it stays a call, unless it is judged safe in its turn.
        uses = ((op, x) for op in ops if not op.defn.effects.call for x in op.operands)
        written = [x for op, x in uses if is_tensor(x) and may_overwrite(op, x)]
        self.overwritten = set(reachable(written, rw.aliases.sources.__getitem__))


def _stack_bytes(op: Operation) -> int:
    if not op.defn.traits & traits.ON_STACK:
        return 0
    count, bits = op.results[0].type.count, op.results[0].type.element.bitwidth
    return _MOST_STACK if count is None or bits is None else 1 + count * bits // 8


def _is_immovable(op: Operation, function: Operation) -> bool:
    needs_function = op.defn.parents and op.parent is function and not is_exit(op)
    return bool(op.defn.traits & traits.UNKNOWN or needs_function)


class Inliner:
    def __init__(self, root: Operation, rw: Rewriter, limits: Limits, keep_unused: bool) -> None:
        self.root, self.rw, self.limits = root, rw, limits
        self.kept = set(SymbolUses(root).unused(is_function) if keep_unused else ())
        """The private functions that were unused from the start, if those are to stay."""
        erase_unused_symbols(root, rw, self._may_erase)
        self.graph = graph = CallGraph(root)
        self.bodies: Memo[Operation, _Body] = Memo(lambda function: _Body(function, rw))
        self.uses = Counter({symbol: len(users) for symbol, users in graph.uses.users.items()})
        """How many ops name each symbol now."""
        self.budget = _ALLOWANCE + _GROWTH * len(root.walk())
        self.full_size: dict[Operation, int] = {}
        """How many ops inlining a function brings in all, with the calls in it inlined too."""
        self.stack: Counter[Operation] = Counter()
        """The bytes of stack that each function has gained."""
        self.renamers = Memo(renamer)

    def run(self) -> None:
        graph = self.graph
        for function in graph.callees_first:
            callees = [graph.callees[call] for call in graph.functions[function]]
            inlined = sum(self.full_size[one] for one in callees if one not in graph.cycle_heads)
            self.full_size[function] = min(len(function.walk()) + inlined, maxsize)
        for function in reversed(graph.callees_first):
            if function.block and not function.defn.traits & traits.GRAPH:
                self._inline_into(function)
        erase_unused_symbols(self.root, self.rw, self._may_erase)

    def _may_erase(self, symbol: Operation) -> bool:
        """As in MLIR, declarations and globals are left to `symbol-dce`."""
        return is_function(symbol) and is_hidden(symbol, self.root) and symbol not in self.kept

    def _inline_into(self, caller: Operation) -> None:
        start = _Site(caller, repeats=caller in self.graph.cycle_heads)
        pending = list(_sites_in(caller.regions[0], start))[::-1]
        # Splitting a block moves the rest of it. Done from the end, each op is moved only once.
        splitting: list[_Site] = []
        while stack := pending or splitting:
            site = stack.pop()
            if not (callee := self._callee_of(site.call)):
                continue
            if stack is pending and not self._is_one_block(callee):
                splitting.append(site)
            elif reason := self._obstacle(site, caller, callee):
                self.rw.remark(site.call, f"@{symbol_name(callee)} is not inlined: {reason}")
            else:
                pending += self._inline(site, caller, callee)[::-1]
        self.bodies.pop(caller, None)
        self.renamers.pop(caller, None)

    def _callee_of(self, call: Operation) -> Operation | None:
        """An indirect call has one too, if it takes a constant function."""
        assert call.defn.effects.call
        if key := call.defn.effects.call.callee:
            name = call[key]
        elif call.defn is func.call_indirect and (held := call.operands[0].made_by(func.constant)):
            name = held[func.FUNCTION]
        else:
            return None
        callee = self.graph.symbols.lookup(name, call)
        return callee if callee in self.graph.functions else None

    # Whether to inline.

    def _is_one_block(self, callee: Operation) -> bool:
        return callee in self.graph.transparent and self.bodies[callee].is_one_block

    def _is_move(self, call: Operation, callee: Operation) -> bool:
        """Whether the call is the last use of a private function, which then goes."""
        return self.uses[callee] == 1 and self._may_erase(callee) and not _is_indirect(call)

    def _obstacle(self, site: _Site, caller: Operation, callee: Operation) -> str | None:
        """The reason to leave a call as it is, if there is one."""
        call, limits = site.call, self.limits
        if any(func.NO_INLINE.name in op.attrs.by_name for op in (call, callee)):
            return "it is marked no_inline"
        if callee is caller or callee in self.graph.cycle_heads:
            return "it is recursive"
        if _is_indirect(call) and site.indirections >= limits.indirections >= 0:
            return "max-iterations is reached"
        if callee not in self.graph.transparent or call.regions or call.successors:
            return "how it takes and gives its values is not known"
        if any(value.op is call for value in call.operands):
            return "it takes its own result, as only a block that never runs may"
        body = self.bodies[callee]
        if body.immovable:
            return f"its {body.immovable.name} cannot be moved"
        if not body.is_one_block and not _may_split(call, caller):
            return "it has several blocks, and this one cannot be split"
        if body.stack and (site.repeats or self.stack[caller] >= _MOST_STACK):
            return "what it allocates on the stack would pile up"
        for arg, value in zip(callee.body.args, arguments_of(call), strict=True):
            if arg in body.overwritten and self.rw.aliases.origins(value) & _shielded(callee, arg):
                return f"its write to {arg!r} would land in {value!r}"
        if body.has_regions and site.depth >= _DEEPEST:
            return "regions would nest too deeply"
        percent = limits.percent_of_caller
        if percent >= 0 and 100 * body.size > percent * self.bodies[caller].size:
            return "it is larger than inlining-threshold allows"
        copied = 0 if self._is_move(call, callee) else self.full_size[callee]
        if copied > limits.copied_ops >= 0:
            return f"it would be copied, and comes to more than {limits.copied_ops} ops"
        if copied and copied > self.budget:
            return "the module has grown too much"
        return None

    # The edits.

    def _inline(self, site: _Site, caller: Operation, callee: Operation) -> list[_Site]:
        """Returns the sites of the calls in the copy."""
        rw, call, body = self.rw, site.call, self.bodies[callee]
        is_move = self._is_move(call, callee)
        self.budget -= 0 if is_move else body.size
        copy = self._copy_body(call, caller, callee)
        ops = [inner for block in copy.blocks for op in block.ops for inner in op.walk()]
        sites = list(
            _sites_in(copy, site._replace(indirections=site.indirections + _is_indirect(call)))
        )
        changed = rw.changed
        results = (_insert_ops if body.is_one_block else _insert_blocks)(copy, call, rw)
        # Values at the top of a function are affine symbols, but inside a region they may not be.
        if site.depth and not (verdict := rw.has_roles([op for op in ops if op.block])):
            rw.discard(0)
            rw.changed = changed
            rw.remark(call, f"@{symbol_name(callee)} is not inlined: {verdict.reason}")
            return []
        self.stack[caller] += body.stack
        self._count_uses(ops, 1)
        self._count_uses([call], -1)
        _pass_on_names(call, results, ops)
        rw.replace(call, results)
        if is_move:
            self._count_uses(callee.walk(), -1)
            rw.erase(callee)
        rw.commit("inline-call", call, f"inlined @{symbol_name(callee)}")
        return sites

    def _copy_body(self, call: Operation, caller: Operation, callee: Operation) -> Region:
        """A copy that reads the call's arguments, and whose names are not the caller's."""
        copy = callee.regions[0].clone({})
        entry = copy.blocks[0]
        for arg, value in zip(entry.args, arguments_of(call), strict=True):
            arg.replace_uses(value)
        entry.set_arguments(())
        self.renamers[caller](copy)
        for block in copy.blocks:
            for op in block.ops:
                for inner in op.walk():
                    inner.origin = inner.origin.called_from(call.origin)
        return copy

    def _count_uses(self, ops: list[Operation], change: int) -> None:
        for op in ops:
            for symbol in self.graph.uses.named_by(op) if op.block else ():
                self.uses[symbol] += change


def _is_indirect(call: Operation) -> bool:
    return not (call.defn.effects.call and call.defn.effects.call.callee)


def _shielded(callee: Operation, arg: Value) -> int:
    """The kinds of buffer in which the call keeps a write to this argument from landing.

    A bufferizer lets it land in the caller's own argument too, unless the callee forbids that.
    """
    is_read_only = func.is_function(callee) and func.is_declared_read_only(callee, arg.index)
    return WRITABLE | MEMORY | (ARGUMENT if is_read_only else 0)


def _pass_on_names(call: Operation, results: list[Value], copies: list[Operation]) -> None:
    """What the copy computes for the caller keeps the name that the caller had for it."""
    computed = {op for op in copies if len(op.results) == 1}
    for old, new in zip(call.results, results, strict=True):
        if new.op in computed and constant_of(new) is None:
            new.name = old.name


def _sites_in(region: Region, outer: _Site) -> Iterator[_Site]:
    """The calls in a region that stands where `outer` does, in order."""
    if len(region.blocks) > 1 and _has_loop(region):
        outer = outer._replace(repeats=True)
    for op in (op for block in region.blocks for op in block.ops):
        if op.defn.effects.call:
            yield outer._replace(call=op)
        elif op.regions and not op.defn.traits & _CLOSED:
            repeats = outer.repeats or bool(op.defn.traits & traits.REPEATS) or not op.defn.flow
            for inner in op.regions:
                yield from _sites_in(inner, outer._replace(depth=outer.depth + 1, repeats=repeats))


def _has_loop(region: Region) -> bool:
    position = {block: index for index, block in enumerate(reverse_postorder(region))}
    return any(position[to] <= position[block] for block in position for to in block.successors)


def _may_split(call: Operation, caller: Operation) -> bool:
    """Only a function's own block is split: most other regions must keep to one.

    A write to a writable argument must also stay in the entry block, where it is followed.
    """
    is_free = not caller.defn.traits & traits.SINGLE_BLOCK and not has_writable_arguments(caller)
    return is_free and call.parent is caller


def _insert_ops(copy: Region, call: Operation, rw: Rewriter) -> list[Value]:
    """Puts the ops of one block before the call, and returns the values that it gives."""
    *ops, end = copy.blocks[0].ops
    results = end.operands
    end.erase()
    rw.before(call)
    for op in ops:
        op.detach()
        rw.insert(op)
    return results


def _insert_blocks(copy: Region, call: Operation, rw: Rewriter) -> list[Value]:
    """Splits the call's block, and puts the blocks between its halves. Returns become branches."""
    from pyir_opt.dialects import cf  # Few callees have several blocks.

    head = call.block
    assert head
    tail = rw.split_block(call, call.result_types)
    rw.origin = call.origin
    rw.build(cf.br, [], successors=copy.blocks[:1])
    rw.insert_blocks(copy.blocks, after=head)
    for end in [block.terminator for block in copy.blocks if is_exit(block.terminator)]:
        rw.before(end).build(cf.br, end.operands, successors=[tail])
        rw.erase(end)
    return tail.args
