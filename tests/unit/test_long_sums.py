"""Long sums are accurate, and keep their bits whether or not extents are static or ops lowered."""

import ml_dtypes
import numpy as np
import pytest

import pyir_opt

DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
PIPELINES = ["lower", "optimize,fuse-groups,lower,fuse"]


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def normalized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def uneven_means(x):
    width = x.shape[-1]
    windows = [x[..., i * width // 3 : -(-(i + 1) * width // 3)] for i in range(3)]
    return np.concatenate([window.mean(-1, keepdims=True) for window in windows], -1)


def means(x):
    return x.mean(-1, keepdims=True)


OPS = {
    "reduce_sum %x, axes = [3], keepdim": lambda x: x.sum(-1, keepdims=True),
    "reduce_mean %x, axes = [3], keepdim": means,
    "softmax %x": softmax,
    "log_softmax %x": lambda x: np.log(softmax(x)),
    "layer_norm %x": normalized,
    "adaptive_pool2d %x, kind = avg, size = [1, 1]": means,
    "adaptive_pool2d %x, kind = avg, size = [1, 3]": uneven_means,
    "pool2d %x, kind = avg, kernel = [1, TERMS]": means,
}


def results(op, x, element):
    """Of the op as it is and after each pipeline, with a static and with a dynamic row."""
    terms, width = x.shape[-1], OPS[op](np.ones(x.shape)).shape[-1]
    for row in (terms, "?"):
        given, made = (f"tensor<1x2x1x{n}x{element}>" for n in (row, width if width < 4 else row))
        text = f"""func.func @main(%x: {given}) -> {made} {{
          %y = nn.{op.replace("TERMS", str(terms))} : {made}
          return %y : {made}
        }}"""
        yield run(text, x)
        yield from (run(text, x, pipeline) for pipeline in PIPELINES)


def run(text, x, pipeline=None):
    module = pyir_opt.parse(text)
    if pipeline:
        pyir_opt.run_pipeline(module, pipeline)
    return pyir_opt.interpret(module, x)[0]


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    ("element", "terms", "tolerance"),
    [
        ("f32", 40, 1e-5),
        ("f32", 1025, 1e-5),
        ("f32", 300_001, 1e-5),
        ("f16", 32, 2e-2),
        ("f16", 70_001, 2e-2),
        ("bf16", 4, 5e-2),
        ("bf16", 3001, 5e-2),
    ],
)
def test_sums_are_accurate_and_keep_their_bits(op, element, terms, tolerance):
    x = np.random.default_rng(0).choice([0.1, 0.3], (1, 2, 1, terms)).astype(DTYPES[element])
    first, *others = results(op, x, element)
    np.testing.assert_allclose(first.astype(float), OPS[op](x.astype(float)), rtol=tolerance)
    assert all(other.tobytes() == first.tobytes() for other in others)


def test_a_sum_of_1024_terms_is_still_short():
    x = np.full((1, 2, 1, 1024), 0.1, np.float32)
    for result in results("reduce_sum %x, axes = [3], keepdim", x, "f32"):
        assert (result == np.add.accumulate(x, -1)[..., -1:]).all()


@pytest.mark.parametrize("pipeline", [None, "lower"])
def test_the_mean_of_many_ones_is_one(pipeline):
    text = """func.func @main(%x: tensor<4200x4200xf32>) -> tensor<f32> {
      %y = nn.reduce_mean %x : tensor<f32>
      return %y : tensor<f32>
    }"""
    assert run(text, np.ones((4200, 4200), np.float32), pipeline) == 1
