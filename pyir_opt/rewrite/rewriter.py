"""The one way in which passes edit a module.

A pass makes the edits of one rewrite, and then calls `commit`. That erases whatever the rewrite
left unused, and hands the hooks a record of what became of what. Counting, remarks and bisection
all come from there. The IR must be valid at each commit, since a hook may stop the pass there.

The Rewriter also keeps the alias graph true, by one rule: each edit of an op drops the answers that
were derived from that op. A pass that edits an op directly must therefore call `touch`.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, TypeVar

from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import ALLOWED, Verdict, is_dead
from pyir_opt.dialects import is_loaded
from pyir_opt.ir import (
    Attribute,
    Block,
    DictAttr,
    Location,
    OpDef,
    Operation,
    Origin,
    Region,
    Type,
    Value,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.rewrite.hooks import Instrumentation, Remark
from pyir_opt.rewrite.passes import Step
from pyir_opt.rewrite.record import Edit, Rewrite
from pyir_opt.rewrite.rules import Rule
from pyir_opt.rewrite.worklist import Worklist

T = TypeVar("T")


class Rewriter(Builder):
    def __init__(self, step: Step, hooks: Sequence[Instrumentation] = ()) -> None:
        super().__init__()
        self.step = step
        self.hooks = hooks
        self.listeners = [hook for hook in hooks if hook.wants_remarks(step)]
        """Empty if no one reads remarks, so that a pass can skip wording them."""
        self.changed = False
        self.settled = False
        """A pass sets this if it leaves no in-place choice stale, so that repair is skipped."""
        self.aliases = Aliases()
        self.updates: dict[Value, Value] = {}
        """Maps the last value written to each writable argument to that argument, for repair."""
        self.edits: list[Edit] = []
        """The edits made since the last commit."""
        self.is_bypassed = False
        """Set for a pass that may also edit the IR directly, as a plugin's may."""
        self.edited: set[Operation | Block | None] = set()
        """The ops that the pass has edited so far, and the blocks that they were in."""
        self._replacements: dict[Value, Value] = {}
        self._absorbed: dict[Operation, Operation] = {}
        self._touched: dict[Operation, None] = {}
        self._maybe_unused: dict[Operation, None] = {}
        self._shared: dict[object, Any] = {}

    def shared(self, make: Callable[[], T]) -> T:
        """Calls `make` once in each run of a pass, so that the pass's rules can share state."""
        if make not in self._shared:
            self._shared[make] = make()
        made: T = self._shared[make]
        return made

    def keeps_roles(self, old: Sequence[Value], new: Sequence[Value]) -> Verdict:
        """Whether affine ops could take the new values wherever they may take these results."""
        if not is_loaded("affine"):
            return ALLOWED
        from pyir_opt.rewrite.roles import RoleGuard

        verdicts = map(self.shared(RoleGuard).can_replace, old, new)
        return next((verdict for verdict in verdicts if not verdict), ALLOWED)

    def has_roles(self, ops: Sequence[Operation]) -> Verdict:
        """Whether the affine ops among these new ones have valid dimensions and symbols."""
        if not is_loaded("affine"):
            return ALLOWED
        from pyir_opt.rewrite.roles import RoleGuard

        return self.shared(RoleGuard).check(ops)

    def apply(self, root: Operation, rules: Sequence[Rule]) -> None:
        """Apply the rules inside `root` until none fires. Each firing is committed."""
        self._touched.clear()
        Worklist(rules, self).run(root.walk()[1:])

    def commit(self, name: str, op: Operation, remark: str | None = None) -> None:
        """End the rewrite called `name`, which happened at `op`."""
        self.erase_unused()
        rewrite = Rewrite(name, op.origin, self.edits, self._replacements, self._absorbed)
        if remark and self.listeners:
            self.remark(op, remark)
        self.edits, self._replacements, self._absorbed = [], {}, {}
        for hook in self.hooks:
            hook.after_rewrite(self.step, rewrite)

    def discard(self, kept: int) -> None:
        """Take back all edits but the first `kept`. They must have done nothing but build ops."""
        for _, op in reversed(self.edits[kept:]):
            if op.block:
                self.erase(op)
        del self.edits[kept:]
        self._touched, self._maybe_unused = {}, {}

    def remark(self, op: Operation, message: str) -> None:
        """Say what was done at `op`, or why it was not."""
        for hook in self.listeners:
            hook.on_remark(self.step, Remark(op, message, declined=not self.edits))

    def touch(self, op: Operation) -> None:
        """Report an edit that was made directly, such as one inside the op's regions."""
        self._note(("changed", op))
        self._touched[op] = None

    def absorb(self, host: Operation, guest: Operation) -> None:
        """Report that the host now does the guest's work too, and fuse their locations."""
        host.origin = host.origin.fused_with([guest.origin])
        self._absorbed[guest] = host

    def take_touched(self) -> list[Operation]:
        """The ops on which a rule may newly fire, since the last call."""
        touched, self._touched = self._touched, {}
        return list(touched)

    def insert(self, op: Operation) -> Operation:
        self._note_built(super().insert(op))
        return op

    def move(self, op: Operation) -> None:
        """Move an op to the insertion point."""
        assert self.block, "no insertion point has been set"
        self._note(("changed", op))
        self._detach(op)
        self.block.insert(op, self.following)
        self.touch(op)
        for result in op.results:
            self._touched.update(dict.fromkeys(result.users))

    def inline(self, block: Block, args: Sequence[Value]) -> None:
        """Move all of a block's ops to the insertion point, with `args` for its arguments."""
        for arg, value in zip(block.args, args, strict=True):
            self.replace_uses(arg, value)
        for op in block.ops:
            self.move(op)

    def inline_body(self, block: Block, args: Sequence[Value] = ()) -> list[Value]:
        """Inline a block without its terminator, and return the values that it yielded."""
        terminator = block.terminator
        self.inline(block, args)
        values = list(terminator.operands)
        self.erase(terminator)
        return values

    def clone(self, op: Operation, mapping: dict[Value, Value] | None = None) -> Operation:
        """Insert a copy that reads its operands through `mapping`, and add its results to that."""
        return self.insert(op.clone(mapping))

    def split_block(self, op: Operation, types: Iterable[Type] = ()) -> Block:
        """Move the op and all after it to a new block, which follows theirs and has these types.

        The old block is left without a terminator, and the insertion point at its end.
        """
        head, tail = op.block, Block(types)
        assert head
        self.insert_blocks([tail], after=head)
        self.at_end(tail)
        moved: Operation | None = op
        while moved:
            following = moved.next
            self.move(moved)
            moved = following
        self.at_end(head)
        return tail

    def insert_blocks(self, blocks: Sequence[Block], *, after: Block) -> None:
        """Add new blocks, with any ops that they hold, to the region of another."""
        region = after.region
        assert region and region.op
        position = region.blocks.index(after) + 1
        region.blocks[position:position] = blocks
        for block in blocks:
            block.region = region
            for op in block.ops:
                self._note_built(op)
        self.touch(region.op)

    def set_blocks(self, region: Region, blocks: Iterable[Block]) -> None:
        """Give the region these blocks. Each is its own, new, or taken from another region."""
        region.blocks = list(blocks)
        for block in region.blocks:
            block.region = region
        if region.op:
            self.touch(region.op)

    def set_operand(self, op: Operation, index: int, value: Value) -> None:
        old = op.operands[index]
        op.set_operand(index, value)
        self._release([old])
        self._note(("changed", op), same_structure=True)
        self._touched[op] = None

    def set_operands(self, op: Operation, values: Iterable[Value]) -> None:
        old = op.operands
        op.set_operands(values)
        self._release(old)
        self.touch(op)

    def set_results(self, op: Operation, values: Iterable[Value]) -> None:
        """Give the op these results. Each is its own, new, or from an op about to be erased."""
        op.results = tuple(values)
        for index, value in enumerate(op.results):
            value.op, value.index = op, index
        self.touch(op)

    def set_arguments(self, block: Block, args: Iterable[Value]) -> None:
        """Give the block these arguments. Each is its own, new, or taken from another block."""
        block.set_arguments(args)
        if block.parent:
            self.touch(block.parent)

    def set_attrs(self, op: Operation, attrs: DictAttr, defn: OpDef | None = None) -> None:
        """With `defn`, the op also changes its kind, and keeps its operands and results."""
        op.defn = defn or op.defn
        op.attrs = op.defn.with_defaults[attrs]
        self.touch(op)
        for result in op.results:
            self._touched.update(dict.fromkeys(result.users))

    def set_attr(self, op: Operation, name: str, attr: Attribute) -> None:
        self.set_attrs(op, op.attrs.updated((name, attr)))

    def remove_attr(self, op: Operation, name: str) -> None:
        self.set_attrs(op, op.attrs.without(name))

    def set_location(self, target: Operation | Value, location: Location) -> None:
        """Set the `loc(...)` of an op or a block argument. Diagnostics still point to the input."""
        if isinstance(target, Operation):
            target.origin = Origin(target.origin.source, target.origin.offset, location)
            self.touch(target)
        else:
            target.location = location
            if target.block and target.block.parent:
                self.touch(target.block.parent)

    def replace_uses(
        self,
        old: Value,
        new: Value,
        where: Callable[[Operation], bool] | None = None,
        *,
        unread: bool = False,
    ) -> None:
        """`unread` says that the users need only a shape or a buffer.

        Then `new` may have other elements, so the record does not let it stand in for `old`.
        """
        for user in list(old.users):
            if where is None or where(user):
                user.replace_operand(old, new)
                self._note(("rewired", user), same_structure=True)
                self._touched[user] = None
                if not unread:
                    self._replacements[old] = new
        if where is None and old in self.updates:
            # A view of the written value may go, as long as that value stays.
            self.updates[self.aliases.view_root(new)] = self.updates.pop(old)
        self._release([old])

    def replace(self, op: Operation, new: Operation | Sequence[Value]) -> None:
        """Erase the op, and give its users the new values. An unnamed one takes the old name."""
        values = new.results if isinstance(new, Operation) else new
        for old, value in zip(op.results, values, strict=True):
            value.name = value.name or old.name
            self.replace_uses(old, value)
        self.erase(op)

    def erase(self, op: Operation) -> None:
        """Erase an op whose results have no users, or none that will stay."""
        used = [value for inner in op.walk() for value in inner.operands]
        self._note(("erased", op))
        self._detach(op)
        op.erase()
        self._release(used)

    def erase_blocks(self, region: Region, blocks: Container[Block]) -> None:
        """Erase blocks that nothing branches to, or nothing that will stay."""
        for block in region.blocks:
            for op in reversed(block.ops) if block in blocks else ():
                self.erase(op)
        region.blocks = [block for block in region.blocks if block not in blocks]
        if region.op:
            self._note(("changed", region.op))

    def erase_values(self, op: Operation, values: Container[Value]) -> None:
        """Erase unused values from among the op's results and the arguments of its blocks."""
        self.set_results(op, (result for result in op.results if result not in values))
        for block in op.blocks:
            self.set_arguments(block, (arg for arg in block.args if arg not in values))

    def keep(self, op: Operation) -> None:
        """Have `commit` leave a new op though it is unused, since the op that it stands for was."""
        self._maybe_unused.pop(op, None)

    def erase_unused(self) -> None:
        """Erase the ops that the edits so far have left unused. `commit` does this."""
        while self._maybe_unused:
            op, _ = self._maybe_unused.popitem()
            if op.block and is_dead(self.aliases, op):
                self.erase(op)

    def _note(self, edit: Edit, *, same_structure: bool = False) -> None:
        """Every edit of an op that is in the module comes through here."""
        _, op = edit
        self.changed = True
        self.edits.append(edit)
        self.edited.add(op)
        self.edited.add(op.block)
        self.aliases.forget(op, same_structure=same_structure)

    def _note_built(self, op: Operation) -> None:
        for inner in op.walk():
            self._note(("built", inner))
            self._touched[inner] = None
        self._maybe_unused[op] = None

    def _detach(self, op: Operation) -> None:
        if self.following is op:
            self.following = op.next
        op.detach()

    def _release(self, values: Iterable[Value]) -> None:
        """Each value has lost a use. Its op may now be dead, or a rule may fit its only user."""
        for value in values:
            if value.op:
                self._touched[value.op] = None
                if not value.users:
                    self._maybe_unused[value.op] = None
            if len(value.users) == 1:
                # A dict finds its last key at once, but its first only past all deleted ones.
                self._touched[next(reversed(value.users))] = None
