"""Groups, on random programs that are dense in what they must get right: rows and their axes."""

import math
import re
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from commands import needs_mlir_opt
from random_programs import checks, upstream

import pyir_opt
from pyir_opt.transforms.groups.graph import MOST_MEMBERS

UNKNOWNS = {"b": 2, "s": 3}
"""An extent is a tuple of factors, each a number or one of these."""


def size_of(extent):
    return math.prod(UNKNOWNS.get(factor, factor) for factor in extent)


def type_of(shape):
    written = ["?" if UNKNOWNS.keys() & set(extent) else size_of(extent) for extent in shape]
    return f"tensor<{''.join(f'{n}x' for n in written)}f32>"


class Writer:
    """Each step adds an op or two after the value `x`, and gives the last result."""

    def __init__(self, random):
        self.random = random
        self.lines, self.shapes = [], {}
        factors = [2, 2, 3, *(UNKNOWNS if random.random() < 0.5 else [1])]
        self.arguments = [self.argument([(n,) for n in random.sample(factors, 2)] + [(2, 2)])]

    def argument(self, shape):
        self.shapes[name := f"%v{len(self.shapes)}"] = shape
        return name

    def op(self, text, shape):
        self.lines.append(f"{(name := self.argument(shape))} = nn.{text} : {type_of(shape)}")
        return name

    def unary(self, x):
        name = self.random.choice(["tanh", "neg", "sigmoid", "abs"])
        return self.op(f"{name} {x}", self.shapes[x])

    def binary(self, x):
        def fits(shape):
            pairs = zip(reversed(shape), reversed(self.shapes[x]), strict=False)
            return len(shape) <= len(self.shapes[x]) and all(a in (b, (1,)) for a, b in pairs)

        other = self.random.choice([name for name, shape in self.shapes.items() if fits(shape)])
        return self.op(f"{self.random.choice(['add', 'sub', 'mul'])} {x}, {other}", self.shapes[x])

    def weight(self, x):
        shape = [
            (1,) if "?" in type_of([n]) or self.random.random() < 0.5 else n for n in self.shapes[x]
        ]
        self.arguments.append(w := self.argument(shape))
        return self.op(f"mul {x}, {self.random.choice([w, self.unary(w)])}", self.shapes[x])

    def axis(self, x):
        return self.random.choice([-1, -1, -1, self.random.randrange(len(self.shapes[x]))])

    def statistic(self, x):
        shape, axis = list(self.shapes[x]), self.axis(x)
        shape[axis] = (1,)
        name = self.random.choice(["reduce_sum", "reduce_mean", "reduce_max"])
        each = self.op(f"{name} {x}, axes = [{axis}], keepdim", shape)
        return self.op(f"sub {x}, {self.random.choice([each, self.unary(each)])}", self.shapes[x])

    def composite(self, x):
        name = self.random.choice(["softmax", "log_softmax", "layer_norm"])
        return self.op(f"{name} {x}, axis = {self.axis(x)}", self.shapes[x])

    def triangle(self, x):
        return self.op(f"tril {x}", self.shapes[x]) if len(self.shapes[x]) > 1 else x

    def transpose(self, x):
        perm = self.random.sample(range(len(self.shapes[x])), len(self.shapes[x]))
        return self.op(f"transpose {x}, perm = {perm}", [self.shapes[x][axis] for axis in perm])

    def reshape(self, x):
        factors = [factor for extent in self.shapes[x] for factor in extent]
        cuts = sorted(self.random.sample(range(1, len(factors)), min(2, len(factors) - 1)))
        shape = [tuple(factors[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        sizes = [self.size(x, axis, extent) for axis, extent in enumerate(shape)]
        return (
            self.op(f"reshape {x}, shape = [{', '.join(sizes)}]", shape)
            if sizes.count("-1") < 2
            else x
        )

    def size(self, x, axis, extent):
        if "?" not in type_of([extent]):
            return str(size_of(extent))
        return "keep" if self.shapes[x][axis : axis + 1] == [extent] else "-1"

    def rotate(self, x):
        *outer, last = self.shapes[x]
        if last != (2, 2):
            return x
        low, high = (
            self.op(f"slice {x}, axes = [-1], starts = [{i}], ends = [{i + 2}]", [*outer, (2,)])
            for i in (0, 2)
        )
        return self.op(f"concat {self.unary(high)}, {low}, axis = -1", self.shapes[x])

    def barrier(self, x):
        return self.op(f"flip {x}, axes = [0]", self.shapes[x])


_STEPS = """
    unary binary binary weight statistic statistic composite triangle transpose reshape reshape
    rotate barrier
"""


def generate(seed):
    writer = Writer(random := Random(seed))
    values = list(writer.arguments)
    for _ in range(random.randint(3, 9)):
        x = values[-1] if random.random() < 0.8 else random.choice(values)
        values.append(getattr(writer, random.choice(_STEPS.split()))(x))
    results = [values[-1], *random.sample(values, random.randint(0, 2))]
    types = ", ".join(type_of(writer.shapes[name]) for name in results)
    signature = ", ".join(f"{name}: {type_of(writer.shapes[name])}" for name in writer.arguments)
    body = "\n".join([*writer.lines, f"return {', '.join(results)} : {types}"])
    numbers = np.random.default_rng(seed)
    shapes = [list(map(size_of, writer.shapes[name])) for name in writer.arguments]
    arrays = [numbers.standard_normal(shape, np.float32) for shape in shapes]
    text = f"func.func @main({signature}) -> ({types}) {{\n{body}\n}}"
    return SimpleNamespace(text=text, runs=[arrays])


def after(text, pipeline):
    module = pyir_opt.parse(text)
    pyir_opt.run_pipeline(module, pipeline)
    return pyir_opt.to_text(module)


@pytest.fixture
def programs(request):
    first, count = map(request.config.getoption, ["--programs-seed", "--programs"])
    return list(map(generate, range(first, first + count)))


@pytest.mark.parametrize("before", ["dce", "inplace", "lower", "lower,fuse,inplace"])
def test_groups_and_their_loops_keep_every_bit(programs, before):
    for program in programs:
        checks.check_pipeline(program, f"{before},fuse-groups,inplace,lower")


@pytest.mark.parametrize("before", ["dce", "lower"])
def test_a_second_run_changes_nothing(programs, before):
    for program in programs:
        once = after(program.text, f"{before},fuse-groups")
        assert after(once, "fuse-groups") == once


def test_inplace_first_costs_no_group(programs):
    for program in programs:
        plain, in_place = (after(program.text, f"dce,{one}fuse") for one in ("", "inplace,"))
        assert in_place.count("nn.group") == plain.count("nn.group")


@needs_mlir_opt
def test_upstream_bufferizes_the_loops(programs):
    for program in programs[: len(programs) // 4]:
        assert not upstream.why_not_bufferized(after(program.text, "fuse-groups,lower"))


def chain(length, also=""):
    ops = [f"%v{i + 1} = nn.neg %v{i} : !x" for i in range(length)]
    return "\n".join(["!x = tensor<4x4xf32>", "func.func @main(%v0: !x) -> !x {", *ops, also])


def test_a_long_chain_is_cut_into_full_groups():
    text = after(chain(3 * MOST_MEMBERS, f"return %v{3 * MOST_MEMBERS} : !x }}"), "fuse-groups")
    groups = re.findall(r"(?s)nn\.group.*?nn\.yield", text)
    assert [group.count("nn.neg") for group in groups] == [MOST_MEMBERS] * 3


def test_the_search_for_a_cycle_is_bounded():
    flips = [f"%w{i + 1} = nn.flip %w{i}, axes = [0] : !x" for i in range(600)]
    lines = ["%w0 = nn.flip %v1, axes = [0] : !x", *flips, "%y = nn.add %v1, %w600 : !x"]
    assert "nn.group" not in after(chain(1, "\n".join([*lines, "return %y : !x }"])), "fuse-groups")
