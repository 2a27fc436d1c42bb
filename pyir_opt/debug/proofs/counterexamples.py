"""Turns the solver's model into arguments that the interpreter can run."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import z3

from pyir_opt.debug.proofs.terms import Scalar, Term, all_of, any_index, any_of, is_within
from pyir_opt.dialects.numeric import Array, Unsupported, to_array
from pyir_opt.ir import Operation, Type, scalar_attr
from pyir_opt.runtime.unset import marked, mask_of, plain

_MOST_ELEMENTS = 1 << 22
_LARGEST_EXTENT = 8
"""For a `?`."""


def is_small(arg: Term, type: Type) -> z3.BoolRef:
    sizes = zip(() if isinstance(arg, Scalar) else arg.shape, type.shape, strict=True)
    return all_of(z3.ULE(size, _LARGEST_EXTENT) for size, static in sizes if static is None)


def has_poison(arg: Term) -> z3.BoolRef:
    elements = [arg] if isinstance(arg, Scalar) else [x for _, x in arg.reads.values()]
    return any_of(x.poison for x in elements)


def arguments(model: z3.ModelRef, args: Sequence[Term], function: Operation) -> list[Array] | None:
    """Returns None if the interpreter has no room or no dtype for them."""
    pairs = zip(args, function.body.arg_types, strict=True)
    try:
        return [marked(*_array(model, arg, type), function) for arg, type in pairs]
    except Unsupported:
        return None


def _evaluate(model: z3.ModelRef, term: z3.ExprRef) -> z3.ExprRef:
    return model.eval(term.translate(model.ctx), model_completion=True)


def holds(model: z3.ModelRef, condition: z3.BoolRef) -> bool:
    return bool(z3.is_true(_evaluate(model, condition)))


def _array(model: z3.ModelRef, term: Term, type: Type) -> tuple[Array, Array]:
    """The term's value in the model, and where it is poison.

    The elements that nothing has read copy the number in one that was read.
    """

    def integer(bits: z3.BitVecRef) -> int:
        return int(_evaluate(model, bits).as_long())

    def number(x: Scalar) -> Array:
        return to_array(scalar_attr(integer(x.bits), type.element))

    if isinstance(term, Scalar):
        return np.array(number(term)), np.array(holds(model, term.poison))
    shape = list(map(integer, term.shape))
    if math.prod(size or 1 for size in shape) > _MOST_ELEMENTS:
        raise Unsupported("a large argument")
    reads = [
        (index, x) for index, x in term.reads.values() if holds(model, is_within(index, term.shape))
    ]
    array = np.full(shape, number(reads[0][1] if reads else term.at(any_index(len(shape)))))
    poison = np.zeros(shape, bool)
    for index, x in reads:
        at = tuple(map(integer, index))
        array[at], poison[at] = number(x), holds(model, x.poison)
    return array, poison


def spell_arguments(args: Sequence[Array]) -> str:
    def spell(arg: Array) -> str:
        if (mask := mask_of(arg)).any():
            first = np.argwhere(mask)[0].tolist()
            return f"{spell(plain(arg))} with poison at {first}" if arg.ndim else "poison"
        text = np.array2string(arg, separator=", ", threshold=8, edgeitems=1, floatmode="unique")
        return " ".join((text if arg.ndim else str(arg[()])).lower().split())

    return ", ".join(f"arg{number} = {spell(arg)}" for number, arg in enumerate(args))
