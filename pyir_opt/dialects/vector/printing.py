"""`vector.print`, which writes the same text as MLIR's runtime library."""

from __future__ import annotations

from pyir_opt.dialects.numeric import WORK, Array, Runner, np, spell_number
from pyir_opt.dialects.vector.base import dialect
from pyir_opt.ir import (
    INDEX,
    Constraint,
    FloatType,
    IntegerType,
    Key,
    Operation,
    OptionalOperand,
    Type,
    VectorType,
    optional_key,
    require,
)
from pyir_opt.ir.effects import Prints
from pyir_opt.ir.keys import STRING
from pyir_opt.syntax import Printer, enum_attribute
from pyir_opt.syntax.formats import Format

_MARKS = {
    "no_punctuation": "",
    "newline": "\n",
    "comma": ", ",
    "open": "( ",
    "close": " )",
}

PUNCTUATION = Key(
    "punctuation",
    enum_attribute(dialect, "punctuation", list(_MARKS)),
    "newline",
    stores_default=True,
)
STRING_LITERAL = optional_key("stringLiteral", STRING)
PRINTED = OptionalOperand(
    "source",
    Constraint(
        "vector, integer, index or floating-point",
        lambda type: type is INDEX or isinstance(type, VectorType | IntegerType | FloatType),
    ),
)


def _spell(x: Array, element: Type) -> str:
    if not x.ndim:
        return spell_number(x, element)
    return f"( {', '.join([_spell(row, element) for row in x])} )"


@dialect.op(
    "print",
    operands=[PRINTED],
    attrs=[PUNCTUATION, STRING_LITERAL],
    effects=[Prints()],
)
def print_(op: Operation, run: Runner, *values: Array) -> tuple[()]:
    """Writes a number or a vector and then punctuation, or else a string as it is."""
    text = _MARKS[op[PUNCTUATION]]
    if source := op[PRINTED]:
        x = np.atleast_1d(values[0]) if isinstance(source.type, VectorType) else values[0]
        text = _spell(x, source.type.element) + text
    elif (literal := op[STRING_LITERAL]) is not None:
        text = literal.partition("\0")[0]  # It becomes a C string.
    run.print(text)
    return ()


class _PrintFormat(Format):
    def write(self, op: Operation, p: Printer) -> str:
        """mlir-opt writes a bare `vector.print`, and then takes the next result for its operand."""
        return super().write(op, p) or " punctuation <newline>"


print_.format = _PrintFormat(
    "($source^ `:` type($source))? oilist(`str` $stringLiteral | `punctuation` $punctuation) "
    "attr-dict",
    print_,
)

WORK.on(print_)(lambda op, arrays: (sum(x.size for x in arrays), 1))


@print_.checks_types
def _check_print(op: Operation) -> None:
    require(
        op[STRING_LITERAL] is None or (not op.operands and op[PUNCTUATION] == "newline"),
        "failed to verify that `source` or `punctuation` are not set when printing strings",
    )
