"""`fold-batch-norm` and `merge-products` on random layers, and on weights that are blobs.

Every number is a small integer or a power of two, so even a pass that reassociates must give
equal results. Extents are often equal, so that types cannot hide a wrong axis.
"""

import math
from random import Random

import numpy as np
import pytest

import pyir_opt
from pyir_opt.ir import Resource


def tensor(shape):
    return f"tensor<{''.join(f'{n}x' for n in shape)}f32>"


class Writer:
    """Writes a function. A value is its name with its shape."""

    def __init__(self, seed):
        self.random, self.lines = Random(seed), []

    def op(self, text, shape):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}", list(shape)

    def array(self, shape, numbers=(-3, -2, -1, 1, 2, 3)):
        return np.float32(self.random.choices(numbers, k=math.prod(shape))).reshape(shape)

    def constant(self, shape, numbers=(-2, -0.5, 0.5, 2, 4)):
        text = self.array(shape, numbers).tolist()
        return self.op(f"arith.constant dense<{text}> : {tensor(shape)}", shape)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def generic(self, extents, inputs, written, body, init=None):
        """`inputs` pairs each value with its loops. The body gives `%r` from `%a0` and so on."""
        shape, loops = [extents[loop] for loop in written], ", ".join(extents)
        init = init or self.op(f"tensor.empty() : {tensor(shape)}", shape)
        read = [*(axes for _, axes in inputs), written]
        maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(axes)})>" for axes in read)
        kinds = ", ".join('"parallel"' if loop in written else '"reduction"' for loop in extents)
        names = ", ".join(name for (name, _), _ in inputs)
        types = ", ".join(tensor(shape) for (_, shape), _ in inputs)
        args = ", ".join(f"%a{i}: f32" for i in range(len(read)))
        return self.op(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" ins({names} : {types}) outs({init[0]} : {tensor(shape)})"
            f" {{ ^bb0({args}): {body} linalg.yield %r : f32 }} -> {tensor(shape)}",
            shape,
        )

    def broadcast_constant(self, extents, axes, stored):
        source = self.constant([extents[loop] for loop in stored])
        own = {loop: extents[loop] for loop in axes}
        return self.generic(own, [(source, stored)], axes, "%r = arith.negf %a0 : f32")

    def product(self, extents, x, read, written, is_swapped):
        """The loops are a batch `b`, rows `m`, columns `n` and `o`, and a sum `k`."""
        axes = self.shuffled("bnok")
        stored = self.shuffled(self.random.choice(["bnok", "nok", "nok"]))
        inputs = [(x, read), (self.broadcast_constant(extents, axes, stored), axes)]
        start = self.broadcast_constant(extents, written, self.random.choice(["", "", "n", "m"]))
        body = "%t = arith.mulf %a0, %a1 : f32 %r = arith.addf %a2, %t : f32"
        return self.generic(extents, inputs[::-1] if is_swapped else inputs, written, body, start)

    def step(self, value):
        """Combines the value with a constant along some of its axes, and perhaps transposes it."""
        extents = {f"d{axis}": extent for axis, extent in enumerate(value[1])}
        axes = self.shuffled(extents)[: self.random.choice([0, 1, 1, 2])]
        inputs = [(value, list(extents)), (self.constant([extents[loop] for loop in axes]), axes)]
        work = ["mulf %a0, %a1", "divf %a0, %a1", "addf %a1, %a0", "subf %a1, %a0", "subf %a0, %a1"]
        body = f"%r = arith.{self.random.choice(work)} : f32"
        return self.generic(extents, inputs, self.shuffled(extents), body)

    def collapse(self, value):
        name, shape = value
        if len(shape) < 2:
            return value
        at = self.random.randrange(len(shape) - 1)
        groups = [[i, i + 1] if i == at else [i] for i in range(len(shape)) if i != at + 1]
        new = [math.prod(shape[i] for i in group) for group in groups]
        text = f"tensor.collapse_shape {name} {groups} : {tensor(shape)} into {tensor(new)}"
        return self.op(text, new)

    def function(self, x, results):
        names = ", ".join(name for name, _ in results)
        types = ", ".join(tensor(shape) for _, shape in results)
        body = "\n".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @main({x[0]}: {tensor(x[1])}) -> ({types}) {{\n{body}\n}}"


def random_layers(seed):
    """Returns a program of three products of one input, each with a chain, and an input for it."""
    w = Writer(seed)
    extents = {loop: w.random.choice([1, 2, 2, 2, 3]) for loop in w.shuffled("bmnok")}
    read, written, is_swapped = w.shuffled("bmk"), w.shuffled("bmno"), w.random.random() < 0.3
    x, results = ("%x", [extents[loop] for loop in read]), []
    for _ in range(3):
        if w.random.random() < 0.3:
            extents["n"] = w.random.randint(1, 3)
        value = w.product(extents, x, read, written, is_swapped)
        for _ in range(w.random.randint(1, 4)):
            value = w.step(w.collapse(value) if w.random.random() < 0.25 else value)
        results.append(value)
    return w.function(x, results), w.array(x[1])


@pytest.mark.parametrize("before", ["", "fuse,", "optimize,"])
@pytest.mark.parametrize("name", ["fold-batch-norm", "merge-products"])
def test_random_layers_keep_their_results(name, before):
    changed = 0
    for seed in range(12):
        text, x = random_layers(seed)
        module = pyir_opt.parse(text)
        expected = pyir_opt.interpret(module, x)
        pyir_opt.run_pipeline(module, f"{before}dce")
        unchanged = pyir_opt.to_text(module)
        pyir_opt.run_pipeline(module, name)
        changed += pyir_opt.to_text(module) != unchanged
        for actual, wanted in zip(pyir_opt.interpret(module, x), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, f"seed {seed}")
    assert changed


def with_blobs(body):
    """A function of `%x` in which `%a`, `%b` and `%c` are blobs, and `%y` is the result."""
    type = tensor([32, 32])
    data = {
        key: np.arange(i, i + 1024, dtype="f4").tobytes().hex() for i, key in enumerate("abc", 1)
    }
    constants = "".join(f"%{key} = arith.constant dense_resource<{key}> : {type}\n" for key in data)
    ops = "".join(f"{line} : {type}\n" for line in body)
    blobs = ", ".join(f'{key}: "0x04000000{digits}"' for key, digits in data.items())
    return (
        f"func.func @main(%x: {type}) -> {type} {{\n{constants}{ops}return %y : {type}\n}}\n"
        f"{{-# dialect_resources: {{ builtin: {{ {blobs} }} }} #-}}"
    )


@pytest.mark.parametrize(
    ("name", "second", "changed"),
    [
        ("fold-batch-norm", "%q = nn.scale %p, scale = 2.0", {"a"}),
        ("merge-products", "%u = nn.matmul %x, %b : tensor<32x32xf32> %q = nn.add %p, %u", {*"ab"}),
    ],
)
def test_only_the_blobs_that_change_are_decoded(name, second, changed, monkeypatch):
    module = pyir_opt.parse(with_blobs(["%p = nn.matmul %x, %a", second, "%y = nn.matmul %q, %c"]))
    decoded, data = set(), Resource.data
    with monkeypatch.context() as patch:
        patch.setattr(Resource, "data", lambda blob: decoded.add(blob.key) or data(blob))
        pyir_opt.run_pipeline(module, name)
    assert decoded == changed
    text = pyir_opt.to_text(module)
    assert "dense_resource<weight_" in text
    assert "dense_resource<a>" not in text
