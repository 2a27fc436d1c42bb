"""The named ops whose loops are fixed: one row each, from which maps are derived on first use.

A row reads `loops: input,input->init`, a letter a loop. A loop that the init lacks is a
reduction. `H` runs over the window that slides along `h`, so the first input's `h` stands for
`h * stride + H * dilation`. An operand without letters is a scalar.
"""

from __future__ import annotations

from functools import cache, partial

from pyir_opt.dialects.linalg.bodies import check_arity, imply_body
from pyir_opt.dialects.linalg.definition import declare_structured
from pyir_opt.dialects.linalg.forms import CACHED_MAPS, NamedForm
from pyir_opt.dialects.linalg.functions import apply, multiply_add
from pyir_opt.dialects.linalg.view import PARALLEL, REDUCTION, Indexing
from pyir_opt.dialects.scalars import Formula, Scalar, cast
from pyir_opt.ir import (
    I64,
    AffineExpr,
    AffineMap,
    DenseAttr,
    Invalid,
    Operation,
    optional_key,
    require,
)
from pyir_opt.ir.affine import Dim
from pyir_opt.ir.keys import ANY_ATTR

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
    return multiply_add(total, a, b)


def _quantized(
    op: Operation, a: Scalar, b: Scalar, a_zero: Scalar, b_zero: Scalar, total: Scalar
) -> Scalar:
    a = apply("sub", cast(a, total.type), cast(a_zero, total.type))
    b = apply("sub", cast(b, total.type), cast(b_zero, total.type))
    return multiply_add(total, a, b)


def _pool(combine: str, op: Operation, x: Scalar, window: Scalar, total: Scalar) -> Scalar:
    function = {"sum": "add", "max": "max_signed", "min": "min_signed"}.get(combine, combine)
    return apply(function, total, cast(x, total.type, function.endswith("unsigned")))


def _declare(name: str, what: str, row: str, formula: Formula) -> None:
    steps = (STRIDES, DILATIONS) if ": n" in row else ()
    summary = f"{what} `{row.partition(': ')[2]}`."
    defn = declare_structured(
        name, summary, partial(_indexing, row), attrs=steps, format=NamedForm()
    )
    defn.checks_types(_check_cached_maps)
    imply_body(defn, formula, row.count(",") + 2)


for _name, _row in ROWS.items():
    _what = "The convolution" if "conv" in _name else "The product"
    _declare(_name, _what, _row, _quantized if ",," in _row else _product)

for _layout, (_row, _combines) in POOLINGS.items():
    for _combine in _combines.split():
        _declare(f"pooling_{_layout}_{_combine}", "The pooling", _row, partial(_pool, _combine))
