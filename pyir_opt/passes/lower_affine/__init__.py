"""Turns each `affine` op into ops of `arith`, `scf`, `memref` and `vector`.

`arithmetic` computes an op's maps in front of it. A loop, a branch or an access then changes its
kind where it stands, so its regions are neither moved nor copied.

An affine op takes only certain values as dimensions and symbols, and the counter of an `scf.for` is
not among them. So ops are converted from the last to the first, users before what they use, which
keeps the IR valid after each one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyir_opt.dialects import affine, arith, memref, scf
from pyir_opt.dialects.atomics import combining_op
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.dialects.mixed import Mixed, merge
from pyir_opt.dialects.scalars import find_op
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import (
    INDEX,
    NO_ATTRS,
    SEGMENTS,
    AffineMap,
    Block,
    DictAttr,
    IntAttr,
    IntegerType,
    Invalid,
    OpDef,
    Operation,
    Region,
    Type,
    Value,
    integer_of,
    op_error,
    require,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.keys import MAP
from pyir_opt.ir.verifier import check_signature
from pyir_opt.passes.lower_affine.arithmetic import Arithmetic
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.folding import try_folds

_ACCESSES = {
    affine.load: "memref.load",
    affine.store: "memref.store",
    affine.prefetch: "memref.prefetch",
    affine.vector_load: "vector.load",
    affine.vector_store: "vector.store",
}


@define_pass()
def lower_affine(root: Operation, rw: Rewriter) -> None:
    """Turn `affine` ops into `arith`, `scf`, `memref` and `vector` ops."""
    ops = [op for op in root.walk()[1:] if op.name.startswith("affine.")]
    ops = [op for op in ops if op.defn is not affine.yield_]
    for op in ops:
        try:
            _check(op)
        except Invalid as fault:
            raise op_error(op, f"cannot be lowered: {fault}") from None
    for op in ops:
        _fold_to_constants(op, rw)
    for op in reversed(ops):
        if op.block:  # Else it was folded, or only a map that ignored its result used it.
            name = op.name
            _LOWERINGS[op.defn](op, rw.before(op))
            rw.commit("lower-affine-op", op, f"lowered {name}")


def _check(op: Operation) -> None:
    require(op.defn in _LOWERINGS, "its meaning is not known")
    if op.defn is affine.for_:
        require(op[affine.STEP] > 0, "its step is not positive")
    elif op.defn is affine.parallel:
        require(min(op[affine.STEPS], default=1) > 0, "a step is not positive")
        require(affine.has_all_inputs(op), "it lacks an operand for its bounds")
        for kind, type in zip(op[affine.REDUCTIONS], op.result_types, strict=True):
            has_sign = isinstance(type, IntegerType) and type.signedness
            require(kind == "assign" or not has_sign, f"no 'arith' op takes the type '{type}'")
    elif op.defn in (affine.vector_load, affine.vector_store):
        # The vector dialect asks more of a memref, such as a stride of 1 on its last axis.
        types = [value.type for value in _before_indices(op)] + [INDEX] * len(op[MAP].results)
        check_signature(Operation(find_op(_ACCESSES[op.defn]), Block(types).args, op.result_types))


def _become(
    op: Operation,
    rw: Rewriter,
    defn: OpDef,
    *groups: Sequence[Value],
    attrs: DictAttr = NO_ATTRS,
) -> None:
    """Gives the op another kind and other operands. It keeps its results and its regions."""
    if defn.segmented:
        attrs = attrs.updated(SEGMENTS(tuple(map(len, groups))))
    rw.set_operands(op, [value for group in groups for value in group])
    rw.set_attrs(op, attrs, defn)


def _replace(op: Operation, rw: Rewriter, values: Sequence[Value]) -> None:
    """As in MLIR, an index that nothing uses is still computed."""
    rw.replace(op, values)
    for value in values:
        if value.op:
            rw.keep(value.op)


# Indices.


def _fold_to_constants(op: Operation, rw: Rewriter) -> None:
    """As in MLIR, an index that is computed from constants becomes a constant."""
    takes_constants = op.operands and None not in map(integer_of, op.operands)
    if op.block and takes_constants and not op.regions:
        numbers = next(try_folds(op, ACTUAL), [])
        constants = [one for one in numbers if isinstance(one, IntAttr)]
        if constants and constants == numbers:
            _replace(op, rw, [build_constant(rw.before(op), one) for one in constants])
            rw.commit("fold-affine-op", op, f"folded {op.name}")


def _lower_apply(op: Operation, rw: Rewriter) -> None:
    pick = arith.maxsi if op.defn is affine.max_ else arith.minsi
    _replace(op, rw, [Arithmetic(rw).extreme(pick, op[MAP], op.operands)])


def _lower_linearize(op: Operation, rw: Rewriter) -> None:
    digits = op[affine.DIGITS]
    sizes = _inner_sizes(op, digits)
    _replace(op, rw, [Arithmetic(rw).join_digits(digits, sizes, disjoint=op[affine.DISJOINT])])


def _lower_delinearize(op: Operation, rw: Rewriter) -> None:
    digits = Arithmetic(rw).split_digits(op[affine.LINEAR_INDEX], _inner_sizes(op, op.results))
    _replace(op, rw, digits[: len(op.results)])


def _inner_sizes(op: Operation, digits: Sequence[Value]) -> Mixed:
    basis = merge(op[affine.STATIC_BASIS], op[affine.DYNAMIC_BASIS])
    return basis[len(basis) - len(digits) + 1 :]


# Memory.


def _lower_access(op: Operation, rw: Rewriter) -> None:
    defn, indices = find_op(_ACCESSES[op.defn]), Arithmetic(rw).results(op[MAP], op[INDICES])
    hints = DictAttr.of(entry for entry in op.attrs.entries if entry[0] in defn.keys)
    attrs = hints if op.defn is affine.prefetch else NO_ATTRS
    _become(op, rw, defn, _before_indices(op), indices, attrs=attrs)


def _before_indices(access: Operation) -> Sequence[Value]:
    """The memref, after the value if one is stored."""
    return access.operands[: INDICES.positions(access).start]


def _lower_dma(op: Operation, rw: Rewriter) -> None:
    *ends, tag = (
        [address.memref, *Arithmetic(rw).results(op[address.key], address.indices)]
        for address in affine.dma_addresses(op)
    )
    count, *strides = affine.dma_sizes(op)
    if op.defn is affine.dma_start:
        _become(op, rw, memref.dma_start, *ends, [count], tag, strides)
    else:
        _become(op, rw, memref.dma_wait, tag, [count])


# Control flow.


def _lower_if(op: Operation, rw: Rewriter) -> None:
    _become(op, rw, scf.if_, [Arithmetic(rw).contains(op[affine.SET], op.operands)])
    for block in op.blocks:
        rw.set_attrs(block.terminator, NO_ATTRS, scf.yield_)


def _lower_for(op: Operation, rw: Rewriter) -> None:
    arithmetic = Arithmetic(rw)
    lower = arithmetic.extreme(arith.maxsi, op[affine.LOWER_MAP], op[affine.LOWER_OPERANDS])
    upper = arithmetic.extreme(arith.minsi, op[affine.UPPER_MAP], op[affine.UPPER_OPERANDS])
    _become(op, rw, scf.for_, [lower, upper, arithmetic.index(op[affine.STEP])], op[scf.INITS])
    rw.set_attrs(op.body.terminator, NO_ATTRS, scf.yield_)


def _lower_parallel(op: Operation, rw: Rewriter) -> None:
    arithmetic, (lower_inputs, upper_inputs) = Arithmetic(rw), affine.by_side(op, op.operands)
    lower_maps = _maps_by_axis(op[affine.LOWER_BOUNDS], op[affine.LOWER_GROUPS])
    upper_maps = _maps_by_axis(op[affine.UPPER_BOUNDS], op[affine.UPPER_GROUPS])
    lower, upper = [], []
    for lower_map, upper_map in zip(lower_maps, upper_maps, strict=True):
        lower.append(arithmetic.extreme(arith.maxsi, lower_map, lower_inputs))
        upper.append(arithmetic.extreme(arith.minsi, upper_map, upper_inputs))
    steps = list(map(arithmetic.index, op[affine.STEPS]))
    if not steps:  # A grid with no axis has one point, but `scf.parallel` needs an axis.
        lower, upper, steps = ([arithmetic.index(number)] for number in (0, 1, 1))
        rw.set_arguments(op.body, Block([INDEX]).args)
    reductions = list(zip(op[affine.REDUCTIONS], op.result_types, strict=True))
    firsts = [_build_identity(rw, kind, type) for kind, type in reductions]
    _become(op, rw, scf.parallel, lower, upper, steps, firsts)
    end = op.body.terminator
    combiners = [_combiner(end, kind, type) for kind, type in reductions]
    rw.before(end).build(scf.reduce, end.operands, regions=combiners)
    rw.erase(end)


def _maps_by_axis(map: AffineMap, sizes: Sequence[int]) -> list[AffineMap]:
    groups = affine.by_axis(map.results, sizes)
    return [AffineMap(map.dims, tuple(results), map.symbols) for results in groups]


def _build_identity(rw: Rewriter, kind: str, type: Type) -> Value:
    if kind == "assign":  # With no trip, the result is undefined.
        return rw.build(find_op("ub.poison"), types=[type]).result
    return build_constant(rw, affine.identity_of(kind, type))


def _combiner(end: Operation, kind: str, type: Type) -> Region:
    block = Block([type, type])
    builder, combined = Builder(block, end.origin), block.args[1]
    if kind != "assign":
        combined = builder.build(combining_op(kind, type).defn, *block.args).result
    builder.build(scf.reduce_return, combined)
    return Region(block)


_LOWERINGS: dict[OpDef, Callable[[Operation, Rewriter], None]] = {
    **dict.fromkeys((affine.apply, affine.min_, affine.max_), _lower_apply),
    affine.linearize_index: _lower_linearize,
    affine.delinearize_index: _lower_delinearize,
    **dict.fromkeys(_ACCESSES, _lower_access),
    **dict.fromkeys((affine.dma_start, affine.dma_wait), _lower_dma),
    affine.if_: _lower_if,
    affine.for_: _lower_for,
    affine.parallel: _lower_parallel,
}
