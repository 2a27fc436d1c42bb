"""The rules that hold for every structured op."""

from __future__ import annotations

from pyir_opt.dialects.linalg.view import INDEXING, count_inputs, indexed_shape, scalar_types
from pyir_opt.ir import AffineMap, AnyMemRefType, AnyTensorType, Invalid, Operation, Shape, require


def check_destinations(op: Operation) -> None:
    """Each tensor among the inits gives one result of its type."""
    tensors = []
    for position in range(count_inputs(op), len(op.operands)):
        type = op.operands[position].type
        if isinstance(type, AnyTensorType):
            tensors.append((position, type))
        elif not isinstance(type, AnyMemRefType):
            raise Invalid(f"expected that operand #{position} is a tensor or a memref")
    require(
        len(tensors) == len(op.results),
        f"expected the number of tensor results ({len(op.results)}) to be equal to the number "
        f"of output tensors ({len(tensors)})",
    )
    for (position, type), result in zip(tensors, op.result_types, strict=True):
        if type is not result:
            raise Invalid(
                f"expected type of operand #{position} ('{type}') to match type of "
                f"corresponding result ('{result}')"
            )


def check_loops(op: Operation) -> None:
    """The maps fit the operands, bound every loop, and stay within static shapes."""
    types, indexing = op.operand_types, INDEXING.of(op)
    assert indexing
    maps, iterators, _ = indexing(op)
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


def check_body(op: Operation) -> None:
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
