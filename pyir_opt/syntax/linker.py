"""Turns drafts into IR, resolving each name to its value or block."""

from __future__ import annotations

from pyir_opt.ir import (
    Block,
    Diagnostic,
    DialectType,
    Invalid,
    Location,
    Operation,
    Origin,
    Region,
    Type,
    Value,
    op_error,
    traits,
)
from pyir_opt.ir.limits import MAX_NESTING
from pyir_opt.ir.verifier import is_well_formed
from pyir_opt.syntax.drafts import BlockDraft, DeferredLocation, Draft, Name, RegionDraft
from pyir_opt.syntax.reader import Reader
from pyir_opt.syntax.reader.base import TOO_LARGE, expansion_limit, location_size

_UNKNOWN_TYPE = DialectType("!unstated")
"""The type of a value that is used before its definition, until some use gives one."""


class Linker:
    """A draft may have been read at an earlier place in the text. `shift` is the distance."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.source = reader.source
        self.text = reader.source.text
        self.values: dict[str, Value] = {}
        """The values in scope. The newest are last, so leaving a region pops them."""
        self.out_of_scope: dict[str, Value] = {}
        """The last value of each name whose region has ended, to explain a use outside it."""
        self.forward_references: dict[str, tuple[Value, int]] = {}
        """For each name that is used before its definition: a placeholder, and the use's offset."""
        self.argument_offsets: dict[Value, int] = {}
        self.fallbacks: dict[Operation, Draft] = {}
        """The ops whose drafts have a fallback, inner ones first."""
        self.depth = 0
        self.budget = expansion_limit(self.source)
        """How much of the expansion limit is left."""

    def link_file(self, ops: list[tuple[Draft, int]]) -> Region:
        region = self._region([BlockDraft(None, (), ops)], 0)
        self._refuse_unresolved(0)
        for op, fallback in self.fallbacks.items():
            if not is_well_formed(op):
                op.defn, op.attrs = fallback.defn, fallback.attrs
        return region

    def _region(self, draft: RegionDraft, shift: int) -> Region:
        values, outer = self.values, len(self.values)
        labels: dict[str, Block] = {}
        region = Region(*[self._block(block, shift, labels) for block in draft])
        for block, (_, args, ops) in zip(region.blocks, draft, strict=True):
            for name, type, location in args:
                arg = block.add_argument(type)
                start = self.argument_offsets[arg] = name.start + shift
                self._spend(type.expanded_size, start)
                self._define(arg, self.text[start : name.end + shift], start)
                if location:
                    arg.location = self._location(location, shift)
                    self._spend(location_size(arg.location), start)
            for op, moved in ops:
                block.append(self._operation(op, shift + moved, labels))
        self.out_of_scope.update([values.popitem() for _ in range(len(values) - outer)])
        return region

    def _block(self, draft: BlockDraft, shift: int, labels: dict[str, Block]) -> Block:
        block = Block()
        if draft.label:
            block.name = self._spelling(draft.label, shift)
            if labels.setdefault(block.name, block) is not block:
                message = f"redefinition of block '{block.name}'"
                raise self.reader.error(message, draft.label.start + shift)
        return block

    def _operation(self, draft: Draft, shift: int, labels: dict[str, Block]) -> Operation:
        text, values, defn = self.text, self.values, draft.defn
        operands = []
        size = draft.attrs.expanded_size + 2 * self.depth  # Each level indents by two spaces.
        for (start, end), type in draft.operands:
            name = text[start + shift : end + shift]
            value = values.get(name)
            if value is None or (value.type is not type and type):
                value = self._resolve_use(name, type, start + shift)
            operands.append(value)
            size += value.type.expanded_size
        for result_type in draft.types:
            size += result_type.expanded_size
        origin = Origin(self.source, draft.offset + shift)
        self._spend(size, origin.offset)
        if draft.location:
            origin.written = self._location(draft.location, shift)
            self._spend(location_size(origin.written), origin.offset)
        regions = self._regions(draft, shift) if draft.regions else ()
        op = Operation(defn, operands, draft.types, draft.attrs, regions, (), origin)
        if draft.successors:
            op.successors = tuple(self._target(label, shift, labels) for label in draft.successors)
        if draft.fallback:
            self.fallbacks[op] = draft.fallback
        if defn.imply and draft.custom:
            try:
                defn.imply(op)
            except Invalid as fault:
                raise op_error(op, fault) from None
        index = 0
        for (start, end), count in draft.result_names:
            name = text[start + shift : end + shift]
            self._define(op.results[index], name, start + shift)
            if count > 1:
                self._define_group(op.results[index : index + count], name, start + shift)
            index += count
        return op

    def _spend(self, expanded_size: int, offset: int) -> None:
        self.budget -= expanded_size
        if self.budget < 0:
            raise self.reader.error(TOO_LARGE, offset)

    def _regions(self, draft: Draft, shift: int) -> list[Region]:
        self.depth += 1
        if self.depth > MAX_NESTING:
            message = f"regions are nested more than {MAX_NESTING} levels deep"
            raise self.reader.error(message, draft.offset + shift)
        regions = [self._region(region, shift) for region in draft.regions]
        if self.forward_references and draft.defn.traits & traits.ISOLATED:
            self._refuse_unresolved(draft.offset + shift)
        self.depth -= 1
        return regions

    def _define(self, value: Value, name: str, offset: int) -> None:
        if name in self.values:
            note = self._note("previously defined here", self.values[name])
            raise self.reader.error(f"redefinition of SSA value '{name}'", offset, note)
        if "#" in name:
            raise self.reader.error("result number not allowed in a definition", offset)
        self.values[name] = value
        value.name = name
        if self.forward_references:
            self._resolve_forward_references(value, name, offset)

    def _define_group(self, results: tuple[Value, ...], stem: str, offset: int) -> None:
        for number, result in enumerate(results):
            self._spend(len(stem), offset)
            result.name = f"{stem}#{number}"
            self.values[result.name] = result
            self._resolve_forward_references(result, result.name, offset)

    def _resolve_forward_references(self, value: Value, name: str, offset: int) -> None:
        if reference := self.forward_references.pop(name, None):
            placeholder = reference[0]
            if placeholder.type not in (value.type, _UNKNOWN_TYPE):
                raise self.reader.error(
                    f"definition of SSA value '{name}' has type '{value.type}', "
                    f"but was used with type '{placeholder.type}'",
                    offset,
                    Diagnostic("note", "previously used here", Origin(self.source, reference[1])),
                )
            placeholder.replace_uses(value)

    def _resolve_use(self, name: str, type: Type | None, offset: int) -> Value:
        """Resolves `%x#0` or a forward reference, or else reports what is wrong with the use."""
        name = name.removesuffix("#0")
        value = self.values.get(name)
        if value is None:
            if name.partition("#")[0] in self.values:
                raise self.reader.error("reference to invalid result number", offset)
            value = self.forward_references.setdefault(
                name, (Value(_UNKNOWN_TYPE, None, 0), offset)
            )[0]
            if type and value.type is _UNKNOWN_TYPE:
                value.type = type
        if type and value.type is not type:
            raise self.reader.error(
                f"use of value '{name}' expects different type than prior uses: "
                f"'{type}' vs '{value.type}'",
                offset,
                self._note("prior use here", value),
            )
        return value

    def _note(self, message: str, value: Value) -> Diagnostic:
        """Makes a note at the value's definition, or at its first use if it has none yet."""
        offsets = self.argument_offsets | dict(self.forward_references.values())
        origin = value.op.origin if value.op else Origin(self.source, offsets[value])
        return Diagnostic("note", message, origin)

    def _refuse_unresolved(self, since: int) -> None:
        for name, (_, offset) in self.forward_references.items():
            if offset < since:
                continue
            message = f"use of undeclared SSA value name '{name}'"
            if inner := self.out_of_scope.get(name):
                note = self._note("it is defined here", inner)
                if since <= note.origin.offset < offset:
                    message += "; a value can only be used inside the region that defines it"
                    raise self.reader.error(message, offset, note)
            raise self.reader.error(message, offset)

    def _target(self, label: Name, shift: int, labels: dict[str, Block]) -> Block:
        name = self._spelling(label, shift)
        if name not in labels:
            raise self.reader.error(
                f"reference to an undefined block '{name}'", label.start + shift
            )
        return labels[name]

    def _spelling(self, name: Name, shift: int) -> str:
        return self.text[name.start + shift : name.end + shift]

    def _location(self, location: Location | DeferredLocation, shift: int) -> Location:
        if isinstance(location, Location):
            return location
        value = self.reader.aliases.get(location.alias)
        if not isinstance(value, Location):
            undefined = "operation location alias was never defined"
            message = f"expected location, but found '{value}'" if value else undefined
            raise self.reader.error(message, location.offset + shift)
        return value
