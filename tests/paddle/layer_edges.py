"""Programs for `export.py` that take layers, reductions and ranges to their edges."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from programs import Input, program

nan, inf = np.nan, np.inf


class Given(Input):
    """An input with these values, whose extents are all unknown in the dynamic program."""

    def __init__(self, values, dtype="float32"):
        self.values = np.array(values, dtype)
        super().__init__(*(f"?{extent}" for extent in self.values.shape), dtype=dtype)

    def array(self, random):
        return self.values


def pool(x, kind, kernel, strides, paddings, *flags):
    """The layers do not offer every setting of the op."""
    spatial, op = ("HW", _C_ops.pool2d) if len(kernel) == 2 else ("DHW", _C_ops.pool3d)
    return op(
        x, kernel, strides, paddings, "ceil" in flags, "exclusive" in flags,
        f"N{spatial}C" if "last" in flags else f"NC{spatial}", kind, "global" in flags,
        "adaptive" in flags, "SAME" if "same" in flags else "EXPLICIT",
    )  # fmt: skip


# fmt: off

def orderings(self, x, s, empty):
    image = x.reshape([1, 1, 3, 5])
    return [
        x.argmax(1), x.argmin(1), x.argmax(), x.max(1), x.sort(), x.sort(descending=True),
        x.argsort(stable=True), x.argsort(descending=True, stable=True), x.topk(2)[0],
        x.topk(4, largest=False)[0], F.adaptive_max_pool2d(image, [3, 1]),
        F.max_pool2d(image, [1, 2], return_mask=True)[0], s.argsort(), s.topk(1),
        empty.argsort(), empty.argsort(0), empty.topk(1, 0),
    ]


program(
    orderings,
    x=Given([[nan, 1, inf, -inf, 2], [inf, nan, 3, nan, -inf], [nan, nan, nan, nan, nan]]),
    s=Input(), empty=Input("?2", "?0"),
)


def reduction_edges(self, x, n, s, empty, p):
    logits = paddle.log(p)
    return [
        n.mean(1), n.mean(), n.any(1).astype("int8"), n.all(1).astype("int8"),
        p.all(1).astype("int8"), n.sum(1, "bool"), s.cumsum(-1), s.logsumexp(-1),
        _C_ops.cumsum(x, 1, False, True, False), _C_ops.cumsum(x, 1, False, False, True),
        _C_ops.cumsum(x, 0, False, True, True), _C_ops.p_norm(empty, inf, 1, 1e-12, False, False),
        _C_ops.p_norm(empty, -1.0, 1, 1e-12, False, False),
        _C_ops.cross_entropy_with_softmax(logits, p, True, True, True, -100, -1),
        _C_ops.cross_entropy_with_softmax(p, n[:, :1] * 0, False, False, True, -100, -1),
    ]


program(
    reduction_edges, x=Input("?2", "?3"), n=Given([[-7, 0, 0], [1, 2, 5]], "int64"), s=Input(),
    empty=Input("?2", "?0"), p=Given([[0, 0.5, 0.5], [0.25, 0.25, 0.5]]),
)


def element_edges(self, x, y, w):
    return [
        F.hardshrink(x, 0.5), F.thresholded_relu(x, 0.5, 2.0), _C_ops.mish(x, 0.25),
        _C_ops.prelu(y, w.reshape([1, 3, 1]), "NCHW", "channel"),
        _C_ops.instance_norm(y[:, :, 0], w, w, 1e-5),
    ]


program(element_edges, x=Given([nan, -0.5, 0.5, 0.25, 3]), y=Input("?2", 3, 2), w=Input(3))


def ranges(self, x, lengths):
    return [
        paddle.arange(1, 1.3, 0.1), paddle.arange(0, 2.1, 0.3), paddle.arange(x[0], x[1], x[2]),
        paddle.arange(0, 2.1, 0.3, "float64"), paddle.arange(0, 5, 1.5, "int32"),
        paddle.linspace(0, 1, 50, "int32"), paddle.linspace(x[0], x[1] * 6, 6, "int64"),
        paddle.linspace(3, 9, 1), _C_ops.eye(3, -1, paddle.float32, paddle.CPUPlace()),
        F.sequence_mask(lengths[:0]), _C_ops.sequence_mask(lengths, -2, paddle.int64),
    ]


program(ranges, x=Given([1, 1.3, 0.1]), lengths=Given([2, 0, 3], "int64"))


def resizing(self, x, odd, u, row, scales, amounts):
    return [
        F.interpolate(x, scale_factor=1.1), F.interpolate(x, scale_factor=1.1, mode="bilinear"),
        F.interpolate(x, scale_factor=[1.1, 2]), F.interpolate(x, scale_factor=scales),
        F.interpolate(odd, [2, 2], mode="bilinear"), F.interpolate(u, [7, 11], mode="bilinear"),
        F.interpolate(u * 0 + 200, [23, 31], mode="bilinear"),
        F.interpolate(row, scale_factor=[1, 0.29]) + 1, F.pad(x[:, :, :0], amounts, value=1.5),
    ]


program(
    resizing, x=Input(1, 1, "?5", "?4"), odd=Given([[[[1, inf], [nan, 2]]]]),
    u=Input(1, 1, "?4", "?4", dtype="uint8", low=0, high=256), row=Input(1, 1, 2, "?100"),
    scales=Input(2, low=1.3, high=2.5), amounts=Input(4, dtype="int32", low=1, high=3),
)


def pooling_edges(self, x, v, small):
    return [
        pool(x, "avg", [3, 2], [2, 1], [0, 2, 1, 0]),
        pool(x, "avg", [2, 3], [3, 2], [0, 0], "same"),
        pool(x, "avg", [2, 2], [3, 2], [0, 1, 1, 0], "ceil"),
        pool(x, "avg", [1, 2], [3, 2], [1, 1], "ceil", "exclusive"),
        pool(x, "avg", [3, 3], [2, 2], [0, 0], "same", "exclusive"),
        pool(x, "max", [2, 3], [3, 1], [0, 0], "same", "ceil"),
        pool(x, "max", [1, 2], [3, 3], [1, 1]),
        pool(x, "max", [2, 2], [1, 1], [1, 1], "global"),
        pool(x, "avg", [1, 1], [1, 1], [0, 0], "global", "adaptive"),
        _C_ops.max_pool2d_with_index(x, [2, 2], [1, 1], [0, 0], True, False, False)[0],
        pool(v, "avg", [2, 2, 2], [1, 1, 1], [0, 0, 0], "global"),
        pool(v, "avg", [2, 2, 3], [2, 1, 2], [0, 1, 1, 0, 0, 1], "last"),
        pool(v, "max", [2, 2, 2], [2, 2, 2], [0, 0, 0], "same"),
        F.adaptive_avg_pool3d(v, [2, 3, 2]),
        F.max_pool2d(small, 3, 2), F.avg_pool2d(small, 3, 2, exclusive=False),
    ]


program(
    pooling_edges, x=Input(1, 2, "?5", "?6"), v=Input(1, 2, "?3", "?4", "?3"),
    small=Input("?1", 1, 2, 2),
)


def convolution_edges(self, x, w, v, k):
    return [
        F.conv2d_transpose(x, w, stride=2, padding="SAME", dilation=2),
        F.conv2d(w, w[:1].tile([2, 1]), stride=4),
        F.conv3d(v, k, stride=2, padding="SAME"), F.conv3d(v, k, padding=[1, 0, 0, 2, 1, 1]),
        F.conv3d(v.transpose([0, 2, 3, 4, 1]), k, padding="VALID", data_format="NDHWC"),
    ]


program(
    convolution_edges, x=Input(1, 2, "?3", "?4"), w=Input(2, 1, 3, 4),
    v=Input(1, 2, "?3", "?4", "?3"), k=Input(1, 2, 2, 3, 2),
)
