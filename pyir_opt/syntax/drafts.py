"""Drafts, which are parsed ops whose `%value` and `^block` names are not yet resolved.

An op's `Form` is its custom syntax: a Lark rule, and how to read and write what the rule matches.
Most ops get their form from a format line. Syntax that no line can express, such as that of
`scf.for`, is a subclass written by hand.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from pyir_opt.ir import (
    NO_ATTRS,
    PROPERTIES,
    AffineMap,
    Attribute,
    DictAttr,
    Invalid,
    Location,
    NamedAttr,
    OpDef,
    Operation,
    Type,
    require,
    traits,
)

if TYPE_CHECKING:
    from pyir_opt.syntax.printer import Printer

DEFAULT_DIALECT = {
    "builtin.module": "builtin",
    "func.func": "func",
    "transform.sequence": "transform",
    "transform.with_pdl_patterns": "transform",
}
"""Directly inside each of these, the ops of its dialect are written without their prefix."""


class Name(NamedTuple):
    """A `%value` or a `^block`, as a span of the source."""

    start: int
    end: int


class InlineMap(NamedTuple):
    """An affine map that is written over values. Each of its inputs is listed by its spelling."""

    map: AffineMap
    dims: dict[str, Name]
    symbols: dict[str, Name]

    @property
    def operands(self) -> list[Name]:
        return [*self.dims.values(), *self.symbols.values()]


class DeferredLocation(NamedTuple):
    """`loc(#alias)`, where the alias may be defined further down."""

    alias: str
    offset: int


class Argument(NamedTuple):
    name: Name
    type: Type
    location: Location | DeferredLocation | None = None


class BlockDraft(NamedTuple):
    label: Name | None
    args: Sequence[Argument]
    ops: list[tuple[Draft, int]]
    """Each op comes with a shift to add to its spans. It is 0 unless the draft is reused."""


RegionDraft = list[BlockDraft]
TypedValues = tuple[list[Name], list[Type]]
"""What the `typed_values` rule reads: `%a, %b : i32, f32`."""


class Draft:
    """One parsed op, which its `Form` fills in."""

    def __init__(self, defn: OpDef, form: Form | None, offset: int) -> None:
        self.defn = defn
        self.form = form
        self.offset = offset
        self.operands: list[tuple[Name, Type | None]] = []
        """A type is None where the syntax leaves it to the value's definition."""
        self.group_sizes: list[int] = []
        self.types: Sequence[Type] = ()
        """The result types."""
        self.attrs = NO_ATTRS
        self.regions: list[RegionDraft] = []
        self.successors: list[Name] = []
        self.result_names: list[tuple[Name, int]] = []
        """Each name comes with the number of results that it binds: 2 for `%x:2`."""
        self.location: Location | DeferredLocation | None = None
        self.custom = True
        """It is False for the generic form, which leaves no terminator or body implicit."""
        self.fallback: Draft | None = None
        """The same text read as an unknown op, which it becomes if it proves to be malformed."""

    def use(self, names: Sequence[Name] | None, types: Type | Sequence[Type] | None) -> None:
        """Adds the op's next group of operands. A single type applies to all of them."""
        names = names or ()
        types = [types] * len(names) if isinstance(types, Type) else types or ()
        if len(names) != len(types):
            counts = f"got {len(names)} operands and {len(types)} types"
            raise Invalid(f"number of operands and types do not match: {counts}")
        self.operands += zip(names, types, strict=True)
        self.group_sizes.append(len(names))

    def use_typed(self, values: TypedValues | None) -> None:
        """Adds the group of operands that an optional `typed_values` has read."""
        self.use(*values or (None, None))

    def set(self, *entries: NamedAttr) -> None:
        self.attrs = self.attrs.updated(*entries)

    def add_attrs(self, attrs: DictAttr | None) -> None:
        """Adds an optional `dict`."""
        if attrs is not None:
            self.attrs = attrs if self.attrs is NO_ATTRS else self.attrs.updated(*attrs.entries)

    def add_properties(self, properties: Attribute | None) -> None:
        """Adds an optional `<{...}>`."""
        if properties is None:
            return
        if self.defn.traits & traits.UNKNOWN:
            self.set((PROPERTIES, properties))
        elif isinstance(properties, DictAttr):
            if self.form:
                self.form.check_undeclared(self.defn, properties)
            # As in MLIR, a property that the op does not declare is dropped.
            self.set(*(entry for entry in properties.entries if entry[0] in self.defn.keys))
        else:
            raise Invalid(
                f"invalid properties {properties} for op {self.defn.name}: expected a dictionary"
            )

    def add_region(self, region: RegionDraft | None, args: Sequence[Argument] = ()) -> None:
        """Adds a region, whose entry block's arguments the op's own syntax may have named."""
        if region is not None and args:
            entry = region[0] if region else BlockDraft(None, (), [])
            require(entry.label is None, "invalid block name in region with named arguments")
            region = [entry._replace(args=args), *region[1:]]
        self.regions.append(region or [])


class Form:
    rule: str
    """What follows the op's name, in Lark's notation."""
    subrules: tuple[str, ...] = ()
    """The definitions of the symbols in the rule that `core.lark` does not have."""

    @cached_property
    def entry(self) -> str:
        """The terminal that the op's name becomes. Ops with equal rules share it, and the rule."""
        return f"OP_{zlib.crc32(self.rule.encode()):08X}"

    def definitions(self) -> tuple[str, ...]:
        """Returns what it adds to the grammar."""
        extension = f"%extend custom_op: {self.entry} {self.rule}"
        return f"%declare {self.entry}", extension.rstrip(), *self.subrules

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        """Fills in the draft from the values of the rule's symbols. May raise `Invalid`.

        Each form lists its own parts; `**unused` is what lets a type checker accept that.
        """
        raise NotImplementedError

    def check_undeclared(self, defn: OpDef, attrs: DictAttr) -> None:
        """May refuse some of the attributes or properties that the op does not declare."""

    def write(self, op: Operation, p: Printer) -> str | None:
        """Returns the text after the op's name, or None if only the generic form can say it all."""
        raise NotImplementedError
