"""Small programs for `export.py`, which between them use every op that the importer reads."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops, nn


class Input:
    """An extent such as "?3" is 3, and unknown in the dynamic program."""

    def __init__(self, *shape, dtype="float32", low=-4, high=4):
        self.shape, self.dtype, self.low, self.high = shape, dtype, low, high

    def array(self, random):
        shape = [int(str(extent).lstrip("?")) for extent in self.shape]
        if self.dtype == "bool":
            return np.asarray(random.random(shape) < 0.7)
        numbers = random.uniform(self.low, self.high, shape)
        return np.asarray(numbers if "float" in self.dtype else np.floor(numbers), self.dtype)

    def spec(self, name, dynamic):
        shape = [n if isinstance(n, int) else None if dynamic else int(n[1:]) for n in self.shape]
        return paddle.static.InputSpec(shape, self.dtype, name)


def layer_of(forward, **layers):
    layer = type("Program", (nn.Layer,), {"forward": forward})()
    for name, inner in layers.items():
        layer.add_sublayer(name, inner)
    return layer


ALL = {}


def program(forward, layers=dict, **inputs):
    """Not a decorator, since Paddle would apply it again to its own version of the function."""
    ALL[forward.__name__] = lambda: (layer_of(forward, **layers()), inputs)


X = Input("?2", "?3", 4)
IMAGE, SIZED_IMAGE = Input("?2", 4, "?7", "?6"), Input("?2", 4, 7, 6)
INTEGERS = Input("?2", "?3", 4, dtype="int64", low=-9, high=9)
PLACES = Input(2, dtype="int64", low=0, high=3)
STEPS = Input(dtype="int64", low=3)

# fmt: off

def activations(self, x, slope):
    wide = x * 8
    return [
        F.relu(x), F.relu6(wide), F.leaky_relu(x, 0.2), F.elu(x, 0.7), F.selu(x), F.celu(x, 1.5),
        F.sigmoid(x), F.hardsigmoid(x), F.hardswish(x), F.silu(x), F.swish(x), F.mish(wide),
        F.gelu(x), F.gelu(x, approximate=True), F.softplus(wide), F.softplus(x, 2, 3),
        F.tanh(x), F.hardtanh(x, -2, 1), F.softsign(x), F.log_sigmoid(wide), F.tanhshrink(x),
        F.hardshrink(x, 1.0), F.softshrink(x, 1.0), F.thresholded_relu(x, 1.0, 0.5),
        F.prelu(x, slope), F.prelu(x, slope[:1]), F.glu(x), paddle.stanh(x),
        F.rrelu(x, training=False), F.softmax(x, 1), F.log_softmax(x), F.swiglu(x, wide),
        F.swiglu(x), F.dropout(x, 0.25, training=False, mode="downscale_in_infer"),
        F.dropout(x, 0.25, training=False), F.maxout(x.unsqueeze(1), 2, -1),
    ]


program(activations, x=Input("?2", 3, 4), slope=Input(3))


def arithmetic(self, x, y, n, m):
    return [
        x + y, x - y, x * y, x / y, x // y, x % y, y**x, y.pow(2), y.pow(-1.5), 2**x, -x, 1 - x,
        n + m, n * 3 - 1, n / m, n // m, n % m, n**2, -n, n.abs(), n * 0.5, n.sign(), y.log(),
        x.maximum(y), x.minimum(y), x.fmax(y), x.fmin(y), x.square(), x.sign(), x.erf(),
        x.floor(), x.ceil(), x.round(), x.trunc(), y.reciprocal(), y.sqrt(), y.rsqrt(),
        x.exp(), x.expm1(), y.log1p(), y.log2(), y.log10(), x.sin(), x.cos(), x.tan(), x.sinh(),
        x.cosh(), (y / 4).asin(), (y / 4).acos(), x.atan(), paddle.add_n([x, x, x * x]),
        x.lerp(y, 0.25), x.scale(2.0, 3.0, bias_after_scale=False), x.scale(y[0], 1.0),
        x.clip(-1, 2), x.clip(min=0), x.clip(max=y[0]), x.clip(-y[1], y[0]), n.clip(min=-2),
        x.astype("int32"), n.astype("float64"), x.astype("float16").astype("float32"),
    ]


program(arithmetic, x=X, y=Input(4, low=0.5), n=INTEGERS, m=Input(4, dtype="int64", low=1))


def logic(self, x, n, p, q):
    odd, other = paddle.log(x.round()), n[0, 0]
    return [
        x < 1, x <= -x, n > 1, n >= 1, n == 2, n != 2, p & q, p | q, p ^ q, ~p, n & other, ~n,
        p.logical_and(q), p.logical_or(q), p.logical_xor(q), n.logical_and(other), n.logical_not(),
        paddle.where(p, x, -x), x.masked_fill(p, float("-inf")), n.astype("bool"),
        p.astype("float32"), odd.isnan(), odd.isinf(), odd.isfinite(), odd.fmax(x), x.fmin(odd),
        p.all(0), p.any(), p.sum(), p * q, p + q,
    ]


program(logic, x=X, n=INTEGERS, p=Input("?3", 4, dtype="bool"), q=Input(4, dtype="bool"))


def reductions(self, x, n):
    return [
        x.sum(), x.sum([0, 2], keepdim=True), n.astype("int32").sum(1), x.mean(-1), x.prod(1),
        x.max(), x.min(1), x.amax(0), x.amin([1, 2]), x.argmax(1), x.argmax(keepdim=True),
        n.argmin(-1, keepdim=True), x.argmin(0, dtype="int32"), x.var(1), x.logsumexp(1),
        x.cumsum(-1), n.cumsum(1), x.cumsum(), x.norm(2, 1), x.norm(1, -1), x.norm(3, 2),
        x.norm(float("inf"), 0), x.norm("fro", [1, 2]), x.norm(), F.normalize(x), x.sum().mean(),
        x.topk(2), x.topk(2, 1, largest=False), x.argsort(1), n.sort(descending=True),
        F.l1_loss(x, x * x), F.cross_entropy(x, n[..., 0] % 4, ignore_index=1),
        F.cross_entropy(x, F.softmax(-x), soft_label=True),
    ]


program(reductions, x=X, n=INTEGERS)


def products(self, x, y, v):
    return [
        x @ y, x @ v, v @ y, v @ v, paddle.matmul(y, x, True, True), x.bmm(x.transpose([0, 2, 1])),
        v.dot(v), y.t().mv(v), paddle.addmm(y[:1], x[0], y, 0.5, 2.0), paddle.einsum("abc->ca", x),
        paddle.einsum("bij,bkj->bik", x, x), paddle.einsum("abc,d->dab", x, v),
        F.scaled_dot_product_attention(*[x.reshape([0, 0, 2, 2])] * 3, is_causal=True),
    ]


program(products, x=X, y=Input(4, 5), v=Input(4))


def views(self, x, at):
    batch, length, _ = x.shape
    return [
        x.reshape([0, -1]), x.reshape([batch * length, 2, 2]), x.reshape([batch, -1, 2]),
        x.reshape(paddle.shape(x)), x.flatten(), x.flatten(1), x.unsqueeze([0, -1]),
        x.unsqueeze([2, 0]), x.unsqueeze(1).squeeze([1, 3]), x.sum().flatten().squeeze(),
        x.transpose([2, 0, -2]), x[0], x[:, -1], x[..., 1:3], x[:, 1:, ::2], x[..., ::-1],
        x[..., 2:0:-1], x[:, None], x[:, : length - 1], x[:, at[0]], x[:, at[0] * 0 - 1],
        x[1, 2, 3], x[:, :1] + x, x[:, -1:] * x, x[:, at], x.flip([0, 2]), x.roll(1, 2), x.roll(-5),
        x.clone(), x.detach(), x.numel(), paddle.shape(x), x.triu(1), x.tril(-1),
    ]


program(views, x=X, at=PLACES)


def movement(self, x, at, ids):
    batch, length, _ = x.shape
    return [
        x.split(2, -1), x.split([1, -1], 2), x.split([length - 1, -1], 1), x.unbind(2),
        x.unstack(-1), paddle.concat([x, x * 2], 1), paddle.stack([x, -x], -1), x.gather(at, 1),
        x.index_select(at, 2), x.tile([2, 1, 3]), x.tile([2]), x[0].tile([batch, 1, 1]),
        x.unsqueeze(0).expand([2, -1, -1, -1]), x[:, :1].expand([batch, length, 4]),
        x[:1].expand_as(x), x.repeat_interleave(2, 1), F.embedding(ids, x[0].t()),
        F.embedding(ids, x[0].t(), padding_idx=1), F.one_hot(ids, 4), x[at % 2, at],
        x.take_along_axis(ids.unsqueeze(-1), 2), x.gather_nd(paddle.stack([at % 2, at], -1)),
        x[:, 0].index_sample(ids), paddle.meshgrid(at, at * 2), paddle.broadcast_tensors([x, x[0]]),
    ]


program(movement, x=X, at=PLACES, ids=Input("?2", "?3", dtype="int64", low=0))


def creation(self, x, at):
    batch, length, _ = x.shape
    return [
        paddle.zeros([batch, 2]), paddle.full([length], 7, "int32"), paddle.ones([2], "bool"),
        paddle.full([2], float("nan")), paddle.ones_like(x), paddle.full_like(x, 3, "int64"),
        paddle.full([2], x[0, 0, 0]), paddle.arange(length), paddle.arange(1, 10, 3),
        paddle.arange(0, 1, 0.25), paddle.arange(length, 0, -2), paddle.to_tensor([[1.5], [3]]),
        paddle.to_tensor([True, False]), paddle.to_tensor(2**40 + 1), paddle.eye(2, 4, "int64"),
        paddle.linspace(0, 1, 5), paddle.empty([batch, 0]), F.sequence_mask(at),
        F.sequence_mask(at, 4, "float32"), paddle.uniform([batch], min=2, max=3).floor(),
    ]


program(creation, x=X, at=PLACES)


def norms(self, x):
    return [
        self.batch(x), self.batch_last(x), self.batch_1d(x[:, :, 0, 0]), self.layer(x),
        self.bare(x), self.group(x), self.group_last(x), self.instance(x),
        F.local_response_norm(x, 3, alpha=0.5),
    ]


program(norms, x=SIZED_IMAGE, layers=lambda: {
    "batch": nn.BatchNorm2D(4),
    "batch_last": nn.BatchNorm2D(6, data_format="NHWC"),
    "batch_1d": nn.BatchNorm1D(4),
    "layer": nn.LayerNorm([7, 6]),
    "bare": nn.LayerNorm(6, 1e-3, weight_attr=False, bias_attr=False),
    "group": nn.GroupNorm(2, 4),
    "group_last": nn.GroupNorm(3, 6, data_format="NHWC"),
    "instance": nn.InstanceNorm2D(4),
})


def convolutions(self, x, y):
    return [
        self.strided(y), self.grouped(y), self.depthwise(y), self.same(x), self.same(y),
        self.last(x), self.line(y[:, :, 0]), self.up(y), self.up_grouped(y), self.up_depthwise(y),
        self.up_depthwise(x, output_size=[15, 12]),
        self.volume(y.unsqueeze(2).tile([5, 1, 1]).cumsum(2)),
    ]


program(convolutions, x=SIZED_IMAGE, y=IMAGE, layers=lambda: {
    "strided": nn.Conv2D(4, 2, 3, stride=2, padding=[1, 0, 2, 1]),
    "grouped": nn.Conv2D(4, 2, 2, dilation=2, groups=2, padding="VALID"),
    "depthwise": nn.Conv2D(4, 4, 3, groups=4, padding="SAME"),
    "same": nn.Conv2D(4, 2, 3, stride=2, padding="SAME"),
    "last": nn.Conv2D(6, 2, 3, padding=1, data_format="NHWC"),
    "volume": nn.Conv3D(4, 2, 2, stride=[2, 3, 3], padding=1, dilation=[2, 1, 1], groups=2),
    "line": nn.Conv1D(4, 2, 3, padding=1),
    "up": nn.Conv2DTranspose(4, 2, 3, stride=2, padding=1, output_padding=1),
    "up_grouped": nn.Conv2DTranspose(4, 6, [2, 3], stride=[1, 2], groups=2, dilation=2),
    "up_depthwise": nn.Conv2DTranspose(4, 4, 2, stride=2, groups=4),
})


def pooling(self, x, y):
    line = y[:, :, 0]
    return [
        F.max_pool2d(y, 3, 2, 1), F.max_pool2d(y, 2, ceil_mode=True), F.avg_pool2d(y, 3, 2, 1),
        F.avg_pool2d(y, 3, 2, 1, exclusive=False), F.avg_pool2d(y, 3, 2, 1, True, False),
        F.avg_pool2d(y, 2, ceil_mode=True), F.max_pool2d(x, 2, 2, 1, ceil_mode=True),
        F.max_pool2d(y, 3, 2, "SAME"), F.avg_pool2d(x, 3, 2, "SAME"),
        F.avg_pool2d(x, 2, data_format="NHWC"), F.max_pool2d(y, 3, 2, 1, return_mask=True)[0],
        F.adaptive_avg_pool2d(y, 1), F.adaptive_avg_pool2d(y, [3, 4]), F.adaptive_max_pool2d(y, 2),
        F.max_pool1d(line, 2), F.avg_pool1d(line, 2), F.adaptive_avg_pool1d(line, 2),
        F.avg_pool3d(y.unsqueeze(0), 3, 2, 1),
    ]


program(pooling, x=SIZED_IMAGE, y=IMAGE)


def images(self, x, y):
    return [
        F.pad(y, [1, 2, 0, 1], value=0.5), F.pad(y, [1, 2, 2, 1], "reflect"),
        F.pad(y, [1, 2, 0, 1], "replicate"), F.pad(y, [1, 2, 2, 1], "circular"),
        F.pad(y, [0, 0, 1, 0, 0, 2, 1, 1]), F.pad(x, [1, 0, 0, 2], data_format="NHWC"),
        F.pad(y, paddle.shape(y).astype("int32")), F.interpolate(y, scale_factor=2),
        F.interpolate(y, [5, 3]), F.interpolate(x, scale_factor=1.5),
        F.interpolate(y, scale_factor=2, mode="bilinear"),
        F.interpolate(y, [5, 7], mode="bilinear", align_corners=True),
        F.interpolate(y, [5, 1], mode="bilinear", align_mode=1),
        F.interpolate(x, y.shape[2:], mode="bilinear"),
        F.interpolate(x, [3, 7], mode="bilinear", data_format="NHWC"),
        F.pixel_shuffle(x, 2), F.pixel_unshuffle(x[:, :, :4], 2), F.channel_shuffle(x, 2),
    ]


program(images, x=Input("?1", 4, 5, 4), y=Input("?1", 2, "?3", "?4"))


def mutation(self, x, at):
    """In a saved program, `a.relu_()` is only `a.relu()`. So this calls the ops themselves."""
    a, b, c = x * 4, x * 2, x * 3
    before = a.exp()
    scaled = _C_ops.scale_(_C_ops.relu_(a), 2.0, 1.0, True)
    b[:, 1] = 0.5
    b[..., ::2] = x[..., 1::2]
    c[0, 1:] = x[1, 0]
    c[:, ::-2, 3] = x[:, :2, 0]
    d, e = x * 5, x * 6
    d[d > 0] = 0.25
    e[:, at] = x[0, 0]
    e[at % 2, at, 3 - at] = 7.0
    put = x.put_along_axis(x.argmax(-1, keepdim=True), 0.0, -1)
    return [before, a * scaled, b, c, d, e, put, x[0].scatter(at, x[1, :2])]


program(mutation, x=X, at=PLACES)


def nested(self, x, steps):
    total, grown, i = paddle.zeros([]), x, paddle.zeros([], "int64")
    while i < steps:
        if i % 2 == 0:
            for _ in range(i):
                x = x.tanh() + 0.5
        elif x.sum() > 100:
            x = -x
        else:
            total = total + x.mean()
        grown = paddle.concat([grown, x])
        i += 1
    for row in grown:
        total = total + row.max()
    if not paddle.in_dynamic_mode():
        total = paddle.static.Print(total)
    if total > 0:
        grown = grown[:2]
    return [x, total, grown, i]


program(nested, x=Input("?2", 4), steps=STEPS)


def early_exit(self, x, steps):
    seen = []
    for _ in range(steps + 5):
        assert steps > 0
        x = x * 1.5
        seen.append(x)
        if x.abs().max() > 10:
            break
    if x.mean() > 0:
        return paddle.concat(seen, 1) + paddle.to_tensor(len(seen), "float32")
    return paddle.concat(seen, 1) - seen[-1].sum()


program(early_exit, x=Input("?2", 4), steps=STEPS)


def types(self, x, h, s, n, u):
    return [
        x * 0.1 + 0.3, F.softmax(x), x.clip(min=0.1), F.layer_norm(x, 4), x + h, h.t(),
        paddle.concat([h, h]), n * n + 1, n.astype("int8"), n / 2, u.astype("float32") / 255,
        u[1:], (n * 50).astype("uint8"), s * 2, F.softmax(s), F.log_softmax(s), s.sum(), s.max(0),
        s.argmax(), s.unsqueeze(0), s * x, s.reshape([1, 1]),
    ]


program(
    types, x=Input("?2", 4, dtype="float64"), h=Input("?2", 4, dtype="float16"), s=Input(),
    n=Input(3, dtype="int32"), u=Input(3, dtype="uint8", low=100, high=256),
)


def recurrent(self, x, lengths):
    return [self.lstm(x), self.gru(x, None, lengths), self.tanh(x), self.relu(x), self.cell(x)]


program(recurrent, x=X, lengths=Input("?2", dtype="int64", low=1, high=3), layers=lambda: {
    "lstm": nn.LSTM(4, 3, 2, "bidirect"),
    "gru": nn.GRU(4, 3, direction="bidirect"),
    "tanh": nn.SimpleRNN(4, 3),
    "relu": nn.SimpleRNN(4, 3, activation="relu"),
    "cell": nn.RNN(nn.GRUCell(4, 3)),
})
