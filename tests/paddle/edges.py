"""Paddle's arithmetic, products, indexing and shape ops at the edges of their meaning.

`python edges.py` needs `paddlepaddle`, and remakes `edges.json.gz`. Each case is an expression in
the inputs below. It is saved with static extents and again with `?` for every extent, together with
what Paddle's executor gives for that program, or with no results if Paddle stops.
"""

import gzip
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import paddle

nan, inf = np.nan, np.inf


def floats(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape) - 2.5


SHAPES = "0 1 2 3 5 03 11 12 13 20 21 22 23 31 32 33 34 123 132 213 223 232 234"
INPUTS = {
    # The digits in these names are the extents.
    **{f"f{shape}": floats(*map(int, shape)) for shape in SHAPES.split()},
    "f": np.float32(1.5),
    "odd": np.float32([nan, inf, -inf, 0.0, -0.0, 2.5, -3.5, 1, nan]),
    "odd2": np.float32([1, inf, 2, -0.0, 0.0, nan, inf, -inf, nan]),
    "top": np.float32([1, -1, 7, -7, 0.3, 6, 1e9, -0.0, 5]),
    "bottom": np.float32([0.1, 0.1, -0.7, -0.7, 0.1, 0.2, 3, 2, 0]),
    "wide": np.float64([0.1, -2.5, 1e10]),
    "half": np.float16([0.1, -2.5, 300]),
    "ints": np.int32([7, -7, 0, 1, -1, 2**24 + 1]),
    "divisors": np.int32([2, 2, -3, -2, -3, -1]),
    "longs": np.int64([2**53 + 1, -5, 3]),
    "u8": np.uint8([0, 3, 200, 255]),
    "v8": np.uint8([1, 250, 100, 2]),
    "s8": np.int8([-128, -3, 100, 127]),
    "bits": np.array([True, False, True]),
    "bit": np.array([True]),
    "bits13": np.array([[True, False, True]]),
    "bits21": np.array([[False], [True]]),
    "zero": np.int64(0),
    "one": np.int64(1),
    "three": np.int64(3),
    "minus": np.int64(-1),
    "none": np.int64([]),
    "first": np.int64([0]),
    "pair": np.int64([1, 0]),
    "twice": np.int64([1, 1]),
    "back": np.int64([-1, 0]),
    "past": np.int64([3, 0]),
    "before": np.int64([-4, 0]),
    "row": np.int64([[2, 0]]),
    "column": np.int64([[1], [0]]),
    "size": np.int64([2, 3]),
    "inferred": np.int64([-1, 3]),
    "copied": np.int64([0, 3]),
}

CASES = """
f13 + f23; f21 * f13; f23 - f11; f1 / f23; f13 + f03; f23 + f22; f23 < f13; f1 + f3 + f1 + f21
maximum(f21, f13); fmax(f21, f13); fmin(f1, f3); logical_and(bits21, bits13); bitwise_or(bit, bits)
pow(abs(f21), f13); remainder(f21, f13); floor_divide(f21, f13); add_n([f23, f23])
f23.clone().add_(f13); where(bits13, f21, f11); ops.where(bits, f3, f3)
masked_fill(f23, bits13, 9.0); masked_fill(f13, bits21, f); ops.masked_fill(f23, bits21, f13)
lerp(f21, f13, f1); lerp(f3, f1, f23); clip(f23, f13, f21); clip(f23, f1, f); matmul(f123, f232)
matmul(f223, f132); matmul(f21, f33); expand(f13, [2, 3]); expand(f13, [2, 2, -1])
expand(f11, size); expand(f23, inferred); expand(f22, size); expand(f13, copied)
expand(f13, [0, 3]); expand(f, [2]); expand_as(f13, f23); expand_as(f22, f23)
broadcast_to(f1, [three, 2]); broadcast_tensors([f13, f21, f1]); broadcast_tensors([f13, f22])
broadcast_tensors([f13, f03]); meshgrid(f1, f3, f); f23[:, :1] + f23; f20[:, :1]; f20[:, :1] + f21
f23[:, -1:] * f23; f23[:, 5:6]; f23[:, three : three + 1]; f23[:, minus : minus + 1]

floor_divide(top, bottom); floor_divide(odd, odd2); floor_divide(ints, divisors)
floor_divide(u8, v8); floor_divide(wide, wide * 0.1); remainder(top, bottom); remainder(odd, odd2)
remainder(ints, divisors); divide(ints, divisors); ops.divide(ints, divisors); ops.divide(u8, v8)
ints / 2; pow(ints[:5], divisors[:5]); pow(odd, odd2); pow(ints[:5], 3); pow(abs(ints), 0.5)
pow(ints[:5], 2.5); pow(odd, 0.5); pow(odd, 0); pow(odd, -0.5); pow(wide, 0.1); maximum(odd, odd2)
minimum(odd, odd2); fmax(odd, odd2); fmin(odd, odd2); equal(odd, odd2); not_equal(odd, odd2)
odd <= odd2; odd > odd2; equal(wide, wide + 1e-9); not_equal(f3 * 1e-9, f3 * 2e-9); bits < bit
u8 + v8; u8 < v8; bitwise_not(u8); bitwise_not(bits); bitwise_xor(u8, v8); s8 + s8; bits + bits
bits * bit; half + f3; f3 + wide; f + longs; ints + one; wide[0] * f3; u8 + three; u8 + s8[1]
s8 + u8[2]; s8 < u8[2]; bits + one; logical_not(odd); logical_xor(odd, odd2)
logical_or(ints, divisors); cast(top, 'int32'); cast(odd, 'bool'); cast(ints, 'uint8')
cast(u8, 'int8'); cast(s8, 'uint8'); cast(u8, 'float32'); cast(f3, 'uint8'); cast(longs, 'float32')
cast(wide, 'float16'); cast(bits, 'float16'); scale(ints, 0.5); scale(ints, 2.5, 1.5)
scale(ints, 2.5, -1.5, False); scale(u8, 2, 100); scale(u8, -1); scale(s8, 300); scale(odd, 0)
scale(odd, -1); scale(f3, f, 2, False); scale(ints, f); scale(wide, 0.1, 0.1); scale(half, 0.1, 0.1)
scale(longs, 1, 2**24 + 1); scale(longs, 2**24 + 1); increment(one.clone(), 2.5)
increment(f.clone(), -1); -u8; 1 - u8; clip(odd, -1, 1); clip(odd, 0); clip(odd, max=0)
clip(ints, -2.5, 2.5); clip(longs, 0); clip(ints, 0); clip(wide, 0.2, 0.3); clip(odd, -inf, 1)
floor(odd); ceil(odd); trunc(odd); round(odd); sign(odd); sign(ints); sign(u8); abs(odd); abs(ints)
floor(ints); trunc(ints); round(ints); round(top, 1); round(odd, 1); round(top * 9, -1)
round(ints, -1); isnan(odd); isinf(odd); isfinite(odd); isnan(ints); isinf(longs); isfinite(ints)
isfinite(half); exp(divisors); expm1(divisors); log(ints); log2(ints); log10(ints); log1p(ints)
sqrt(ints); rsqrt(ints); sin(divisors); tanh(divisors); erf(divisors); reciprocal(divisors)
square(ints); acos(divisors); log(odd); log1p(odd); rsqrt(odd); reciprocal(odd); tanh(odd); erf(odd)
asin(odd); atan(odd); sinh(odd); cosh(odd); expm1(odd); tan(odd); lerp(odd, odd2, 0.0)
lerp(odd, odd2, 1.0); lerp(top, bottom, 1.0); lerp(top, bottom, 0.75); masked_fill(longs, bits, 2.5)
add_n([longs, longs]); add_n([f0, f3])

matmul(f3, f3); matmul(f3, f232); matmul(f223, f3); matmul(f3, f23, True, True)
matmul(f32, f3, True, True); matmul(f20, f03); matmul(f03, f32); mv(f23, f3); dot(f3, f3)
dot(f23, f23); dot(f0, f0); dot(ints, divisors); dot(f1, f3); addmm(log(f22), f23, f32, 0.0)
addmm(f22, f23 * inf, f32, 1.0, 0.0); addmm(f12, f23, f32, 2.0, 3.0); addmm(f21, f23, f32)
addmm(f11, f23, f32); addmm(f2, f23, f32); addmm(f22, f20, f03[:, :2], 2.0); addmm(f22, f13, f32)
einsum('ij,ij->ij', f13, f23); einsum('ij,jk->ik', f21, f32); einsum('ij,jk->ik', f23, f12)
einsum('bij,bjk->bik', f123, f232); einsum('ij,ij->', f13, f21); einsum('ij,jk', f22, f32)
einsum('i,j', f2, f3); einsum('ij->', f23); einsum('ji', f23); einsum('...j,jk', f223, f32)
einsum('...j,...j', f213, f23); einsum('ij,jk,kl', f23, f32, f22); einsum('ij,jk', f20, f03)
einsum(',i', f, f3); einsum('ij,k->k', f23, f2)

gather(f23, pair); gather(f23, back, 1); gather(f23, past, 1); gather(f23, before, 1)
gather(f23, one, -1); gather(f23, none); gather(f23, column, 1); index_select(f23, back, 1)
index_select(f23, past, -1); index_select(f23, none); index_select(f23, column)
F.embedding(pair, f32); F.embedding(past, f32); F.embedding(row, f32, -1); F.embedding(none, f32)
F.embedding(one, f32, 1); gather_nd(f23, pair); gather_nd(f23, back); gather_nd(f23, column)
gather_nd(f23, row); gather_nd(f23, copied); gather_nd(f23, none); gather_nd(f23, column[:0])
take_along_axis(f23, row, 1); take_along_axis(f23, column, 1); take_along_axis(f23, column, 0)
take_along_axis(f23, row, 1, False); take_along_axis(f23, row - 1, -1)
take_along_axis(f23, row + 1, 1); index_sample(f23, column); index_sample(f23, column + 2)
put_along_axis(f23, column, 9.0, 1); put_along_axis(f23, row, f12, 1)
put_along_axis(f23, row, f23, 1, broadcast=False); put_along_axis(f23, column - 1, f11, 1)
put_along_axis(f23, column + 2, 9.0, 1); put_along_axis(f23, column, f21, 1, include_self=False)
put_along_axis(f23, row * 0, f12, 1); scatter(f33, pair, f23 * 9); scatter(f33, twice, f23)
scatter(f33, back, f23); scatter(f33, past, f23); scatter(f33, none, f03); scatter(f33, one, f3)
scatter(f33, column, f23); scatter(f33, pair, f33 * 9); index_put(f23, [pair], f13)
index_put(f23, [pair, first], f2); index_put(f23, [column, back], f1); index_put(f23, [pair], f21)
index_put(f23, [none], f3); index_put(f23, [twice], f23); index_put(f32, [bits], f)
index_put(f32, [bits], f1); index_put(f32, [bits], f2); index_put(f23, [pair], f22)
index_put(f32, [bit], f); roll(f23, 1); roll(f23, -7, 1); roll(f23, [1, 1], [1, -1])
roll(f23, three, 0); roll(f03, 1, 0); roll(f20, 1); roll(f, 1)

f5[-9:9]; f5[3:1]; f5[minus]; f5[three]; f3[three]; f5[::-1]; f5[3:0:-2]; f5[9:-9:-2]; f5[-9::-1]
f5[:-1:-1]; f5[three:minus:-1]; f5[three::-1]; f0[::-1]; f23[-1, ::2]; f23[None, ..., 1]
f23[pair, back]; f23[:, pair]; f5[-2:-9]; f5[-1:0]; f5[-3:0]; slice(f5, [0], [-1], [0])
slice(f23, [-1], [1], [9]); strided_slice(f5, [0], [3], [-1], [-1])
strided_slice(f5, [0], [-1], [-6], [-1]); strided_slice(f5, [0], [-1], [0], [1])
strided_slice(f5, [0], [-1], [0], [2]); strided_slice(f5, [0], [-9], [9], [2])
strided_slice(f5, [0], [1], [3], [-1]); strided_slice(f5, [0], [-9], [-19], [-1])
strided_slice(f5, [0], [-2], [-1], [-1]); shape(f23)[-1]; shape(f23)[0:9]; shape(f23)[1:1]; shape(f)
shape(f23)[minus]; put(f33, S[1:], f13); put(f33, S[:, :2], f31); put(f33, S[:], f1)
put(f33, S[1], f13); put(f33, S[-1], 9.0); put(f33, S[minus], f3); put(f33, S[three], f3)
put(f33, S[::-1], f33); put(f33, S[::2, ::-2], f12); put(f33, S[2:1], f13); put(f33, S[1:], f33)
put(f33, S[:, 1], f1); put(f33, S[:1], f23); put(f33, S[...], f13); put(f5, S[3:-1:-1], 9.0)
put(f5, S[9:-9:-2], f3); put(f5, S[-9::-1], 9.0); put(ints, S[:2], 2.5); put(longs, S[1], 2**53 + 1)
put(f33, S[0], f23); put(f03, S[:, 1], 9.0); put(f33, S[:, one:], f21[:1]); put(f33, S[pair], f13)

reshape(f23, [0, -1, 1]); reshape(f23, inferred); reshape(f23, copied); reshape(f23, [minus, 2])
reshape(f23, [zero, -1]); reshape(f03, [3, 0]); reshape(f03, [0, 3]); reshape(f03, [-1, 3])
reshape(f20, [0, 5]); reshape(f03, [0, -1]); reshape(f1, []); reshape(f, [-1])
reshape(f23, [4, -1]); reshape(f20, [zero, three]); reshape(f20, [0, 0, 0])
reshape(f23, [minus, zero]); flatten(f); flatten(f234, 1); flatten(f03); flatten(f234, -3, -2)
numel(f); numel(f03); squeeze(f13); squeeze(f23); squeeze(f13, 0); squeeze(f13, [0, -2])
squeeze(f23, 0); squeeze(f, 0); squeeze(f23[:1]); unsqueeze(f23, [0, 0]); unsqueeze(f23, [-1, 1])
unsqueeze(f23, [2, 0, -2]); unsqueeze(f, -1); transpose(f234, [-1, 0, 1]); transpose(f, [])
flip(f23, [-1, 0]); flip(f23, []); flip(f03, 0); flip(f23, [1, -1]); tile(f23, [2])
tile(f3, [2, 2]); tile(f, [2]); tile(f23, [0, 1]); tile(f23, size); tile(f03, [2, 2]); tile(f, [])
repeat_interleave(f23, 2); repeat_interleave(f23, 2, -1); repeat_interleave(f03, 2, 0)
repeat_interleave(f23, 2, 1, output_size=6); repeat_interleave(f23, 2, 1, output_size=5)
concat([f23, f03]); concat([f23, f21], -1); concat([f23, f13], 1); concat([f23, f03], 1)
stack([f, f]); stack([f23, f23], -1); stack([f13, f23]); stack([f0, f0], 1); split(f34, 2, -1)
split(f34, [1, -1, 0], 1); split(f34, [one, -1], 1); split(f34, [one, minus], 1)
split(f34, [one, one], 1); split(f34, [three, three], 1); split(f34, 2); split(f03, 3, 1)
unbind(f23.reshape([2, 3]), -1); unstack(f23, 0, 2); unstack(f3, num=3); listed([f23, f23 * 2], one)
listed([f23], three); listed([f23, f32], zero); triu(f234, 1); tril(f234, -1); triu(f23, -9)
tril(odd.reshape([3, 3])); triu(f03); tril(bits13)

ops.prelu(f223, f123, 'NCHW', 'element'); ops.prelu(f23, f1, 'NCHW', 'channel')
ops.swiglu(f23, f13); clip(f23, 2, 1); clip(f23, f, -f); clip(f23, 2, f); clip(f23, 1, f)
index_sample(f23, column - 1); index_sample(f23, row); F.one_hot(past, 3); F.one_hot(back, 3)
F.one_hot(pair, three); F.softmax_with_cross_entropy(f23, column + 2); topk(f23, 4)
F.softmax_with_cross_entropy(f23, column + 2, ignore_index=3); topk(f23, three, 0); topk(f23, three)
F.pad(f123, [3, 0], 'reflect'); F.pad(f123, [0, 7], 'reflect'); F.pad(f123, [2, 2], 'reflect')
floor_divide(ints, ints); remainder(ints, ints); floor_divide(s8, s8 * 0 - 1)
arange(zero, three, zero); arange(three, zero, minus); F.interpolate(f20[None, None], [2, 2])
"""


def put(x, index, value):
    return paddle.static.setitem(x.clone(), index, value)


def listed(members, index):
    array = paddle.tensor.create_array("float32")
    for place, member in enumerate(members):
        paddle.tensor.array_write(member, paddle.full([1], place, "int64"), array)
    return paddle.tensor.array_read(array, index.reshape([1]))


NAMES = vars(paddle) | {"F": paddle.nn.functional, "S": np.s_, "ops": paddle._C_ops}
NAMES |= {"put": put, "listed": listed}


def encoded(array):
    return [str(array.dtype), array.shape, array.ravel().tolist()]


def record(case, dynamic, path):
    """Returns None if Paddle does not save such a program."""
    code = compile(case, case, "eval")
    feed = {name: np.asarray(INPUTS[name]) for name in code.co_names if name in INPUTS}
    program, executor = paddle.static.Program(), paddle.static.Executor("cpu")
    try:
        with paddle.static.program_guard(program, paddle.static.Program()):
            inputs = {
                name: paddle.static.data(name, [-1] * x.ndim if dynamic else x.shape, x.dtype)
                for name, x in feed.items()
            }
            results = paddle.utils.flatten(eval(code, NAMES | inputs))
            paddle.static.save_inference_model(path, [*inputs.values()], results, executor)
    except Exception:
        return None
    saved, _, fetched = paddle.static.load_inference_model(path, executor)
    try:
        outputs = [*map(encoded, executor.run(saved, feed, fetched))]
    except Exception:
        outputs = None
    inputs = {name: encoded(x) for name, x in feed.items()}
    return {"program": Path(f"{path}.json").read_text(), "inputs": inputs, "outputs": outputs}


if __name__ == "__main__":
    paddle.enable_static()
    records = {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in filter(None, CASES.replace("; ", "\n").splitlines()):
            for dynamic in False, True:
                if found := record(case, dynamic, f"{scratch}/case"):
                    records[case + " with ?" * dynamic] = found
    packed = gzip.compress(json.dumps(records).encode(), mtime=0)
    Path(__file__).with_name("edges.json.gz").write_bytes(packed)
    os._exit(0)  # Paddle can hang in an ordinary exit
