"""Every scalar op, with the types, attributes and edge values that it can be given."""

import itertools
import math
from functools import cache

from pyir_opt.dialects import arith, find_dialect, index
from pyir_opt.ir import DictAttr, FloatType, Invalid, Operation, Value, number_attr, traits
from pyir_opt.ir.verifier import check_signature

OPS = {
    defn.name: defn
    for dialect in ("arith", "index", "math")
    for defn in find_dialect(dialect).ops.values()
    if not defn.traits & traits.CONSTANT
}

_FLOAT_RELATIONS = [order + one for order in "ou" for one in ("eq", "ne", "lt", "le", "gt", "ge")]
_ROUNDINGS = ["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"]
_SETTINGS = {
    arith.OVERFLOW: [(), ("nsw",), ("nuw",), ("nsw", "nuw")],
    arith.EXACT: [None, True],
    arith.FASTMATH: [(), (), ("nnan",), ("ninf",)],
    arith.OPTIONAL_FASTMATH: [None, None, ("nnan",), ("ninf",)],
    arith.ROUNDING: [None, None, *_ROUNDINGS],
    arith.CMPI_PREDICATE: arith.INTEGER_PREDICATES,
    index.PREDICATE: arith.INTEGER_PREDICATES,
    arith.CMPF_PREDICATE: [*_FLOAT_RELATIONS, "ord", "uno", "true", "false"],
}
"""A new attribute of a scalar op must be added here, and so is tested."""


def some_attrs(defn, rng):
    chosen = [(key, rng.choice(_SETTINGS[key])) for key in defn.keys.values()]
    return DictAttr.of([key(value) for key, value in chosen if value is not None])


def detached(defn, inputs, outputs, attrs):
    return Operation(defn, [Value(type, None, 0) for type in inputs], outputs, attrs)


@cache
def signatures(defn, types):
    """The operand and result types, among these, that the op accepts."""
    attrs = DictAttr.of(
        [key(_SETTINGS[key][0]) for key in defn.keys.values() if "pred" in key.name]
    )
    found = {}
    for first, other in itertools.product(types, repeat=2):
        for split in range(1, len(defn.operands) + len(defn.results) + 1):
            each = [first] * split + [other] * (len(defn.operands) + len(defn.results) - split)
            if defn.name in ("math.fpowi", "arith.scaling_extf", "arith.scaling_truncf"):
                each = [first, other, first if split == 1 else other]
            inputs, outputs = tuple(each[: len(defn.operands)]), tuple(each[len(defn.operands) :])
            if (inputs, outputs) not in found:
                found[inputs, outputs] = _is_valid(detached(defn, inputs, outputs, attrs))
    return [signature for signature, is_valid in found.items() if is_valid]


def _is_valid(op):
    try:
        check_signature(op)
    except Invalid:
        return False
    return True


def some_number(type, rng):
    """A constant, which is most often one at the edge of something."""
    if isinstance(type, FloatType):
        format = type.format
        edges = [0.0, 1.0, 0.5, 1.5, 2.0, 2.5, 3.0, 7.0, 8.0, 128.0, 2.0**31, 2.0**63, math.inf]
        edges += [math.nan, format.maximum, format.least_normal, format.decode(1)]
        others = [rng.uniform(0, 20), abs(format.decode(rng.getrandbits(format.width)))]
        return number_attr(rng.choice([1, -1]) * rng.choice(edges + others * 3), type)
    half = 1 << type.bitwidth - 1
    edges = [0, 1, -1, 2, -2, 3, half, half - 1, half + 1, type.bitwidth, type.bitwidth - 1]
    return number_attr(rng.choice([*edges, rng.randrange(-8, 8), rng.randrange(2 * half)]), type)
