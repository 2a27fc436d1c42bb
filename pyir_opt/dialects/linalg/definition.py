"""The dialect, and the declaration, syntax and checks that all its structured ops share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Unpack

from pyir_opt.dialects.axes import Axes, ShapeOf, without
from pyir_opt.dialects.linalg.view import (
    INDEXING,
    INITS,
    INPUTS,
    Indexing,
    count_inputs,
    ignored_inits,
    indexed_shape,
    indexing_of,
    scalar_types,
    structured,
)
from pyir_opt.dialects.regions import check_result_types
from pyir_opt.ir import (
    ANY_EFFECT,
    IGNORED_OPERANDS,
    RESULTS,
    AffineMap,
    AnyMemRefType,
    AnyTensorType,
    Dialect,
    Invalid,
    OpDef,
    Operand,
    Operation,
    Shape,
    Type,
    effect_of,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.extents import Extents, Size, Sizes
from pyir_opt.ir.flow import runs_for_each_element
from pyir_opt.ir.interfaces import ELEMENTWISE_ACCESS
from pyir_opt.ir.opdef import Declaration
from pyir_opt.ir.traits import REPEATS
from pyir_opt.syntax import Printer

dialect = Dialect("linalg")

INPUT, INIT = Operand(INPUTS.name), Operand(INITS.name)
"""For an op with a single `ins`, or a single `outs`."""
TENSOR_RESULTS = RESULTS.typed(A_RANKED_TENSOR)


OPERAND_RULES = ('?ins: "ins" "(" typed_values ")"', '?outs: "outs" "(" typed_values ")"')


def write_operands(op: Operation, p: Printer) -> str:
    """` ins(%a : f32) outs(%b : tensor<f32>)`"""
    inputs, inits = op[INPUTS], op[INITS]
    text = f" ins({p.typed_values(inputs)})" if inputs else ""
    return f"{text} outs({p.typed_values(inits)})" if inits else text


_EFFECTS = (Reads(INPUTS), Reads(INITS), Writes(INITS), MayBeUndefined())


def declare_structured(
    mnemonic: str,
    summary: str,
    indexing: Callable[[Operation], Indexing],
    **declared: Unpack[Declaration],
) -> OpDef:
    """Adds an op whose meaning is its loops and its body. Its own `check_types` run first."""
    declared.setdefault("operands", (INPUTS, INITS))
    declared.setdefault("results", (TENSOR_RESULTS,))
    declared.setdefault("argument_hint", name_arguments)
    declared["regions"], declared["infer"] = ["body"], _tensor_init_types
    declared["effects"] = _EFFECTS
    declared["flow"], declared["shapes"], declared["axes"] = runs_for_each_element, _shapes, _axes
    defn = dialect.declare(mnemonic, summary, REPEATS, **declared)
    defn.type_checks += (check_destinations, _check_loops)
    defn.checks_structure(_check_body)
    INDEXING.on(defn)(indexing)
    IGNORED_OPERANDS.on(defn)(ignored_inits)
    ELEMENTWISE_ACCESS.on(defn)(_elementwise_inputs)
    return defn


def _tensor_init_types(op: Operation) -> Sequence[Type]:
    return [init.type for init in op[INITS] if isinstance(init.type, AnyTensorType)]


def _shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    """All the axes that one loop runs along have the same extent."""
    view = structured(op)
    assert view
    trips: dict[int, Size] = {}
    shapes = [e.shape(value) for value in op.operands]
    for shape, map in zip(shapes, view.maps, strict=True):
        for loop, extent in zip(map.positions, shape, strict=False):
            if loop is not None and trips.setdefault(loop, extent) != extent:
                e.equal(trips[loop], extent)
    return shapes[len(view.inputs) :] if op.results else []


def _axes(op: Operation, shape_of: ShapeOf) -> Axes | None:
    view = structured(op)
    if view is None or any(effect_of(inner) == ANY_EFFECT for inner in view.body.ops):
        return None
    tangled: set[int] = set()  # The loops in an index such as `d0 + d1`, or along a diagonal.
    for map in view.maps:
        for index, loop in zip(map.results, map.positions, strict=True):
            if loop is None or map.positions.count(loop) > 1:
                tangled.update(index.dims)
    loops = tuple([shape_of(op.operands[operand])[axis] for operand, axis in view.bounds])
    maps = [without(map.positions, tangled) for map in view.maps]
    results = maps[len(view.inputs) :]
    private = tuple(
        loop
        for loop, extent in enumerate(loops)
        if loop in view.reductions
        or (extent != 1 and any(loop not in map for map in results))
        or loop in tangled
    )
    return Axes("reduction" if view.reductions else "elementwise", loops, maps, results, private)


def name_arguments(op: Operation, init: str = "out") -> Sequence[str]:
    inputs = count_inputs(op)
    return ["in"] * inputs + [init] * (len(op.operands) - inputs)


def _elementwise_inputs(op: Operation, result: int) -> Sequence[int]:
    """The inputs that are read only at the element that is being written, and only once."""
    view = structured(op)
    assert view
    type, written = view.inits[result].type, view.init_maps[result]
    once = all(n == 1 or loop in written.positions for loop, n in enumerate(view.extents))
    accesses = enumerate(zip(view.inputs, view.maps, strict=False)) if once else ()
    return [
        position for position, (value, map) in accesses if value.type is type and map is written
    ]


def check_destinations(op: Operation) -> None:
    """Each tensor among the inits gives one result of its type."""
    tensors = []
    for position in range(count_inputs(op), len(op.operands)):
        type = op.operands[position].type
        if isinstance(type, AnyTensorType):
            tensors.append(position)
        elif not isinstance(type, AnyMemRefType):
            raise Invalid(f"expected that operand #{position} is a tensor or a memref")
    require(
        len(tensors) == len(op.results),
        f"expected the number of tensor results ({len(op.results)}) to be equal to the number "
        f"of output tensors ({len(tensors)})",
    )
    check_result_types(op, tensors)


def _check_loops(op: Operation) -> None:
    """The maps fit the operands, bound every loop, and stay within static shapes."""
    types, (maps, iterators, _) = op.operand_types, indexing_of(op)
    tensors = any(isinstance(type, AnyTensorType) for type in types)
    memrefs = any(isinstance(type, AnyMemRefType) for type in types)
    require(tensors != memrefs or not types, "expected to have pure tensor or buffer semantics")
    require(
        len(maps) == len(types),
        f"expected the number of indexing_map ({len(maps)}) to be equal to the number of "
        f"input/output operands ({len(types)})",
    )
    extents: dict[int | None, int | None] = {}
    shapes = [indexed_shape(type) for type in types]
    for position, (map, shape) in enumerate(zip(maps, shapes, strict=True)):
        require(types[position].ranked, f"operand #{position} must be ranked")
        _check_map(position, map, len(iterators), len(shape))
        extents = dict(zip(map.positions[::-1], shape[::-1], strict=True)) | extents
    if not all(loop in extents for loop in range(len(iterators))):
        joined = AffineMap(len(iterators), tuple(index for map in maps for index in map.results))
        raise Invalid(f"invalid indexing maps are non-invertible: ({_bare(joined)})")
    last = [trips - 1 for loop in range(len(iterators)) if (trips := extents[loop]) is not None]
    if len(last) == len(iterators):
        for position, (map, shape) in enumerate(zip(maps, shapes, strict=True)):
            _check_in_bounds(position, map, shape, last)


def _check_map(position: int, map: AffineMap, loops: int, rank: int) -> None:
    require(not map.symbols, f"unexpected symbols in indexing_map #{position}")
    require(
        map.dims == loops,
        f"expected indexing_map #{position} to have {loops} dim(s) to match the number of loops",
    )
    require(
        len(map.results) == rank,
        f"expected operand #{position} rank ({rank}) to match the result rank of "
        f"indexing_map ({len(map.results)})",
    )


def _check_in_bounds(position: int, map: AffineMap, shape: Shape, last: list[int]) -> None:
    """As in MLIR, only the first and the last point of the loops are tried."""
    try:
        corners = list(zip(map.evaluate([0] * len(last)), map.evaluate(last), strict=True))
    except ZeroDivisionError:
        raise Invalid(f"indexing_map #{position} divides by zero") from None
    for axis, (extent, indices) in enumerate(zip(shape, corners, strict=True)):
        if not extent:
            continue
        if min(indices) < 0:
            raise Invalid(f"unexpected result less than 0 at expression #{axis} in {_bare(map)}")
        needed, exact = max(indices) + 1, map.positions[axis] is not None
        if needed > extent or (exact and needed < extent):
            raise Invalid(
                f"inferred input/output operand #{position} has shape's dimension #{axis} to be "
                f"{'' if exact else 'greater than or equal to '}{needed}, but found {extent}"
            )


def _bare(map: AffineMap) -> str:
    return str(map).removeprefix("affine_map<").removesuffix(">")


def _check_body(op: Operation) -> None:
    """The region has one block, with an argument for each operand."""
    blocks = op.regions[0].blocks
    if len(blocks) != 1:
        raise Invalid("expects to have 1 region with 1 block")
    args = blocks[0].args
    if len(args) != len(op.operands):
        raise Invalid(
            "expected as many non-induction variable region arguments as the number of "
            "input/output operands"
        )
    for arg, operand in zip(args, op.operands, strict=True):
        if arg.type is not scalar_types[operand.type]:
            raise Invalid(
                f"expected type of bb argument #{arg.index} ('{arg.type}') to match element or "
                f"self type of the corresponding operand ('{scalar_types[operand.type]}')"
            )
