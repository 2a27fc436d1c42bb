"""The dialect, and what all its structured ops have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Unpack

from pyir_opt.dialects.axes import Axes, ShapeOf, without
from pyir_opt.dialects.linalg.checks import check_body, check_destinations, check_loops
from pyir_opt.dialects.linalg.view import (
    INDEXING,
    INITS,
    INPUTS,
    Indexing,
    count_inputs,
    ignored_inits,
    structured,
)
from pyir_opt.ir import (
    ANY_EFFECT,
    IGNORED_OPERANDS,
    RESULTS,
    AnyTensorType,
    Dialect,
    OpDef,
    Operand,
    Operation,
    Type,
    effect_of,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.extents import Extents, Size, Sizes
from pyir_opt.ir.flow import runs_for_each_element
from pyir_opt.ir.interfaces import ELEMENTWISE_ACCESS
from pyir_opt.ir.keys import AFFINE_MAP, array_of
from pyir_opt.ir.opdef import Declaration
from pyir_opt.ir.traits import REPEATS

_ENUMS = ("iterator_type", "elementwise_kind", "type_fn", "unary_fn", "binary_fn", "ternary_fn")
dialect = Dialect("linalg", attributes=_ENUMS)

INPUT, INIT = Operand(INPUTS.name), Operand(INITS.name)
"""For an op with a single `ins`, or a single `outs`."""
TENSOR_RESULTS = RESULTS.typed(A_RANKED_TENSOR)

MAP_LIST = array_of(AFFINE_MAP, "AffineMap array attribute")


def declare_structured(
    mnemonic: str,
    summary: str,
    indexing: Callable[[Operation], Indexing],
    **declared: Unpack[Declaration],
) -> OpDef:
    """Add an op whose meaning is its loops and its body. Its own `check_types` run first."""
    declared.setdefault("operands", (INPUTS, INITS))
    declared.setdefault("results", (TENSOR_RESULTS,))
    declared.setdefault("argument_hint", name_arguments)
    declared["regions"], declared["infer"] = ["body"], _tensor_init_types
    declared["effects"] = [Reads(INPUTS), Reads(INITS), Writes(INITS), MayBeUndefined()]
    declared["flow"], declared["shapes"], declared["axes"] = runs_for_each_element, _shapes, _axes
    defn = dialect.declare(mnemonic, summary, REPEATS, **declared)
    defn.type_checks += (check_destinations, check_loops)
    defn.checks_structure(check_body)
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
    view = structured(op)
    assert view
    type, written = view.inits[result].type, view.init_maps[result]
    once = all(n == 1 or loop in written.positions for loop, n in enumerate(view.extents))
    accesses = enumerate(zip(view.inputs, view.maps, strict=False)) if once else ()
    return [
        position for position, (value, map) in accesses if value.type is type and map is written
    ]
