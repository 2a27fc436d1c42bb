"""Random ops. Each run of one draws a seed from C's `rand`, and hashes it with each position.

The call is an effect, so two draws never merge and a loop gets new numbers in each iteration.
The hash keeps the loop nest parallel.
"""

from __future__ import annotations

from collections.abc import Callable

from pyir_opt.dialects import arith, func, nn
from pyir_opt.dialects.func import CALLEE
from pyir_opt.dialects.scalars import Element, Scalar, convert, where
from pyir_opt.ir import F64, I32, I64, FunctionType, Operation, Value, op_error, traits
from pyir_opt.ir.symbols import SYM_NAME, SYM_VISIBILITY, SymbolTables
from pyir_opt.passes.lower.site import Lowerings, Site
from pyir_opt.rewrite import Rewriter

_RAND, _RAND_TYPE = "rand", FunctionType((), (I32,))
_FRACTION_BITS = 53


def _uniform(op: Operation, site: Site) -> Value:
    draw, low, high = _generator(op, site), op[nn.LOW], op[nn.HIGH]
    element = op.result.type.element
    return site.map(lambda: convert(draw() * (high - low) + low, element), [], site.destination())


def _dropout(op: Operation, site: Site) -> Value:
    draw, p = _generator(op, site), op[nn.PROBABILITY]

    def dropped(x: Scalar) -> Scalar:
        return where(draw() >= p, x / (1 - p), 0)

    return site.map(dropped, op.operands, site.destination())


def _generator(op: Operation, site: Site) -> Callable[[], Scalar]:
    """Returns a formula for an `f64` that is at least 0 and below 1."""
    _declare_rand(op, site.rw)
    call = site.rw.build(func.call, [], types=[I32], attrs=[CALLEE(_RAND)])
    seed = _scrambled(convert(Element(call.result, site), I64))

    def draw() -> Scalar:
        bits = _scrambled(seed + site.ordinal() * 0x9E3779B97F4A7C15)
        return convert(bits.apply(arith.shrui, 64 - _FRACTION_BITS), F64) * 0.5**_FRACTION_BITS

    return draw


def _scrambled(x: Scalar) -> Scalar:
    """The output function of SplitMix64."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        x = (x ^ x.apply(arith.shrui, shift)) * factor
    return x ^ x.apply(arith.shrui, 31)


def _declare_rand(op: Operation, rw: Rewriter) -> None:
    symbols, function = rw.shared(SymbolTables), op
    found = symbols.lookup(_RAND, op)
    if found is None:
        while function.parent and not function.parent.defn.traits & traits.SYMBOL_TABLE:
            function = function.parent
        assert function.parent
        attrs = [SYM_NAME(_RAND), func.FUNCTION_TYPE(_RAND_TYPE), SYM_VISIBILITY("private")]
        symbols.tables[function.parent][_RAND] = rw.before(function).build(func.func, attrs=attrs)
        rw.before(op)
    elif found.defn is not func.func or found[func.FUNCTION_TYPE] is not _RAND_TYPE:
        need = f"is lowered to a call of @{_RAND} : {_RAND_TYPE}"
        raise op_error(op, f"{need}, but that name is taken")


LOWERINGS: Lowerings = {nn.uniform: _uniform, nn.dropout: _dropout}
