"""Turns the solver's model into arguments that the interpreter can run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import z3

from pyir_opt.debug.proofs.terms import Scalar, Term, any_index, is_within
from pyir_opt.dialects.numeric import Array, Unsupported, to_array
from pyir_opt.ir import Type, scalar_attr

_MOST_ELEMENTS = 1 << 22
_LARGEST_EXTENT = 8
"""For a `?`."""


def can_be_given(arg: Term, type: Type) -> Iterator[z3.BoolRef]:
    """The conditions that an argument is small, and has no poison."""
    if isinstance(arg, Scalar):
        yield z3.Not(arg.poison)
        return
    yield from (z3.Not(element.poison) for _, element in arg.reads.values())
    sizes = zip(arg.shape, type.shape, strict=True)
    yield from (z3.ULE(size, _LARGEST_EXTENT) for size, static in sizes if static is None)


def arguments(
    model: z3.ModelRef, args: Sequence[Term], types: Sequence[Type]
) -> list[Array] | None:
    """Returns None if the interpreter has no room or no dtype for them."""
    try:
        return [_array(model, arg, type) for arg, type in zip(args, types, strict=True)]
    except Unsupported:
        return None


def holds(model: z3.ModelRef, condition: z3.BoolRef) -> bool:
    return bool(z3.is_true(model.eval(condition, model_completion=True)))


def _array(model: z3.ModelRef, term: Term, type: Type) -> Array:
    """The term's value in the model. The elements that nothing has read copy one that was read."""

    def integer(bits: z3.BitVecRef) -> int:
        return int(model.eval(bits, model_completion=True).as_long())

    def number(x: Scalar) -> Array:
        return to_array(scalar_attr(integer(x.bits), type.element))

    if isinstance(term, Scalar):
        return number(term)
    shape = list(map(integer, term.shape))
    if math.prod(size or 1 for size in shape) > _MOST_ELEMENTS:
        raise Unsupported("a large argument")
    reads = [
        (index, x) for index, x in term.reads.values() if holds(model, is_within(index, term.shape))
    ]
    array = np.full(shape, number(reads[0][1] if reads else term.at(any_index(len(shape)))))
    for index, x in reads:
        array[tuple(map(integer, index))] = number(x)
    return array


def spell_arguments(args: Sequence[Array]) -> str:
    def spell(arg: Array) -> str:
        text = np.array2string(arg, separator=", ", threshold=8, edgeitems=1, floatmode="unique")
        return " ".join((text if arg.ndim else str(arg[()])).lower().split())

    return ", ".join(f"arg{number} = {spell(arg)}" for number, arg in enumerate(args))
