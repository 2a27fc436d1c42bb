"""Convolutions and poolings: each one with its channels first becomes its channels-last form."""

from __future__ import annotations

from functools import partial

from pyir_opt.dialects import linalg
from pyir_opt.dialects.linalg.bodies import CACHED_MAPS, has_implied_body
from pyir_opt.ir import OpDef, Operation
from pyir_opt.passes.channels_last.layouts import Layouts, Moved, Rule
from pyir_opt.transforms.convolutions import build_product, convolution_of
from pyir_opt.transforms.transposes import Order

_IMAGE_1D, _IMAGE_2D, _IMAGE_3D = (0, 2, 1), (0, 2, 3, 1), (0, 2, 3, 4, 1)
_GROUPED_IMAGE = (0, 3, 4, 1, 2)

_FORMS = {
    "conv_1d_ncw_fcw": ("conv_1d_nwc_wcf", _IMAGE_1D, (2, 1, 0)),
    "conv_2d_nchw_fchw": ("conv_2d_nhwc_hwcf", _IMAGE_2D, (2, 3, 1, 0)),
    "conv_2d_nchw_fchw_q": ("conv_2d_nhwc_hwcf_q", _IMAGE_2D, (2, 3, 1, 0)),
    "conv_3d_ncdhw_fcdhw": ("conv_3d_ndhwc_dhwcf", _IMAGE_3D, (2, 3, 4, 1, 0)),
    "conv_2d_ngchw_gfchw": ("conv_2d_nhwgc_gfhwc", _GROUPED_IMAGE, (0, 1, 3, 4, 2)),
    "conv_2d_ngchw_gfchw_q": ("conv_2d_nhwgc_gfhwc_q", _GROUPED_IMAGE, (0, 1, 3, 4, 2)),
    "conv_2d_ngchw_fgchw": ("conv_2d_nhwgc_gfhwc", _GROUPED_IMAGE, (1, 0, 3, 4, 2)),
    "depthwise_conv_1d_ncw_cw": ("depthwise_conv_1d_nwc_wc", _IMAGE_1D, (1, 0)),
    "depthwise_conv_2d_nchw_chw": ("depthwise_conv_2d_nhwc_hwc", _IMAGE_2D, (1, 2, 0)),
    "depthwise_conv_3d_ncdhw_cdhw": ("depthwise_conv_3d_ndhwc_dhwc", _IMAGE_3D, (1, 2, 3, 0)),
    "pooling_ncw_sum": ("pooling_nwc_sum", _IMAGE_1D, (0,)),
    "pooling_ncw_max": ("pooling_nwc_max", _IMAGE_1D, (0,)),
    "pooling_nchw_sum": ("pooling_nhwc_sum", _IMAGE_2D, (0, 1)),
    "pooling_nchw_max": ("pooling_nhwc_max", _IMAGE_2D, (0, 1)),
}
"""Each op's channels-last form, the order of its image and result, and the order of its filter."""


def _convert(
    form: OpDef, order: Order, filter_order: Order, op: Operation, layouts: Layouts
) -> list[Moved] | None:
    if not has_implied_body(op):
        return None
    rw = layouts.rw
    if (conv := convolution_of(op)) and not conv.windows_overlap:
        product = build_product(conv, layouts)
        rw.remark(op, "became a matrix product, with its channels last")
        return [Moved(product, conv.result_order)]
    image, filter, *zero_points, init = op.operands
    inputs = layouts.transposed(image, order), layouts.transposed(filter, filter_order)
    start = layouts.transposed(init, order, written=True)
    attrs = op.attrs.without(CACHED_MAPS.name)
    new = rw.build(form, [*inputs, *zero_points], [start], attrs=attrs)
    rw.remark(op, f"became {new.name}")
    return [Moved(new.result, order)]


RULES: dict[OpDef, Rule] = {
    linalg.dialect.ops[name]: partial(_convert, linalg.dialect.ops[form], order, filter_order)
    for name, (form, order, filter_order) in _FORMS.items()
}
