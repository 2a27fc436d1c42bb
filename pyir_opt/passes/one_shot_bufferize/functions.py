"""Rewrites a function from tensors to memrefs, one op after another in the order in which they run.

Each result is replaced by its buffer at once, so an op's operands are memrefs by the time that it
is reached. This file has what passes values on: signatures, calls, branches and loops.

A block argument or the result of a branch is a *join*: it gets its buffer along several edges. It
takes their layout if they agree, and otherwise a layout that any of them can be cast to.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pyir_opt.analysis.bufferization.placement import Placement
from pyir_opt.buffers.accesses import (
    is_memref,
    is_tensor,
    is_within,
    is_writable_argument,
    outer_uses,
)
from pyir_opt.buffers.aliases import Use, Wiring
from pyir_opt.dialects import bufferization, func, memref
from pyir_opt.ir import SEGMENTS, DictAttr, FunctionType, MemRefType, Operation, Type, Value, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.interfaces import GLOBAL
from pyir_opt.ir.layouts import memory_space
from pyir_opt.ir.symbols import SYM_NAME, SYM_VISIBILITY
from pyir_opt.passes.one_shot_bufferize.memory import (
    Memory,
    always_fits,
    any_layout_type,
    buffer_type,
)
from pyir_opt.passes.one_shot_bufferize.ops import Conversion, conversion_of
from pyir_opt.passes.one_shot_bufferize.support import CONTROL_FLOW, Support, is_on_tensors
from pyir_opt.rewrite import Rewriter


class FunctionConverter:
    def __init__(self, memory: Memory, placement: Placement, support: Support) -> None:
        self.memory, self.rw = memory, memory.rw
        self.placement = placement
        self.function = placement.function
        self._support = support
        self._conversions: dict[Operation, Conversion] = {}
        self._signatures: dict[Operation, list[Type]] = {}
        """The types that each call and each return must pass."""
        self._kept_operands: dict[Operation, list[tuple[Use, Value, Type]]] = {}
        """For each op that keeps its tensors, the uses of outer ones in it."""

    def convert(self) -> None:
        self._survey(self.function)
        arguments = [arg for arg in self.function.body.args if is_tensor(arg)]
        if self._support.converts_signatures:
            _convert_signature(self.rw, self.function)
            self._retype({arg: buffer_type(arg.type) for arg in arguments})
        else:
            self.rw.at_start(self.function.body).origin = self.function.origin
            for arg in arguments:
                self._unwrap(arg, read_only=not is_writable_argument(arg))
        self._convert_regions(self.function)

    def _survey(self, holder: Operation) -> None:
        """Notes what to do with each op, while its operands still tell."""
        for region in holder.regions:
            if len(region.blocks) > 1:  # Dead code may use a value before it is defined.
                self.rw.erase_blocks(region, set(region.blocks) - set(reverse_postorder(region)))
        if self._support.converts_signatures:
            values = [x for op in holder.children for x in op.results]
            values += [arg for block in holder.blocks for arg in block.args]
            self._retype(
                {x: buffer_type(x.type) for x in values if isinstance(x.type, FunctionType)}
            )
        for op in holder.children:
            if self._support.keeps_tensors(op):
                outer = outer_uses(op)
                self._kept_operands[op] = [
                    ((user, at), x, x.type) for user, at, x in outer if is_tensor(x)
                ]
                continue
            if is_on_tensors(op) and op.name not in CONTROL_FLOW:
                if conversion := conversion_of(op):
                    self._conversions[op] = conversion
                else:
                    self._conversions[op] = FunctionConverter._cross_boundary
                    self._signatures[op] = [buffer_type(type) for type in op.operand_types]
            if op.regions:
                self._survey(op)

    def _convert_op(self, op: Operation) -> None:
        if op in self._kept_operands:
            self._wrap(op)
            return
        if op.regions:
            self._convert_regions(op)
        if conversion := self._conversions.get(op):
            self.rw.before(op)
            self.rw.replace(op, conversion(self, op))

    def _retype(self, types: dict[Value, Type]) -> None:
        """Gives results and block arguments new types."""
        for value, type in types.items():
            if value.type is not type:
                value.type = type
                holder = value.op or (value.block and value.block.parent)
                assert holder
                for op in (holder, *value.users):
                    self.rw.touch(op)

    # Calls, and the ops that keep their tensors.

    def _cross_boundary(self, op: Operation) -> Sequence[Value]:
        """A call or a return gets contiguous buffers."""
        pairs = zip(op.operands, self._signatures[op], strict=True)
        operands = [x if x.type is type else self.memory.fit(x, type, op) for x, type in pairs]
        results = [buffer_type(type) for type in op.result_types]
        new = self.rw.insert(Operation(op.defn, operands, results, op.attrs, origin=op.origin))
        call = op.defn.effects.call
        values = [operands[at] for at in call.arguments.positions(op)] if call else []
        equivalents = self.placement.ties.summary_of(op).equivalents
        places = [equivalents.get(x.index, len(values) + x.index) for x in new.results]
        values += new.results
        return [values[place] for place in places]

    def _wrap(self, op: Operation) -> None:
        """Gives the op its tensors back, and takes the buffers of its results."""
        self.rw.before(op)
        tensors: dict[Value, Value] = {}
        for (user, position), old, type in self._kept_operands[op]:
            buffer = user.operands[position]
            if buffer not in tensors:
                tensors[buffer] = self._tensor_of(buffer, old, type)
            self.rw.set_operand(user, position, tensors[buffer])
        self.rw.after(op)
        for result in filter(is_tensor, op.results):
            self._unwrap(result, read_only=True)

    def _tensor_of(self, buffer: Value, old: Value, type: Type) -> Value:
        unwrapping = buffer.made_by(bufferization.to_buffer)
        if unwrapping and unwrapping.operands[0] is old:
            return old
        attrs = [bufferization.RESTRICT(True)]
        return self.rw.build(bufferization.to_tensor, buffer, types=[type], attrs=attrs).result

    def _unwrap(self, tensor: Value, *, read_only: bool) -> None:
        if tensor.users:
            types = [self.memory.foreign_type(tensor.type)]
            attrs = [bufferization.READ_ONLY(True)] * read_only
            op = self.rw.build(bufferization.to_buffer, tensor, types=types, attrs=attrs)
            self.rw.replace_uses(tensor, op.result, lambda user: user is not op)

    # Control flow.

    def _convert_regions(self, op: Operation) -> None:
        blocks = [x for region in op.regions if region.blocks for x in reverse_postorder(region)]
        kept = self._enter_kept_buffers(op)
        wiring = Wiring(op).senders
        senders = {x: uses for x, uses in wiring.items() if is_tensor(x) and x not in kept}
        arguments = []
        for block in blocks:
            joins = [arg for arg in block.args if arg in senders]
            self._retype({arg: self.common_type(arg, _sent(senders[arg])) for arg in joins})
            arguments += joins
            for inner in block.ops:
                self._convert_op(inner)
        for arg in arguments:
            self._fit_senders(arg, senders[arg])
        self._join_results(op, {x: senders[x] for x in op.results if x in senders})
        if kept:
            self._leave_kept_buffers(op, kept)

    def common_type(self, join: Value, given: Sequence[Value]) -> Type:
        """Some of the given values are still tensors if they come round a loop."""
        types = {value.type for value in given if is_memref(value)}
        if len(types) == 1 and all(map(is_memref, given)):
            return types.pop()
        spaces = set(map(memory_space, types))
        space = spaces.pop() if len(spaces) == 1 else None
        contiguous = buffer_type(join.type, space)
        is_contiguous = all(always_fits(type, contiguous) for type in types)
        return contiguous if is_contiguous else any_layout_type(join.type, space)

    def _fit_senders(self, join: Value, senders: Sequence[Use]) -> None:
        for op, position in senders:
            if op.operands[position].type is not join.type:
                self.rw.before(op)
                self.rw.set_operand(
                    op, position, self.memory.fit(op.operands[position], join.type, op)
                )

    def _join_results(self, op: Operation, senders: dict[Value, list[Use]]) -> None:
        """If all the sides of a branch give one outer buffer, the branch needs no such result."""
        needless: set[Value] = set()
        for result, uses in senders.items():
            given = _sent(uses)
            is_branch = not op.defn.traits & traits.REPEATS
            if is_branch and len(set(given)) == 1 and not is_within(given[0], op):
                self.rw.replace_uses(result, given[0])
                needless.add(result)
            else:
                self._retype({result: self.common_type(result, given)})
                self._fit_senders(result, uses)
        if needless:
            for end in dict.fromkeys(end for uses in senders.values() for end, _ in uses):
                _drop_operands(self.rw, end, {result.index for result in needless})
            self.rw.erase_values(op, needless)

    def _enter_kept_buffers(self, loop: Operation) -> dict[Value, int]:
        """A loop that keeps a tensor in one buffer works on that buffer, and carries nothing.

        Returns the position of the operand for each such argument, and for its result.
        """
        if loop.name == "scf.forall":
            edge = flow_of(loop)[0]
            arguments = dict(zip(edge.receivers, edge.positions, strict=True))
        else:
            arguments = self.placement.ties.kept_buffers(loop)
        kept = {}
        for arg, position in arguments.items():
            result = loop.results[arg.index - len(loop.body.args)]
            for value in (arg, result):
                self.rw.replace_uses(value, loop.operands[position])
                kept[value] = position
        return kept

    def _leave_kept_buffers(self, loop: Operation, kept: dict[Value, int]) -> None:
        end = loop.body.terminator
        if end.operands:
            self.rw.before(end)
            results = [result for result in loop.results if result in kept]
            for result in results:
                given, buffer = end.operands[result.index], loop.operands[kept[result]]
                self.memory.copy(given, buffer)
                if given is not buffer:
                    self.rw.remark(end, f"copies operand {result.index} into the loop's buffer")
            _drop_operands(self.rw, end, {result.index for result in results})
        _drop_operands(self.rw, loop, set(kept.values()))
        self.rw.erase_values(loop, kept)


def _sent(uses: Sequence[Use]) -> list[Value]:
    return [op.operands[position] for op, position in uses]


def _drop_operands(rw: Rewriter, op: Operation, dropped: Collection[int]) -> None:
    groups = [[at for at in x.positions(op) if at not in dropped] for x in op.defn.operands]
    rw.set_operands(op, [op.operands[position] for group in groups for position in group])
    if op.defn.segmented:
        rw.set_attrs(op, op.attrs.updated(SEGMENTS(tuple(map(len, groups)))))


def convert_declarations(memory: Memory, declarations: Sequence[Operation]) -> None:
    for op in declarations:
        if op.defn is func.func:
            _convert_signature(memory.rw, op)
        else:
            _convert_global(memory, op)


def _convert_signature(rw: Rewriter, function: Operation) -> None:
    """What the attributes of an argument said about bufferizing it has been acted on."""
    old, signature = function[func.FUNCTION_TYPE], buffer_type(function[func.FUNCTION_TYPE])
    assert isinstance(signature, FunctionType)
    if signature is old:
        return
    attrs = function.attrs.updated(func.FUNCTION_TYPE(signature)).without(func.ARG_ATTRS.name)
    each = tuple(
        DictAttr.of(entry for entry in one.entries if not entry[0].startswith("bufferization."))
        for one in func.argument_attrs(function)
    )
    if any(one.entries for one in each):
        attrs = attrs.updated(func.ARG_ATTRS(each))
    rw.set_attrs(function, attrs)


def _convert_global(memory: Memory, op: Operation) -> None:
    describe = GLOBAL.of(op)
    assert describe
    tensor_type, initial, is_mutable = describe(op)
    type = buffer_type(tensor_type)
    assert isinstance(type, MemRefType)
    attrs = [memref.GLOBAL_NAME(op[SYM_NAME]), memref.GLOBAL_TYPE(type), *memory.alignment]
    attrs += [SYM_VISIBILITY(op[SYM_VISIBILITY])] if op[SYM_VISIBILITY] else []
    attrs += [memref.INITIAL_VALUE(initial)] if initial else []
    attrs += [] if is_mutable else [memref.IS_CONSTANT(True)]
    memory.rw.before(op).build(memref.global_, attrs=attrs)
    memory.rw.erase(op)
