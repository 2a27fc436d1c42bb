"""The step after each pass that lets the pass ignore in-place choices.

An op makes an *in-place choice* if it could put its result anywhere, but overwrites a tensor:

    %b = nn.relu_ %a                            an in-place variant
    %b = linalg.exp ins(%x) outs(%a)            a destination that has elements, and ignores them

A pass may leave a choice *stale* in three ways, and the op then gets a new buffer:

- A later op now reads the buffer that it overwrites, since `cse` merged two tensors, say.
- The buffer is now an argument, so the caller would see a write that it did not see before.
- The tensor that it overwrites is now computed for nothing else.

A choice that was already stale in the input is left alone, since the pass did not cause it.

A write to a writable argument is no choice, since the caller sees it. If a pass has put a read
after such a write, the read gets a copy. If a pass has lost the write, the pass is at fault.
"""

from __future__ import annotations

from pyir_opt.buffers.accesses import (
    destination_of,
    has_scalar_body,
    has_writable_arguments,
    is_needed,
    is_unset,
    is_writable_argument,
    writer_of,
)
from pyir_opt.buffers.aliases import ARGUMENT, WRITABLE, Aliases
from pyir_opt.ir import (
    NO_EFFECT,
    Operation,
    Value,
    effect_of,
    ignored_operands,
    traits,
    written_operands,
)
from pyir_opt.ir.interfaces import VARIANTS, elementwise_operands
from pyir_opt.rewrite.rewriter import Rewriter

Choices = dict[Value, Value]
"""From each result to the value that it is written over."""


class Repair:
    """Serves one run of a pipeline. It is made before the first pass, to see the input."""

    def __init__(self, module: Operation) -> None:
        self.module = module
        aliases = Aliases()
        choices = find_choices(module, aliases)
        stale = [choices[result] for result in conflicts_among(choices, aliases)]
        stale += [x for x in choices.values() if _is_computed_in_vain(x, aliases)]
        self._stale_in_input = set(map(aliases.view_root, stale))
        """The tensors that such choices overwrite, under whatever casts and reshapes."""
        self._on_temporaries: list[Value] = []
        """The results that lay in no writable argument before the pass, and must not come to."""

    def before_pass(self, rw: Rewriter) -> None:
        """Note which writes the caller can see, and which it cannot."""
        self._on_temporaries = []
        for function in _functions_with_writable_arguments(self.module):
            choices = find_choices(function, rw.aliases)
            self._on_temporaries += [x for x in choices if not rw.aliases.origins(x) & WRITABLE]
            results = (x for op in function.body.ops if written_operands(op) for x in op.results)
            last_writes = {rw.aliases.root(result): result for result in results}
            rw.updates.update({x: to for to, x in last_writes.items() if is_writable_argument(to)})

    def after_pass(self, rw: Rewriter) -> None:
        """Undo the choices that the pass has left stale."""
        for result in self._on_temporaries:
            if result.exists and rw.aliases.origins(result) & WRITABLE:
                _undo(rw, result, "is now a writable argument")

        def is_new(over: Value) -> bool:
            return rw.aliases.view_root(over) not in self._stale_in_input

        choices = find_choices(self.module, rw.aliases)
        if erase_needless_ops(rw, {x: over for x, over in choices.items() if is_new(over)}):
            choices = find_choices(self.module, rw.aliases)
        for result, reason in conflicts_among(choices, rw.aliases).items():
            if is_new(choices[result]):
                _undo(rw, result, reason)
        if any(map(_is_variant, choices)):
            _repair_variants(rw, self.module)

    @staticmethod
    def lost_update(rw: Rewriter) -> Value | None:
        """An argument whose last value the pass has erased, or has put into another buffer."""
        aliases = Aliases()  # A plugin may have gone round the Rewriter.
        for value, argument in rw.updates.items():
            function = argument.block.parent if argument.block else None
            is_kept = value.exists and aliases.origins(value) & WRITABLE
            if function and function.block and is_writable_argument(argument) and not is_kept:
                return argument
        return None


def _functions_with_writable_arguments(op: Operation) -> list[Operation]:
    if op.defn.traits & (traits.SYMBOL_TABLE | traits.UNKNOWN):
        return [one for child in op.children for one in _functions_with_writable_arguments(child)]
    return [op] if has_writable_arguments(op) and op.blocks else []


def _is_variant(result: Value) -> bool:
    return bool(result.op and result.op.defn.traits & traits.IN_PLACE)


def find_choices(holder: Operation, aliases: Aliases) -> Choices:
    """The in-place choices inside an op. Skipping scalar bodies keeps this cheap."""
    choices: Choices = {}
    for op in holder.children:
        if op.regions and not has_scalar_body(op):
            choices.update(find_choices(op, aliases))
        if not op.defn.effects.written:
            continue
        for result, position in zip(op.results, written_operands(op), strict=False):
            over = op.operands[position]
            if op.defn.traits & traits.IN_PLACE or (
                not is_unset(over) and position in aliases.open_destinations(op)
            ):
                choices[result] = over
    return choices


def conflicts_among(choices: Choices, aliases: Aliases) -> dict[Value, str]:
    """The results whose destinations may not be overwritten, with the reason for each."""
    # The verifier judges variants, but it does not look through a select or an unknown op.
    variants = filter(_is_variant, choices)
    conflicts = {x: "belongs to the caller" for x in variants if aliases.origins(x) == ARGUMENT}
    doubtful = {x: over for x, over in choices.items() if not _needs_no_analysis(x, over)}
    if not doubtful:
        return conflicts  # The few choices of a frontend must not cost a walk after every pass.
    from pyir_opt.buffers.liveness import walk_function

    for function in dict.fromkeys(result.op.function for result in doubtful if result.op):
        if function.defn.traits & (traits.ISOLATED | traits.GRAPH) != traits.ISOLATED:
            continue
        for op, live in walk_function(function, aliases):
            for result in op.results:
                if not (over := doubtful.get(result)):
                    continue
                if reason := live.conflict(op, over, result, live.now):
                    conflicts[result] = reason
                    live.allocate(result)
                else:
                    live.overwrite(over, result)
    return conflicts


def _needs_no_analysis(result: Value, over: Value) -> bool:
    """True for a variant, and for the only user of a new tensor if it reads that elementwise."""
    if _is_variant(result):
        return True
    op, start = result.op, destination_of(over)
    if not (op and start and is_unset(start) and over.block is op.block and len(over.users) == 1):
        return False
    reads = [op.operands[position] for position in elementwise_operands(op, result)]
    return over.users[op] == reads.count(over) + 1


def _repair_variants(rw: Rewriter, module: Operation) -> None:
    from pyir_opt.buffers.ownership import find_conflicts
    from pyir_opt.dialects import nn  # It is loaded already, since only its ops have variants.

    while conflicts := find_conflicts(module):
        copies: dict[Value, Value] = {}
        for writer, _, use in conflicts:
            if not (writer.block and writer.defn.traits & traits.IN_PLACE):
                continue  # An earlier conflict has undone it.
            if not (use and rw.aliases.updates_argument(writer)):
                _undo(rw, writer.result, "it may no longer consume")
                continue
            user, value = use
            if value not in copies:
                # A cast to the same type is how `nn` says "copy".
                copies[value] = _after(rw, value).build(nn.cast, value, types=[value.type]).result
                rw.remark(writer, f"{value!r} is copied first, since it is now read afterwards")
            for position in user.positions_of(value):
                rw.set_operand(user, position, copies[value])
            rw.commit("read-a-copy", user)


def _undo(rw: Rewriter, result: Value, reason: str) -> None:
    if not (result.exists and (op := result.op) and (over := destination_of(result))):
        return
    if (variants := VARIANTS.of(op)) and (plain := variants(op, None)):
        defn, attrs = plain
        rw.set_attrs(op, attrs, defn)
    elif writer_of(result)[1] in ignored_operands(op):
        give_new_destination(rw, result)
    else:
        return
    rw.commit("undo-in-place", op, f"no longer writes over {over!r}, which {reason}")


def erase_needless_ops(rw: Rewriter, choices: Choices) -> bool:
    """Erase the ops that only give others a buffer. Returns whether there were any."""
    found = False
    for result, over in reversed(choices.items()):  # Each may leave an earlier one needless.
        if result.op and result.block and _is_computed_in_vain(over, rw.aliases):
            give_new_destination(rw, result)
            rw.commit("erase-needless-op", result.op, f"no longer needs {over!r} for its buffer")
            found = True
    return found


def _is_computed_in_vain(value: Value, aliases: Aliases) -> bool:
    """Whether only destinations that ignore its elements keep its op from being erased."""
    maker = aliases.view_root(value).op
    return bool(maker and not any(map(is_needed, maker.results)) and effect_of(maker) == NO_EFFECT)


def give_new_destination(rw: Rewriter, result: Value) -> None:
    """Have a result written into an empty tensor, in place of a destination that it ignores."""
    op, position = writer_of(result)
    rw.set_operand(op, position, empty_like(rw, op.operands[position], op))


def empty_like(rw: Rewriter, value: Value, user: Operation) -> Value:
    """Returns an empty tensor with the value's type and extents, which the user may use."""
    from pyir_opt.dialects.builders import build_dim, build_empty  # Most runs need no dialect here.

    first = rw.aliases.shape_root(value)
    if not (first.block and first.type is value.type):
        first = value
    if is_unset(first):
        return first
    # The extents are read at once, since an in-place variant may consume the tensor later.
    axes = [axis for axis, extent in enumerate(first.type.shape) if extent is None]
    builder = _after(rw, first)
    sizes = [build_dim(builder, first, axis) for axis in axes]
    return build_empty(rw.before(user), value.type, sizes)


def _after(rw: Rewriter, value: Value) -> Rewriter:
    assert value.block
    return rw.after(value.op) if value.op else rw.at_start(value.block)
