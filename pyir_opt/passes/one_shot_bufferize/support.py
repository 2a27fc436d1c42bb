"""Which ops can be rewritten. A module that has any other is refused before the first edit."""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.analysis.bufferization.ties import is_elementwise, is_unknown
from pyir_opt.buffers.accesses import is_tensor
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import func
from pyir_opt.ir import (
    AffineMap,
    AnyTensorType,
    DialectType,
    ElementsAttr,
    FunctionType,
    IntegerType,
    Operation,
    SymbolTables,
    TensorType,
    Type,
    constant_of,
    op_error,
)
from pyir_opt.ir.interfaces import GLOBAL
from pyir_opt.passes.one_shot_bufferize.memory import always_fits, buffer_type
from pyir_opt.passes.one_shot_bufferize.ops import conversion_of

CONTROL_FLOW = frozenset(
    (
        "affine.for", "affine.if", "affine.yield", "cf.br", "cf.cond_br", "cf.switch",
        "memref.alloca_scope", "memref.alloca_scope.return", "scf.condition",
        "scf.execute_region", "scf.for", "scf.forall", "scf.if", "scf.index_switch", "scf.while",
        "scf.yield", "vector.mask", "vector.yield",
    )
)  # fmt: skip
"""The ops that only pass tensors on."""


class Support:
    def __init__(self, converts_signatures: bool, allows_unknown_ops: bool) -> None:
        self.converts_signatures = converts_signatures
        self.functions: list[Operation] = []
        """Those with a body that has tensors, in the order of the text."""
        self.declarations: list[Operation] = []
        """The globals of tensors, and the functions without a body whose signatures change."""
        self._allows_unknown_ops = allows_unknown_ops
        self._symbols = SymbolTables()

    def keeps_tensors(self, op: Operation) -> bool:
        """Whether the op is left as it is, with all that is in it."""
        if is_unknown(op):
            return True
        if op.name in CONTROL_FLOW or not is_on_tensors(op):
            return False
        if op.defn.effects.call or op.defn is func.return_:
            return not self.converts_signatures
        return conversion_of(op) is None

    def check(self, table: Operation) -> None:
        for op in table.children:
            if op.defn is func.func:
                self._check_function(op)
            elif op.name == "builtin.module":
                self.check(op)
            elif (describe := GLOBAL.of(op)) and isinstance(
                type := describe(op).type, AnyTensorType
            ):
                _check_type(op, type)
                if not type.static:
                    raise op_error(op, "cannot be bufferized: a global memref needs a static shape")
                self.declarations.append(op)
            elif any(map(_has_tensors, op.walk())):
                self._check_kept(op, "has tensors outside a 'func.func'")

    def _check_function(self, function: Operation) -> None:
        signature = function[func.FUNCTION_TYPE]
        changes = self.converts_signatures and holds_tensors(signature)
        if changes:
            _check_type(function, signature)
            each = func.argument_attrs(function)
            layouts = [attrs.by_name.get("bufferization.buffer_layout") for attrs in each]
            if any(x and not (isinstance(x, AffineMap) and x.is_identity) for x in layouts):
                raise op_error(function, "asks for a layout, but signatures get identity layouts")
        if not function.blocks:
            self.declarations += [function] * changes
        elif changes or any(map(_has_tensors, function.walk())):
            self.functions.append(function)
            self._check_inside(function)

    def _check_inside(self, holder: Operation) -> None:
        passed = [*holder.results, *(x for block in holder.blocks[1:] for x in block.args)]
        if any(map(is_tensor, passed)) and Aliases().hides_flow(holder):
            raise op_error(holder, "cannot be bufferized: an unknown op passes tensors on in it")
        for op in holder.children:
            if op.defn.effects.call or op.defn is func.return_ or not self.keeps_tensors(op):
                if is_on_tensors(op):
                    self._check_converted(op)
                if op.regions:
                    self._check_inside(op)
            elif any(map(_has_tensors, op.walk())):
                self._check_kept(op, "has no form on memrefs")

    def _check_converted(self, op: Operation) -> None:
        for type in _types_of(op):
            _check_type(op, type)
        if problem := self._problem(op):
            raise op_error(op, f"cannot be bufferized: {problem}")

    def _problem(self, op: Operation) -> str:
        """What is special about this op of a kind that we can rewrite, or "" if nothing is."""
        types, key = list(_types_of(op)), op.defn.effects.global_
        if key and self._symbols.lookup(op[key].path[-1], op) is not self._symbols.global_of(op):
            return "its global is in another module"
        is_loop = is_elementwise(op) or op.name == "tensor.bitcast"
        if is_loop and not all(type.ranked for type in types):
            return "a loop over its elements needs their rank"
        match op.name:
            case "tensor.bitcast" if any(_is_signed(type.element) for type in types):
                return "'arith.bitcast' takes only signless integers"
            case "arith.constant" if not isinstance(constant_of(op.result), ElementsAttr):
                return "its value has no elements that a global could hold"
            case "ub.poison" if not op.result.type.static:
                return "its extents are not known"
            case "bufferization.to_buffer" if not always_fits(buffer_type(types[0]), types[1]):
                return "a new buffer would not have its layout and memory space"
        return ""

    def _check_kept(self, op: Operation, problem: str) -> None:
        for inner in filter(_has_tensors, op.walk()):
            if inner.defn.dialect_name == "nn":
                raise op_error(inner, "cannot be bufferized: run 'lower' first")
            is_call = inner.defn.effects.call and self.converts_signatures
            if is_call or inner.defn.effects.global_:
                raise op_error(
                    op, f"cannot be bufferized: it {problem}, and uses a symbol of tensors"
                )
        if not self._allows_unknown_ops:
            advice = "with allow-unknown-ops it keeps its tensors"
            raise op_error(op, f"cannot be bufferized: it {problem}; {advice}")


def is_on_tensors(op: Operation) -> bool:
    return any(map(is_tensor, op.operands)) or any(map(is_tensor, op.results))


def holds_tensors(type: Type) -> bool:
    if isinstance(type, FunctionType):
        return any(map(holds_tensors, type.inputs + type.outputs))
    return isinstance(type, AnyTensorType)


def _types_of(op: Operation) -> Iterator[Type]:
    yield from op.operand_types
    yield from op.result_types
    if op.regions:
        yield from (arg.type for block in op.blocks for arg in block.args)


def _has_tensors(op: Operation) -> bool:
    return any(map(holds_tensors, _types_of(op)))


def _check_type(op: Operation, type: Type) -> None:
    if isinstance(type, FunctionType):
        for part in type.inputs + type.outputs:
            _check_type(op, part)
    elif isinstance(type, AnyTensorType):
        has_encoding = isinstance(type, TensorType) and type.encoding is not None
        if has_encoding or isinstance(type.element, DialectType):
            raise op_error(op, f"cannot be bufferized: no memref stands for a '{type}'")


def _is_signed(type: Type) -> bool:
    """Whether it is a signed or an unsigned integer, and not a signless one."""
    return isinstance(type, IntegerType) and bool(type.signedness)
