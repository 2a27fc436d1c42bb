"""`tile` and the passes down to branches, on random loop nests with awkward maps and bodies."""

import re
from itertools import product
from random import Random

import numpy as np
import pytest
from random_programs import upstream

import pyir_opt
from pyir_opt.plugins import read_pipeline

INDICES = [
    *["{a}"] * 5,
    *("{a} + {b}", "{a} * 2 + {b} * 3", "{a} + 2", "1", "6 - {a}", "{a} - {b} + 6"),
    *("{a} floordiv 2", "{a} mod 2", "({a} + 1) floordiv 2 + {b}", "({a} + {b}) mod 3"),
    *("{a} ceildiv 3", "({a} floordiv 2) * 3 + {a} mod 2"),
]
UPDATES = {
    "sum": ["%new = arith.addi %old, %term : i64"],
    "last": ["%new = arith.addi %term, %term : i64"],
    "hash": ["%more = arith.muli %old, %three : i64", "%new = arith.xori %more, %term : i64"],
    "difference": ["%new = arith.subi %term, %old : i64"],
}
TO_BRANCHES = "convert-linalg-to-loops,lower-affine,convert-scf-to-cf"


def random_nest(random, kind):
    """Returns a program of one `linalg.generic`, and its arguments."""
    extents = [random.randint(1, 7) for _ in range(random.randint(1, 3))]
    dims = [f"d{loop}" for loop in range(len(extents))]

    def index():
        return random.choice(INDICES).format(a=random.choice(dims), b=random.choice(dims))

    def output():
        some = random.sample(dims, random.randint(0, len(dims)))
        return [*some, *[index()] * (random.random() < 0.2)]

    maps = [random.sample(dims, len(dims)), [index() for _ in range(random.randint(0, 2))]]
    maps += [output() for _ in range(random.randint(1, 2))]
    maps = [f"affine_map<({', '.join(dims)}) -> ({', '.join(results)})>" for results in maps]
    types, arrays = [], []
    for map in maps:
        reached = [pyir_opt.parse_attribute(map).evaluate(at) for at in product(*_ranges(extents))]
        shape = [max(axis) + 1 for axis in zip(*reached, strict=True)]
        spelled = "".join(f"{'?' if random.random() < 0.3 else n}x" for n in shape)
        types.append(f"{kind}<{spelled}i64>")
        arrays.append(np.random.default_rng(random.getrandbits(32)).integers(-99, 99, shape))
    outputs = range(2, len(maps))
    body = ["%term0 = arith.muli %x0, %x1 : i64"]
    for loop in range(len(dims)):
        body += [
            f"%at{loop} = linalg.index {loop} : index",
            f"%n{loop} = arith.index_cast %at{loop} : index to i64",
            f"%m{loop} = arith.muli %term{loop}, %three : i64",
            f"%term{loop + 1} = arith.addi %m{loop}, %n{loop} : i64",
        ]
    for i in outputs:
        update = "\n".join(random.choice(list(UPDATES.values())))
        update = update.replace("%old", f"%x{i}").replace("%term", f"%term{len(dims)}")
        body.append(re.sub("%(new|more)", rf"%\g<1>{i}", update))

    def listed(template, positions):
        return ", ".join(template.format(i=i, type=types[i]) for i in positions)

    every, results = range(len(maps)), listed("{type}", outputs)
    is_tensor = kind == "tensor"
    iterators = ", ".join(['"reduction"'] * len(dims))
    statements = "\n".join(body)
    text = f"""
    func.func @main({listed("%a{i}: {type}", every)}) -> ({results}) {{
      %three = arith.constant 3 : i64
      {f"{listed('%r{i}', outputs)} = " * is_tensor}linalg.generic
        {{indexing_maps = [{", ".join(maps)}], iterator_types = [{iterators}]}}
        ins(%a0, %a1 : {types[0]}, {types[1]}) outs({listed("%a{i}", outputs)} : {results}) {{
      ^bb0({listed("%x{i}: i64", every)}):
        {statements}
        linalg.yield {listed("%new{i}", outputs)} : {listed("i64", outputs)}
      }} {f"-> ({results})" * is_tensor}
      return {listed("%r{i}" if is_tensor else "%a{i}", outputs)} : {results}
    }}"""
    return text, arrays


def _ranges(extents):
    return [range(extent) for extent in extents]


def random_tiling(random):
    return f"tile{{sizes={','.join(str(random.randint(0, 4)) for _ in range(4))}}}"


def after(text, pipeline):
    module = pyir_opt.parse(text)
    pyir_opt.run_pipeline(module, pipeline)
    return pyir_opt.to_text(module)


def results_of(text, arrays):
    return [one.tolist() for one in pyir_opt.interpret(pyir_opt.parse(text), *arrays)]


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_tiles_and_branches_keep_the_results(kind, request):
    count, tiled = request.config.getoption("--programs") // 2, 0
    for seed in range(count):
        random = Random(seed)
        text, arrays = random_nest(random, kind)
        expected = results_of(text, arrays)
        text = after(text, random_tiling(random))
        tiled += "scf.for" in text
        for pipeline in (random_tiling(random), TO_BRANCHES if kind == "memref" else "optimize"):
            assert results_of(text, arrays) == expected, text
            text = after(text, pipeline)
        assert results_of(text, arrays) == expected, text
    assert tiled >= count // 3


@pytest.mark.skipif(not upstream.MLIR_OPT, reason="needs mlir-opt-22")
def test_mlir_bufferizes_the_tiles():
    for seed in range(10):
        random = Random(seed)
        text = after(random_nest(random, "tensor")[0], random_tiling(random))
        assert not upstream.why_not_bufferized(text), text


def test_rounding_is_declared_just_where_the_order_changes():
    shape = (3, 1, 2, 3)
    module = pyir_opt.parse("""
    func.func @main(%x: tensor<3x1x2x3xf32>, %s: tensor<f32>) -> tensor<f32> {
      %r = linalg.reduce { arith.addf } ins(%x : tensor<3x1x2x3xf32>) outs(%s : tensor<f32>)
        dimensions = [0, 1, 2, 3]
      return %r : tensor<f32>
    }""")
    points = list(product(*_ranges(shape)))
    for sizes in product(range(4), repeat=4):

        def tile_of(point, sizes=sizes):
            return [at // (size or 99) for at, size in zip(point, sizes, strict=True)]

        (step,) = read_pipeline(f"tile{{sizes={','.join(map(str, sizes))}}}")
        assert bool(step.rounding_targets(module)) == (sorted(points, key=tile_of) != points)
