"""The grammar's actions: a method for each rule or terminal that has a value of its own.

The parser finds each by its name in the `.lark` files, so nothing here calls them. The actions for
operations, blocks and regions are in this file, and return drafts.
"""

from __future__ import annotations

from typing import Any

from pyir_opt.ir import (
    SEGMENTS,
    Attribute,
    Block,
    DenseArrayAttr,
    DictAttr,
    FunctionType,
    Invalid,
    IRError,
    Location,
    OpDef,
    Operation,
    Region,
    Type,
    require,
    traits,
    unknown_op,
)
from pyir_opt.ir.verifier import check_signature
from pyir_opt.syntax.drafts import (
    DEFAULT_DIALECT,
    Argument,
    BlockDraft,
    DeferredLocation,
    Draft,
    Name,
    RegionDraft,
)
from pyir_opt.syntax.formats import forms
from pyir_opt.syntax.literals import read_string
from pyir_opt.syntax.reader.attributes import (
    AffineReader,
    AttributeReader,
    LocationReader,
    ResourceReader,
    TypeReader,
)

_OLD_SEGMENTS = "operand_segment_sizes"

Placed = tuple[Draft, int]
TrailingLocation = Location | DeferredLocation | None


class Reader(TypeReader, AttributeReader, AffineReader, LocationReader, ResourceReader):
    """Reads one text. An action raises `Invalid`, and the parser adds the location."""

    default_dialects: tuple[str, ...] = ("builtin", "func")
    """Their ops may leave out the prefix, as `return` does. The ops of a text may add more."""

    def VALUE(self, token: str) -> Name:
        self.names_read += 1
        return Name(self.start, self.start + len(token))

    def BLOCK(self, token: str) -> Name:
        return Name(self.start, self.start + len(token))

    def OP_NAME(self, name: str) -> Draft:
        candidates = (
            [name] if "." in name else [f"{dialect}.{name}" for dialect in self.default_dialects]
        )
        defn = next(filter(None, map(self._find_op, candidates)), None)
        if defn and defn.format:
            return Draft(defn, forms[defn], self.start)
        require(defn is None, f"'{name}' has no custom form; write it in the generic form")
        raise self._unknown_custom_op(name)

    def _unknown_custom_op(self, name: str) -> IRError:
        from pyir_opt.syntax.hints import way_out

        prefix, dot, _ = name.partition(".")
        dialect, hint = self.find_dialect(prefix), self._suggestion(name)
        message = f"custom op '{name}' is unknown"
        if not dot or (dialect and dialect.ops):
            return self.error(message + hint, self.start)
        reason = f": this op of the '{prefix}' dialect is read only in the generic form"
        return self.error(message + (hint or reason), self.start, way_out(prefix, bool(dialect)))

    def quoted_op(self, token: str) -> Draft:
        name = read_string(token)
        require(name, "empty operation name is invalid")
        require("\0" not in name, "null character not allowed in operation name")
        defn = self._find_op(name)
        if defn is None:
            dialect = self.dialect_of(name.partition(".")[0])
            if dialect and not dialect.partial:
                raise Invalid(
                    f"unregistered operation '{name}' found in dialect ('{dialect.name}') that "
                    f"does not allow unknown operations{self._suggestion(name)}"
                )
        defn = defn or unknown_op(name)
        return Draft(defn, forms[defn], self.start)

    def _find_op(self, name: str) -> OpDef | None:
        prefix, _, mnemonic = name.partition(".")
        dialect = self.find_dialect(prefix)
        if name in DEFAULT_DIALECT and prefix not in self.default_dialects:
            self.default_dialects += (prefix,)
        return dialect.ops.get(mnemonic) if dialect else None

    def _suggestion(self, name: str) -> str:
        from pyir_opt.syntax.hints import op_hint

        return op_hint(name, self.find_dialect)

    def custom_op(self, op: Draft, *parts: Any) -> Draft:
        assert op.form
        try:
            op.form.read(op, *parts)
        except Invalid as fault:
            raise Invalid(f"custom op '{op.defn.name}' {fault}") from None
        if op.defn.segmented:
            op.set(SEGMENTS(tuple(op.group_sizes)))
        return op

    def generic_op(
        self,
        op: Draft,
        operands: list[Name] | None,
        successors: list[Name] | None,
        properties: Attribute | None,
        regions: list[RegionDraft] | None,
        attrs: DictAttr | None,
        type: Type,
    ) -> Draft:
        if not isinstance(type, FunctionType):
            raise Invalid("expected function type")
        count = len(operands or ())
        expected = f"expected {count} operand type{'' if count == 1 else 's'}"
        require(count == len(type.inputs), f"{expected} but had {len(type.inputs)}")
        op.use(operands, type.inputs)
        op.types, op.successors, op.regions = type.outputs, successors or [], regions or []
        op.custom = False
        op.add_attrs(attrs)
        op.add_properties(properties)
        if op.defn.segmented and SEGMENTS.name not in op.attrs.by_name:
            _complete_segments(op, count, properties)
        is_known = not op.defn.traits & traits.UNKNOWN
        dialect = self.find_dialect(op.defn.dialect_name) if is_known else None
        if dialect and dialect.keeps_misfits:
            unknown = unknown_op(op.defn.name)
            foreign = Draft(unknown, forms[unknown], op.offset)
            self.generic_op(foreign, operands, successors, properties, regions, attrs, type)
            if _is_misfit(op, properties, type):
                return foreign
            if dialect.keeps_malformed:
                op.fallback = foreign
        return op

    def result(self, name: Name, count: int | None) -> tuple[Name, int]:
        require(count is None or count > 0, "expected named operation to have at least 1 result")
        return name, count or 1

    def operation(
        self, names: list[tuple[Name, int]] | None, op: Draft, location: TrailingLocation
    ) -> Placed:
        if names:
            require(op.types, "cannot name an operation with no results")
            bound = sum(count for _, count in names)
            if bound != len(op.types):
                raise Invalid(
                    f"operation defines {len(op.types)} results but was provided {bound} to bind"
                )
            op.result_names = names
        op.location = location
        return op, 0

    def argument(self, name: Name, type: Type, location: TrailingLocation) -> Argument:
        return Argument(name, type, location)

    def block(self, label: Name, args: list[Argument] | None, ops: list[Placed]) -> BlockDraft:
        return BlockDraft(label, args or (), ops)

    def region(self, ops: list[Placed], *blocks: BlockDraft) -> RegionDraft:
        return [BlockDraft(None, (), ops), *blocks] if ops else list(blocks)


def _is_misfit(op: Draft, properties: Attribute | None, type: FunctionType) -> bool:
    """Whether it breaks its declaration, or has a property that reading it as known would lose."""
    names = properties.by_name if isinstance(properties, DictAttr) else ()
    if any(name not in op.defn.keys and name != _OLD_SEGMENTS for name in names):
        return True
    operands, regions = Block(type.inputs).args, [Region() for _ in op.regions]
    try:
        check_signature(Operation(op.defn, operands, type.outputs, op.attrs, regions))
    except Invalid:
        return True
    return False


def _complete_segments(op: Draft, operand_count: int, properties: Attribute | None) -> None:
    """MLIR also reads `operandSegmentSizes` by its older name, and needs none for no operands.

    Nor are they needed for `"memref.alloc"(%n)`. An op with just two lists of operands has them all
    put in the first, and the verifier then decides whether that is right.
    """
    arities = [group.arity for group in op.defn.operands]
    written = (
        op.attrs.updated(*properties.entries) if isinstance(properties, DictAttr) else op.attrs
    )
    if isinstance(sizes := written.by_name.get(_OLD_SEGMENTS), DenseArrayAttr):
        op.attrs = op.attrs.without(_OLD_SEGMENTS).updated((SEGMENTS.name, sizes))
    elif not operand_count or (arities == ["many", "many"] and op.defn.regions == ()):
        op.set(SEGMENTS((operand_count, *[0] * (len(arities) - 1))))
