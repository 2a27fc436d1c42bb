"""The fold of last resort: an op of constants is computed by the meaning that the interpreter runs.

It declines where that would take much time or memory, or where the result is undefined.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyir_opt.dialects.folds import Fold, Folded, Known, NotFolded, Number
from pyir_opt.dialects.numeric import (
    GIVES_POISON,
    WORK,
    Undefined,
    Unsupported,
    np,
    to_array,
    to_attr,
)
from pyir_opt.ir import (
    INDEX,
    Attribute,
    DenseAttr,
    FloatType,
    Interface,
    OpDef,
    Operation,
    TensorType,
    Type,
    Value,
    VectorType,
    traits,
)
from pyir_opt.ir.constraints import is_signless

_MOST_ELEMENTS = 1024
"""A larger constant would cost more to store and print than to compute."""
_MOST_AXES = 32
"""Some of NumPy's functions take no more."""
_MOST_STEPS = 1024
"""How often a meaning may go round its loop, such as the one over a window's elements."""

_NOT_COMPUTED = traits.CONSTANT | traits.UNSET | traits.TERMINATOR | traits.YIELDS

FOLD_OF_CONSTANTS: Interface[Fold] = Interface()
"""For an op that chooses for itself when to call `compute`, in place of `fold_constants`."""

_computed: dict[tuple[object, ...], list[Attribute]] = {}
"""The results so far, since each layer of a model repeats those of the one before."""


def is_computable(defn: OpDef) -> bool:
    """Whether the op's results follow from its operands alone."""
    is_function = defn.effects.pure_on_tensors and not defn.traits & _NOT_COMPUTED
    return bool(defn.meaning) and is_function and defn.regions == ()


def can_be_constant(type: Type) -> bool:
    if isinstance(type, TensorType):
        return type.static and type.encoding is None and type.element.bitwidth is not None
    return isinstance(type, VectorType | FloatType) or type is INDEX or is_signless(type)


def fold_constants(op: Operation, known: Known, *operands: Value) -> Folded:
    """f(constants) -> constant"""
    constants = []
    for value in operands:
        if not ((attr := known.constant(value)) and isinstance(attr, Number | DenseAttr)):
            return None
        constants.append(attr)
    splats = list(map(known.splat, operands))
    if op.defn.traits & traits.ELEMENTWISE and None not in splats:
        return compute(op, [splat for splat in splats if splat])
    # A constant that is written out in full may have any size, since its text has paid for it.
    pairs = zip(op.operand_types, splats, strict=True)
    check_sizes([type for type, splat in pairs if splat or type.count == 0])
    check_sizes(op.result_types)
    return compute(op, constants)


def check_sizes(types: Sequence[Type]) -> None:
    """Declines a large type. An extent of 0 counts as 1: an op may still loop along the others."""
    for type in types:
        if math.prod(extent or 1 for extent in type.shape) > _MOST_ELEMENTS:
            what = "elements" if type.count else "positions along its other axes"
            raise NotFolded(f"it has more than {_MOST_ELEMENTS} {what}")


def compute(op: Operation, operands: Sequence[Number | DenseAttr]) -> list[Attribute] | None:
    """The constants that the op gives on these operands, if its result types can have any."""
    if not all(map(can_be_constant, op.result_types)):
        return None
    key = (op.defn, op.attrs, *operands, *op.result_types)
    if key not in _computed:
        try:
            _computed[key] = _run_meaning(op, operands)
        except Undefined as cause:
            raise NotFolded(cause) from None
        except Unsupported as cause:
            raise NotFolded(f"cannot compute {cause}") from None
    return _computed[key]


def _run_meaning(op: Operation, operands: Sequence[Number | DenseAttr]) -> list[Attribute]:
    assert op.defn.meaning
    if any(type.rank > _MOST_AXES for type in (*(x.type for x in operands), *op.result_types)):
        raise NotFolded(f"it has more than {_MOST_AXES} axes")
    arrays = list(map(to_array, operands))
    if (work := WORK.of(op)) and work(op, arrays)[0] > _MOST_STEPS:
        raise NotFolded(f"it would take more than {_MOST_STEPS} steps")
    results = op.defn.meaning(op, *arrays)
    if (is_poison := GIVES_POISON.of(op)) and np.any(is_poison(op, *arrays)):
        raise NotFolded("the result is poison")
    return list(map(to_attr, [results] if op.defn.has_one_result else results, op.result_types))
