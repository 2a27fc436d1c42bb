"""The compact view: IR for reading, in which a linalg op is a formula in index notation.

    %5[i, j] = max(%3[i, j] + %bias[j], 0.0) : 4x8xf32   in place of %3

The view leaves things out, so it cannot be parsed, but what it says is true. An op that has no
formula is printed as usual. `formulas` writes an op's loops, `scalars` its body, and
`destinations` says which buffer it overwrites.
"""

from __future__ import annotations

from pyir_opt.debug.compact.destinations import Placements, destination_note, find_placements
from pyir_opt.debug.compact.formulas import spell_formula
from pyir_opt.debug.lines import Line, LinePrinter
from pyir_opt.debug.listing import BriefAliases
from pyir_opt.dialects import linalg, tensor
from pyir_opt.ir import Operation, Value, traits, uniquify_names
from pyir_opt.syntax import PrintOptions
from pyir_opt.syntax.numbering import renumber


def print_compact(root: Operation, options: PrintOptions) -> str:
    if options.renumber:
        renumber(root, generic=False)
    return "".join([f"{line.spell()}\n" for line in compact_lines(root, options)])


def compact_lines(root: Operation, options: PrintOptions) -> list[Line]:
    """Returns the view of a valid module, or of a function in one.

    A constant or an empty tensor has no line if it is used, but only by formulas that do not
    name it.
    """
    uniquify_names(root)
    printer = CompactPrinter(options, find_placements(root))
    lines = printer.lines(root)
    named = {value for line in lines for value in line.values if value.op is not line.op}
    aliases = [Line(root, (text,)) for text in printer.aliases.before()]
    return aliases + [line for line in lines if not _is_implied(line.op, named)]


def _is_implied(op: Operation, named: set[Value]) -> bool:
    is_leaf = op.defn.traits & (traits.CONSTANT | traits.UNSET) and not op.operands
    return bool(is_leaf and op.is_used and named.isdisjoint(op.results))


class CompactPrinter(LinePrinter):
    def __init__(self, options: PrintOptions, placements: Placements) -> None:
        options = options._replace(local_scope=True)
        super().__init__(options, BriefAliases(options))
        self.placements = placements

    def spell_op(self, op: Operation) -> str:
        if self.whole and (view := linalg.structured(op)):
            self.mark(op.captures())
            if formula := spell_formula(view, self, self.placements):
                first, *rest = formula
                return f"\n{self.indent}  ".join([first + self.trailer(op), *rest])
        if op.defn in (tensor.collapse_shape, tensor.expand_shape) and op.result.type.static:
            # A reshape keeps the order of the elements, so its result type says it all.
            text = f"{op.result.name} = {op.name} {op.operands[0].name}"
            attrs = self.attrs(op, *op.defn.keys.values())
            return f"{text}{attrs} : {self.types(op.results)}{self.trailer(op)}"
        return super().spell_op(op) + destination_note(op, self.placements)
