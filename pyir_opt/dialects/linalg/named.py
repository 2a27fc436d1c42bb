"""The named products, convolutions and poolings: one row each, from which their maps follow.

A row reads `loops: input,input->init`, a letter a loop. A loop that the init lacks is a
reduction. `H` runs over the window that slides along `h`, so the first input's `h` stands for
`h * stride + H * dilation`. An operand without letters is a scalar.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from pyir_opt.dialects.iterators import MAP_LIST
from pyir_opt.dialects.linalg.bodies import (
    CACHED_MAPS,
    CAST,
    NamedForm,
    apply,
    check_arity,
    declare_named,
)
from pyir_opt.dialects.linalg.generics import INDEXING_MAPS
from pyir_opt.dialects.linalg.view import PARALLEL, REDUCTION, Indexing, indexed_shape
from pyir_opt.dialects.scalars import Formula, Scalar, cast
from pyir_opt.ir import (
    I64,
    AffineExpr,
    AffineMap,
    DenseAttr,
    Invalid,
    Key,
    OpDef,
    Operation,
    optional_key,
    require,
)
from pyir_opt.ir.affine import Dim
from pyir_opt.ir.keys import ANY_ATTR
from pyir_opt.syntax import Draft, Printer

ROWS = {
    "dot": "k: k,k->",
    "matvec": "mk: mk,k->m",
    "vecmat": "nk: k,kn->n",
    "batch_matvec": "bmk: bmk,bk->bm",
    "batch_vecmat": "bnk: bk,bkn->bn",
    "mmt4d": "mnkxyz: mkxz,nkyz->mnxy",
    "batch_mmt4d": "bmnkxyz: bmkxz,bnkyz->bmnxy",
    "quantized_matmul": "mnk: mk,kn,,->mn",
    "quantized_batch_matmul": "bmnk: bmk,bkn,,->bmn",
    "conv_1d": "wW: w,W->w",
    "conv_2d": "hwHW: hw,HW->hw",
    "conv_3d": "dhwDHW: dhw,DHW->dhw",
    "conv_1d_ncw_fcw": "nfwcW: ncw,fcW->nfw",
    "conv_1d_nwc_wcf": "nwfWc: nwc,Wcf->nwf",
    "conv_2d_nchw_fchw": "nfhwcHW: nchw,fcHW->nfhw",
    "conv_2d_nchw_fchw_q": "nfhwcHW: nchw,fcHW,,->nfhw",
    "conv_2d_ngchw_fgchw": "ngfhwcHW: ngchw,fgcHW->ngfhw",
    "conv_2d_ngchw_gfchw": "ngfhwcHW: ngchw,gfcHW->ngfhw",
    "conv_2d_ngchw_gfchw_q": "ngfhwcHW: ngchw,gfcHW,,->ngfhw",
    "conv_2d_nhwc_fhwc": "nhwfHWc: nhwc,fHWc->nhwf",
    "conv_2d_nhwc_fhwc_q": "nhwfHWc: nhwc,fHWc,,->nhwf",
    "conv_2d_nhwc_hwcf": "nhwfHWc: nhwc,HWcf->nhwf",
    "conv_2d_nhwc_hwcf_q": "nhwfHWc: nhwc,HWcf,,->nhwf",
    "conv_2d_nhwgc_gfhwc": "nhwgfHWc: nhwgc,gfHWc->nhwgf",
    "conv_2d_nhwgc_gfhwc_q": "nhwgfHWc: nhwgc,gfHWc,,->nhwgf",
    "conv_3d_ncdhw_fcdhw": "nfdhwcDHW: ncdhw,fcDHW->nfdhw",
    "conv_3d_ndhwc_dhwcf": "ndhwfDHWc: ndhwc,DHWcf->ndhwf",
    "conv_3d_ndhwc_dhwcf_q": "ndhwfDHWc: ndhwc,DHWcf,,->ndhwf",
    "depthwise_conv_1d_ncw_cw": "nwcW: ncw,cW->ncw",
    "depthwise_conv_1d_nwc_wc": "nwcW: nwc,Wc->nwc",
    "depthwise_conv_1d_nwc_wcm": "nwcmW: nwc,Wcm->nwcm",
    "depthwise_conv_2d_nchw_chw": "nhwcHW: nchw,cHW->nchw",
    "depthwise_conv_2d_nhwc_hwc": "nhwcHW: nhwc,HWc->nhwc",
    "depthwise_conv_2d_nhwc_hwc_q": "nhwcHW: nhwc,HWc,,->nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nhwcmHW: nhwc,HWcm->nhwcm",
    "depthwise_conv_2d_nhwc_hwcm_q": "nhwcmHW: nhwc,HWcm,,->nhwcm",
    "depthwise_conv_3d_ncdhw_cdhw": "ndhwDHWc: ncdhw,cDHW->ncdhw",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwDHWc: ndhwc,DHWc->ndhwc",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwmDHWc: ndhwc,DHWcm->ndhwcm",
}

POOLINGS = {
    "ncw": ("ncwW: ncw,W->ncw", "sum max"),
    "nwc": ("nwcW: nwc,W->nwc", "sum max min max_unsigned min_unsigned"),
    "nchw": ("nchwHW: nchw,HW->nchw", "sum max"),
    "nhwc": ("nhwcHW: nhwc,HW->nhwc", "sum max min max_unsigned min_unsigned"),
    "ndhwc": ("ndhwcDHW: ndhwc,DHW->ndhwc", "sum max min"),
}
"""Each layout's row, and the ways to combine a window that it comes in."""

STRIDES = optional_key("strides", ANY_ATTR)
DILATIONS = optional_key("dilations", ANY_ATTR)

Steps = tuple[int, ...]


@cache
def read_row(row: str, strides: Steps = (), dilations: Steps = ()) -> Indexing:
    loops, _, operands = row.partition(": ")
    first, *others = operands.replace("->", ",").split(",")
    dims: dict[str, AffineExpr] = {letter: Dim(i) for i, letter in enumerate(loops)}
    windows = filter(str.isupper, loops)
    sliding = {
        window.lower(): dims[window.lower()] * stride + dims[window] * dilation
        for window, stride, dilation in zip(windows, strides, dilations, strict=True)
    }
    maps = [AffineMap(len(loops), tuple((dims | sliding)[letter] for letter in first))]
    maps += [AffineMap.select(len(loops), map(loops.index, letters)) for letters in others]
    iterators = tuple(PARALLEL if letter in others[-1] else REDUCTION for letter in loops)
    return Indexing(tuple(maps), iterators, "convolution" if sliding else "contraction")


def _indexing(row: str, op: Operation) -> Indexing:
    check_arity(op, row.count(",") + 2)
    windows = sum(map(str.isupper, row.partition(":")[0]))
    return read_row(row, _steps(op, STRIDES.name, windows), _steps(op, DILATIONS.name, windows))


def _steps(op: Operation, name: str, windows: int) -> Steps:
    attr = op.attrs.by_name.get(name) if name in op.defn.keys else None
    if attr is None:
        return (1,) * windows
    if isinstance(attr, DenseAttr) and attr.type.element is I64 and attr.type.shape == (windows,):
        require(all(attr.integers()), f"unexpected input index map for convolutions: 0 in '{name}'")
        return attr.integers()
    raise Invalid(
        f"attribute '{name}' failed to satisfy constraint: "
        f"64-bit signless int elements attribute of shape [{windows}]"
    )


def _check_cached_maps(op: Operation) -> None:
    """mlir-opt trusts the maps that it caches on an op, so it checks them. We never read them."""
    if cached := op[CACHED_MAPS]:
        loops = [loop for index in cached[0].results for loop in index.dims]
        sums = all(isinstance(index, Dim) or len(index.dims) == 2 for index in cached[0].results)
        require(
            sums and len(set(loops)) == len(loops), "unexpected input index map for convolutions"
        )
        plain = all(map.is_projected_permutation for map in cached[1:])
        require(plain, "expected output/filter indexing maps to be projected permutations")


def _product(op: Operation, a: Scalar, b: Scalar, total: Scalar) -> Scalar:
    unsigned = CAST.name in op.defn.keys and op[CAST] == "cast_unsigned"
    product = apply("mul", cast(a, total.type, unsigned), cast(b, total.type, unsigned))
    return apply("add", total, product)


def _quantized(
    op: Operation, a: Scalar, b: Scalar, a_zero: Scalar, b_zero: Scalar, total: Scalar
) -> Scalar:
    a = apply("sub", cast(a, total.type), cast(a_zero, total.type))
    b = apply("sub", cast(b, total.type), cast(b_zero, total.type))
    return _product(op, a, b, total)


def _pool(combine: str, op: Operation, x: Scalar, window: Scalar, total: Scalar) -> Scalar:
    function = {"sum": "add", "max": "max_signed", "min": "min_signed"}.get(combine, combine)
    return apply(function, total, cast(x, total.type, function.endswith("unsigned")))


def _declare(name: str, what: str, row: str, formula: Formula) -> None:
    has_batch = ": n" in row  # Only such a convolution or pooling takes strides.
    steps = (STRIDES, DILATIONS) if has_batch else ()
    summary = f"{what} `{row.partition(': ')[2]}`."
    arity = row.count(",") + 2
    defn = declare_named(name, summary, partial(_indexing, row), formula, arity, attrs=steps)
    defn.checks_types(_check_cached_maps)


for _name, _row in ROWS.items():
    _what = "The convolution" if "conv" in _name else "The product"
    _declare(_name, _what, _row, _quantized if ",," in _row else _product)

for _layout, (_row, _combines) in POOLINGS.items():
    for _combine in _combines.split():
        _declare(f"pooling_{_layout}_{_combine}", "The pooling", _row, partial(_pool, _combine))


# The products whose maps can be written out: the matmuls, and `linalg.contract`.


class MappedForm(NamedForm):
    """`indexing_maps = [...]` comes first, unless the maps are the op's usual ones."""

    rule = '["indexing_maps" "=" attribute] named_operands'

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        maps, operands = parts
        super().read(op, operands)
        if maps is not None:
            op.set((INDEXING_MAPS.name, maps))

    def write_prefix(self, op: Operation, p: Printer) -> tuple[str, Sequence[Key[Any]]]:
        if self.has_usual_maps(op):
            return "", (INDEXING_MAPS,)
        return f" indexing_maps = {p.show(op.attrs.by_name[INDEXING_MAPS.name])}", (INDEXING_MAPS,)

    def has_usual_maps(self, op: Operation) -> bool:
        return op.defn.keys[INDEXING_MAPS.name].has_default_value(op.attrs)


def _three_maps(op: Operation) -> tuple[AffineMap, ...]:
    check_arity(op, 3)
    require(len(op[INDEXING_MAPS]) == 3, "Indexing_map attribute must have 3 affine maps.")
    return op[INDEXING_MAPS]


def _matmul_indexing(usual: Indexing, op: Operation) -> Indexing:
    maps = _three_maps(op)
    if fault := matmul_fault(op.defn, maps):
        raise Invalid(fault)
    return usual._replace(maps=maps)


def _declare_matmul(name: str, summary: str, row: str) -> OpDef:
    usual = read_row(row)
    maps = Key(INDEXING_MAPS.name, MAP_LIST, usual.maps, stores_default=True)
    indexing = partial(_matmul_indexing, usual)
    return declare_named(
        name, summary, indexing, _product, 3, attrs=[maps, CAST], format=MappedForm()
    )


matmul = _declare_matmul("matmul", "Adds the product of two matrices.", "mnk: mk,kn->mn")
batch_matmul = _declare_matmul(
    "batch_matmul", "Adds the products of pairs of matrices.", "bmnk: bmk,bkn->bmn"
)
batch_reduce_matmul = _declare_matmul(
    "batch_reduce_matmul", "Adds the sum of the products of pairs of matrices.", "bmnk: bmk,bkn->mn"
)


def matmul_fault(defn: OpDef, maps: Sequence[AffineMap]) -> str | None:
    """Why one of the three matmuls cannot take these maps, if it cannot."""
    usual: Sequence[AffineMap] = defn.keys[INDEXING_MAPS.name].default
    if not all(map.is_projected_permutation for map in maps):
        return "expected indexing maps to be projected permutations"
    for side in range(2):
        if fault := _input_fault(maps[side], usual[side], side):
            return fault
    if defn is matmul:
        return None
    if len(maps[2].results) != len(usual[2].results):
        return f"expects {len(usual[2].results)} dims, but got ({len(maps[2].results)})."
    return None if maps[2].results == usual[2].results else "Invalid output map result dimension."


def _input_fault(map: AffineMap, usual: AffineMap, side: int) -> str | None:
    """An input may be transposed, or else broadcast; a batch axis stays first."""
    loops, expected = map.positions, usual.positions
    if not set(map.results) <= set(usual.results):
        return "Unexpected result dim expression (outside the set of default result dims)."
    if len(loops) == len(expected):
        return "Invalid batch dimension expression." if len(loops) == 3 and loops[0] else None
    k = usual.dims - 1
    broadcasts = [(k,)] if len(expected) == 2 else [(k,), (0, k), expected[1:]]
    return None if loops in broadcasts else "Invalid broadcast requested."


def _contract_indexing(op: Operation) -> Indexing:
    maps = _three_maps(op)
    for map, type in zip(maps, op.operand_types, strict=True):
        require(map.is_projected_permutation, "provided affine_map is not a projected permutation")
        fits = len(map.results) == len(indexed_shape(type))
        require(fits, "ranks of shaped operand and results of corresponding affine_map differ")
        require(map.dims == maps[0].dims, "iteration spaces of provided affine_maps differ")
    lhs, rhs, out = (set(map.positions) for map in maps)
    for loop in range(maps[0].dims):
        subject = f"iteration space dim at index {loop}"
        require(loop in lhs | rhs | out, f"{subject} not used to access any operand")
        fault = f"{subject} is neither a contracting dim nor of parallel iteration type"
        require(loop in out or loop in lhs & rhs, fault)
    require(lhs - out, "'indexing_maps' do not specify a contracting dimension")
    iterators = tuple(PARALLEL if loop in out else REDUCTION for loop in range(maps[0].dims))
    return Indexing(maps, iterators, "contraction")


contract = declare_named(
    "contract",
    "Adds the products of two operands' elements, summed over the loops that the init lacks.",
    _contract_indexing,
    _product,
    arity=3,
    attrs=[INDEXING_MAPS, CAST],
    format=MappedForm(),
)
