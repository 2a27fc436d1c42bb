"""Format lines: an op's custom syntax in the notation of MLIR's `assemblyFormat`.

    $tensor `[` $indices `]` attr-dict `:` type($tensor)

One line gives three things: the op's Lark rule, its reader and its printer. For the line above the
rule is `VALUE indices [dict] ":" type`. The line must say every type that the op's groups neither
fix nor derive. `lines.py` reads a line into the elements of `directives.py` and `sequences.py`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyir_opt.ir import Block, Invalid, Key, Memo, OpDef, Operation, Type, require
from pyir_opt.ir.groups import Group
from pyir_opt.syntax.directives import Reading
from pyir_opt.syntax.drafts import Draft, Form
from pyir_opt.syntax.lines import LineReader, ParameterReader
from pyir_opt.syntax.sequences import Spacing, rule_name
from pyir_opt.syntax.stripped import DeclaredConstraint

if TYPE_CHECKING:
    from pyir_opt.syntax.printer import Printer

RETURN_LIKE = "attr-dict ($operands^ `:` type($operands))?"
"""The format of most terminators, as in `return %a, %b : i32, f32`."""

_OPEN, _CLOSE = "\ud801", "\ud802"
"""These mark the operands in a template. No file decodes to such a character."""


class Format(Form):
    def __init__(self, line: str, defn: OpDef) -> None:
        self.groups = {group.name: group for group in (*defn.operands, *defn.results)}
        self.elements = LineReader(line, defn).read()
        self.rule, self.subrules = self.elements.rule, self.elements.subrules
        Spacing().lay_out(self.elements)

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        reading = Reading(op)
        self.elements.read_from(parts, reading)
        for group in op.defn.operands:
            op.use(reading.names.get(group.name), self._types_of(group, reading))
        each = [self._types_of(group, reading) for group in op.defn.results]
        op.types = [type for types in each for type in _as_sequence(types)]

    def _types_of(self, group: Group, reading: Reading) -> Type | Sequence[Type]:
        """Returns the types as they were written, or else those that the group fixes or derives."""
        if group.name in reading.types:
            return reading.types[group.name]
        if not (derived := group.derived):
            return group.fixed_type or ()
        if isinstance(derived.source, Key):
            return derived.derive(derived.source.values[reading.op.attrs])
        types = _as_sequence(self._types_of(self.groups[derived.source.name], reading))
        require(len(types) == 1, f"expected one type for {derived.source}")
        wanted = derived.source.constraint
        if isinstance(wanted, DeclaredConstraint) and not wanted.accepts(types[0]):
            # Another type lacks the parameters that `derive` reads.
            raise Invalid(f"{derived.source} must be {wanted.description}, but got '{types[0]}'")
        return derived.derive(types[0])

    def write(self, op: Operation, p: Printer) -> str | None:
        """Ops with equal attributes and types differ only in names, so they share a template."""
        if op.regions or op.successors or not op.operands:
            return self.elements.write(op, p) if self.elements.can_write(op) else None
        names, signature = [], [op.defn, op.attrs, len(op.operands)]
        for value in op.operands:
            names.append(value.name)
            signature.append(value.type)
        for value in op.results:
            signature.append(value.type)
        if (key := tuple(signature)) not in p.templates:
            if not self.elements.can_write(op):
                return None
            p.templates[key] = self._template(op, p)
        return p.templates[key].format(*names)

    def _template(self, op: Operation, p: Printer) -> str:
        """Returns the op's text for `str.format`, with `{0}` for its first operand and so on."""
        operands = Block(op.operand_types).args
        for operand in operands:
            operand.name = f"{_OPEN}{operand.index}{_CLOSE}"
        text = self.elements.write(Operation(op.defn, operands, op.result_types, op.attrs), p)
        return text.replace("{", "{{").replace("}", "}}").replace(_OPEN, "{").replace(_CLOSE, "}")


class ParameterFormat(Format):
    """The format line of a type or an attribute, which says what follows its mnemonic."""

    def __init__(self, defn: OpDef) -> None:
        self.elements = ParameterReader(str(defn.format), defn).read()
        self.rule, self.subrules = self.elements.rule, self.elements.subrules
        Spacing().lay_out(self.elements)
        self.entry = rule_name("body", self.rule)

    def definitions(self) -> tuple[str, ...]:
        return f"{self.entry}: {self.rule}", *self.subrules


forms: Memo[OpDef, Form | None] = Memo(
    lambda defn: Format(defn.format, defn) if isinstance(defn.format, str) else defn.format
)
"""Each op's custom syntax, if it has any. A format line is read when its op is first met."""


def _as_sequence(types: Type | Sequence[Type]) -> Sequence[Type]:
    return [types] if isinstance(types, Type) else types
