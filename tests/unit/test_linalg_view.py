"""What `linalg.structured` says of an op, and the values of the ops that are not structured."""

import numpy as np
import pytest

from pyir_opt.dialects import find_dialect, linalg
from pyir_opt.dialects.numeric import Undefined
from pyir_opt.ir import Source, ignored_operands, verify, written_operands
from pyir_opt.syntax import parse_module


def first_op(args, text):
    source = Source(f"func.func @f({args}) {{ {text} return }}", "test")
    module = parse_module(source, find_dialect, False)
    verify(module)
    return module.body.first.body.first


def generic(maps, iterators, shapes, body):
    types = [f"tensor<{shape}xf32>" for shape in shapes]
    names = [f"%t{i}" for i in range(len(types))]
    maps = ", ".join(f"affine_map<(i, j) -> ({map})>" for map in maps)
    kinds = ", ".join({"p": '"parallel"', "r": '"reduction"'}[kind] for kind in iterators)
    args = ", ".join([*["%a: f32", "%b: f32"][: len(types) - 1], "%out: f32"])
    return first_op(
        ", ".join(map(": ".join, zip(names, types, strict=True))),
        f"""%0 = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
            ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]})
            {{ ^bb0({args}): {body} }} -> {types[-1]}""",
    )


@pytest.mark.parametrize(
    ("input", "init_map", "init", "iterators", "yielded", "ignored"),
    [
        ("2x3", "j, i", "3x2", "pp", "%a", True),
        ("?x?", "i, j", "?x?", "pp", "%a", True),
        ("2x3", "i, j", "2x3", "pp", "%out", False),
        ("2x3", "i, 0", "2x1", "pr", "%a", True),
        ("2x3", "i, 0", "2x2", "pr", "%a", False),
        ("2x3", "i, 0", "2x?", "pr", "%a", False),
        ("2x3", "i, i", "2x2", "pp", "%a", False),
        ("2x3", "i + j", "4", "pp", "%a", False),
        ("?x0", "i", "2", "pr", "%a", False),
        ("2x?", "i", "2", "pr", "%a", False),
    ],
)
def test_an_init_is_ignored_only_if_surely_overwritten(
    input, init_map, init, iterators, yielded, ignored
):
    op = generic(["i, j", init_map], iterators, [input, init], f"linalg.yield {yielded} : f32")
    assert list(ignored_operands(op)) == [1] * ignored
    assert list(written_operands(op)) == [1]


def test_a_memref_is_never_ignored():
    op = first_op(
        "%x: f32, %m: memref<2xf32>", "linalg.fill ins(%x : f32) outs(%m : memref<2xf32>)"
    )
    assert not ignored_operands(op)
    assert not linalg.structured(op).on_tensors


def test_extents_come_from_any_operand_that_knows_them():
    view = linalg.structured(generic(["j, i", "i"], "pr", ["?x?", "4"], "linalg.yield %a : f32"))
    assert (view.extents, view.bounds, view.reductions) == ((4, None), ((0, 1), (0, 0)), (1,))


@pytest.mark.parametrize(
    ("maps", "total", "contraction", "convolution"),
    [
        (["i, j", "j", "i"], "addf", True, False),
        (["i, j", "j", "i"], "maximumf", False, False),
        (["i, j", "i, j", "i"], "addf", False, False),
        (["i + j", "j", "i"], "addf", False, True),
    ],
)
def test_families_are_recognised_in_a_generic(maps, total, contraction, convolution):
    body = f"%p = arith.mulf %b, %a : f32 %s = arith.{total} %p, %out : f32 linalg.yield %s : f32"
    shapes = ["?x?" if "," in map else "?" for map in maps]
    view = linalg.structured(generic(maps, "pr", shapes, body))
    assert (view.is_contraction, view.is_convolution) == (contraction, convolution)


def test_softmax_survives_large_inputs():
    type = "tensor<1x2xf32>"
    op = first_op(
        f"%x: {type}", f"linalg.softmax dimension(1) ins(%x : {type}) outs(%x : {type}) -> {type}"
    )
    x = np.array([[1000, 1000]], np.float32)
    assert op.defn.meaning(op, x, x)[0].tolist() == [[0.5, 0.5]]


def test_pack_pads_and_unpack_undoes_it():
    plain, packed = "tensor<2x3xi64>", "tensor<2x2x2xi64>"
    tiling = "outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [2]"
    pack = first_op(
        f"%a: {plain}, %b: {packed}, %p: i64",
        f"""linalg.pack %a padding_value(%p : i64) {tiling} into %b : {plain} -> {packed}
            linalg.unpack %b {tiling} into %a : {packed} -> {plain}""",
    )
    x = np.arange(6).reshape(2, 3)
    tiles = linalg.pack.meaning(pack, x, np.zeros((2, 2, 2), int), np.array(-1))
    assert tiles.tolist() == [[[0, 1], [3, 4]], [[2, -1], [5, -1]]]
    assert linalg.unpack.meaning(pack.next, tiles, x * 0).tolist() == x.tolist()
    with pytest.raises(Undefined):
        linalg.unpack.meaning(pack.next, tiles, x.T)
