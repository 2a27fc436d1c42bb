"""`linalg.generic`, and the two ops that belong in the body of any structured op."""

from __future__ import annotations

from collections.abc import Iterable

from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.iterators import MAP_LIST, LeadingDictionary
from pyir_opt.dialects.linalg.definition import (
    OPERAND_RULES,
    declare_structured,
    dialect,
    write_operands,
)
from pyir_opt.dialects.linalg.view import (
    INDEXING,
    INITS,
    Indexing,
    indexing_of,
    scalar_types,
    structured,
)
from pyir_opt.ir import (
    INDEX,
    OPERANDS,
    SEGMENTS,
    AffineMap,
    Attribute,
    DictAttr,
    Invalid,
    Key,
    NamedAttr,
    Operation,
    Result,
    Type,
    Value,
    optional_key,
    require,
)
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.interfaces import LARGEST_INDEX, RANGE, Range
from pyir_opt.ir.keys import INT64, STRING
from pyir_opt.ir.traits import READS_LOOP, TERMINATOR
from pyir_opt.syntax import RETURN_LIKE, Draft, Form, Printer, RegionDraft, TypedValues

INDEXING_MAPS = Key("indexing_maps", MAP_LIST)
DOC = optional_key("doc", STRING)
LIBRARY_CALL = optional_key("library_call", STRING)
DIM = Key("dim", INT64)

_LEADING = LeadingDictionary(dialect, [INDEXING_MAPS, DOC, LIBRARY_CALL])
ITERATOR_TYPES = _LEADING.iterator_types


def generic_attrs(
    maps: Iterable[AffineMap], iterators: Iterable[str], inputs: int
) -> list[NamedAttr]:
    """The attributes of a new `linalg.generic`. There is a map for each operand, inputs first."""
    maps = tuple(maps)
    segments = SEGMENTS((inputs, len(maps) - inputs))
    return [INDEXING_MAPS(maps), ITERATOR_TYPES(tuple(iterators)), segments]


class GenericForm(Form):
    rule = 'attribute [ins] [outs] ["attrs" "=" dict] region [arrow_types]'
    subrules = OPERAND_RULES

    def read(
        self,
        op: Draft,
        leading: Attribute,
        inputs: TypedValues | None,
        inits: TypedValues | None,
        attrs: DictAttr | None,
        body: RegionDraft,
        types: list[Type] | None,
    ) -> None:
        op.add_attrs(_LEADING.as_stored[leading])
        op.add_attrs(attrs)
        op.use_typed(inputs)
        op.use_typed(inits)
        op.add_region(body)
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str:
        leading = p.show(_LEADING.as_written[op.attrs])
        attrs = p.attrs(op, *_LEADING.keys, keyword="attrs = ")
        body, types = p.region(op.regions[0]), p.result_types(op.result_types)
        return f" {leading}{write_operands(op, p)}{attrs} {body}{types}"


generic = declare_structured(
    "generic",
    "Runs its body at each point of a loop nest, on the elements that the maps pick.",
    lambda op: Indexing(op[INDEXING_MAPS], op[ITERATOR_TYPES]),
    attrs=_LEADING.keys,
    format=GenericForm(),
)


@folds(generic)
def drop_identity(op: Operation, known: Known, *operands: Value) -> Folded:
    """An op that puts each element of an input at the same place -> that input"""
    return copied_operands(op) if op.results else None


def copied_operands(op: Operation) -> list[Value] | None:
    """For each init, the operand that the op copies there unchanged, if it does nothing else."""
    end = op.body.terminator
    if end.previous or any(value.argument_of is not op.body for value in end.operands):
        return None
    view = structured(op)
    assert view
    pairs = zip(end.operands, view.init_maps, strict=True)
    if all(view.maps[arg.index] is map and map.is_permutation for arg, map in pairs):
        return [op.operands[arg.index] for arg in end.operands]
    return None


yield_ = dialect.declare(
    "yield",
    "Ends a body, with a new element for each init.",
    TERMINATOR,
    operands=[OPERANDS],
    format=RETURN_LIKE,
)


def _structured_parent(op: Operation) -> Operation:
    parent = op.parent
    if parent is None or not INDEXING.of(parent):
        raise Invalid("expected parent op with LinalgOp interface")
    return parent


@yield_.checks_structure
def _check_yield(op: Operation) -> None:
    parent = _structured_parent(op)
    inits = parent[INITS]
    if len(op.operands) != len(inits):
        raise Invalid(
            f"expected number of yield values ({len(op.operands)}) to match the number of "
            f"inits / outs operands of the enclosing LinalgOp ({len(inits)})"
        )
    for number, value in enumerate(op.operands):
        if value.type is not (wanted := scalar_types[inits[number].type]):
            raise Invalid(
                f"type of yield operand {number + 1} ('{value.type}') doesn't match the element "
                f"type of the enclosing linalg.generic op ('{wanted}')"
            )


index = dialect.declare(
    "index",
    "The position along one loop of the structured op that it is directly in.",
    READS_LOOP,
    results=[Result("result", INDEX)],
    attrs=[DIM],
    effects=PURE,
    format="$dim attr-dict `:` type($result)",
)


def trips_of_index(op: Operation) -> int | None:
    """The trip count of the loop that a `linalg.index` reads, if the types give it."""
    view = structured(op.parent) if op.parent else None
    return view.extents[op[DIM]] if view else None


@folds(index)
def _index_of_one_trip(op: Operation, known: Known) -> Folded:
    """The position in a loop of one trip -> 0"""
    return 0 if trips_of_index(op) == 1 else None


@RANGE.on(index)
def _within_loop(op: Operation, range_of: object) -> Range:
    trips = trips_of_index(op)
    return 0, trips - 1 if trips else LARGEST_INDEX


@index.checks_structure
def _check_index(op: Operation) -> None:
    dim, loops = op[DIM], len(indexing_of(_structured_parent(op)).iterators)
    wanted = "64-bit signless integer attribute whose minimum value is 0"
    require(dim >= 0, f"attribute 'dim' failed to satisfy constraint: {wanted}")
    require(
        dim < loops,
        f"expected dim ({dim}) to be lower than the number of loops ({loops}) of the "
        "enclosing LinalgOp",
    )
