"""The dialect, and what its ops share: `ins`, `outs`, and mostly a body that takes scalars."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from pyir_opt.dialects.numeric import Array, Runner, np
from pyir_opt.dialects.regions import check_result_types, ends_in
from pyir_opt.ir import OPERANDS, RESULTS, Dialect, Key, OpDef, Operands, Operation, Type, require
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.extents import Extents, result_shapes
from pyir_opt.ir.flow import runs_for_each_element
from pyir_opt.ir.keys import INT64
from pyir_opt.ir.opdef import Declaration, Meaning
from pyir_opt.ir.traits import PRINTS_GENERIC, REPEATS, TERMINATOR
from pyir_opt.syntax.directives import AttributeValue, Reading, custom_directive
from pyir_opt.syntax.formats import RETURN_LIKE

dialect = Dialect("tm_tensor", partial=True, keeps_malformed=True)

INPUTS, OUTPUTS = Operands("inputs", A_RANKED_TENSOR), Operands("outputs", A_RANKED_TENSOR)
DIMENSION = Key("dimension", INT64)

_INS_AND_OUTS = (
    "(`ins` `(` $inputs^ `:` type($inputs) `)`)? `outs` `(` $outputs `:` type($outputs) `)`"
)

yield_ = dialect.declare(
    "yield",
    "Ends a body, with its one result.",
    TERMINATOR | PRINTS_GENERIC,
    operands=[OPERANDS],
    format=RETURN_LIKE,
)


@custom_directive(dialect)
class Property(AttributeValue):
    """An attribute that IREE spells as `<scale = 0.5>`, and torch-mlir puts in the `attr-dict`."""

    def __init__(self, key: Key[Any]) -> None:
        super().__init__(key)
        self.rule = f'["<" "{key.name}" "=" {self.rule} ">"]'

    def read(self, reading: Reading) -> None:
        if (written := next(reading.parts)) is not None:
            reading.op.set((self.key.name, self._read(self.key, written)))


Signature = tuple[Sequence[Type], Type]
"""The types of a body's arguments, and the type that it yields."""


def combiner(op: Operation) -> Signature:
    """The signature of a body that makes one element of two."""
    element = op.operands[0].type.element
    return [element, element], element


def tm_op(
    mnemonic: str,
    settings: str,
    body: Callable[[Operation], Signature] | None = None,
    **declared: Unpack[Declaration],
) -> Callable[[Meaning], OpDef]:
    """Adds an op whose `outs` are its destinations. `settings` begins its format line."""
    declared["operands"], declared["results"] = [INPUTS, OUTPUTS], [RESULTS.typed(A_RANKED_TENSOR)]
    declared["effects"] = [Reads(INPUTS), Reads(OUTPUTS), Writes(OUTPUTS), MayBeUndefined()]
    region = "$body" if body else ""
    declared["format"] = f"{settings} {_INS_AND_OUTS} {region} (`->` type($results)^)?"
    declared["check_types"] = [*declared.get("check_types", ()), _check_results]
    if body:
        declared["regions"], declared["flow"] = ["body"], runs_for_each_element

    def define(meaning: Meaning) -> OpDef:
        defn = dialect.op(mnemonic, PRINTS_GENERIC | (REPEATS if body else 0), **declared)(meaning)
        if body:
            ends_in(defn, yield_)
            defn.checks_structure(lambda op: _check_body(op, *body(op)))
        return defn

    return define


def _check_results(op: Operation) -> None:
    require(len(op.results) == len(op[OUTPUTS]), "expected one result for each of its outputs")
    check_result_types(op, OUTPUTS.positions(op))
    result_shapes(op, Extents())


def _check_body(op: Operation, arguments: Sequence[Type], result: Type) -> None:
    takes = [arg.type for arg in op.body.args] == list(arguments)
    require(takes, f"expected its body to take ({', '.join(map(str, arguments))})")
    yields = [value.type for value in op.body.terminator.operands] == [result]
    require(yields, f"expected its body to yield '{result}'")


def check_counts(op: Operation, inputs: Sequence[int], outputs: int) -> None:
    """`inputs` lists the numbers of inputs that the op may have."""
    require(len(op[INPUTS]) in inputs, f"expected {' or '.join(map(str, inputs))} 'ins' operands")
    require(len(op[OUTPUTS]) == outputs, f"expected {outputs} 'outs' operands")


def check_dimension(op: Operation) -> None:
    rank = op.operands[0].type.rank
    require(0 <= op[DIMENSION] < rank, f"dimension must be within [0, {rank})")


def check_same_element(what: str, *types: Type) -> None:
    same = all(type.element is types[0].element for type in types)
    require(same, f"expected {what} element types to be identical")


def run_body(op: Operation, run: Runner, *args: Array) -> Array:
    """Runs the body on arrays of one shape, and returns what it yields at each index."""
    (result,) = run.region(op.regions[0], args)
    return np.broadcast_to(result, args[0].shape, subok=True)  # This refuses an unset value.
