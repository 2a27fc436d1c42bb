"""What is printed reads back as the same IR."""

import random

import pytest
from attribute_strategies import attributes, locations, types
from hypothesis import given
from hypothesis import strategies as st
from random_programs import LEVELS, generate

import pyir_opt
from pyir_opt import ir
from pyir_opt.dialects import numeric


def reread(module, **options):
    return pyir_opt.parse(pyir_opt.to_text(module, **options), allow_unregistered=True)


@given(attributes)
def test_attribute(attr):
    module = pyir_opt.parse("")
    module.attrs = ir.DictAttr.of({"a.b": attr})
    assert reread(module).attrs.by_name["a.b"] is attr


@st.composite
def regions(draw, visible, depth):
    """Blocks of unknown ops, whose values have clashing names or none."""
    value_names = st.sampled_from(["", "%0", "%1", "%x", "%x_1", "%x#1", "%arg"])
    blocks = [ir.Block(draw(st.lists(types, max_size=2))) for _ in range(draw(st.integers(1, 2)))]
    for block in blocks:
        usable = [*visible, *block.args]
        for _ in range(draw(st.integers(1, 3))):
            op = ir.Operation(
                ir.unknown_op("foo.op"),
                draw(st.lists(st.sampled_from(usable), max_size=3)) if usable else [],
                draw(st.lists(st.sampled_from([ir.I32, ir.F32]), max_size=3)),
                regions=draw(st.lists(regions(usable, depth - 1), max_size=1)) if depth else [],
                origin=ir.Origin(written=draw(locations)),
            )
            usable = [*usable, *block.append(op).results]
        block.last.successors = tuple(blocks[1:])
        for value in usable[len(visible) :]:
            value.name = draw(value_names)
    return ir.Region(*blocks)


def structure(root):
    """Everything about the ops but their values' names."""
    ops = root.walk()[1:]
    blocks = [block for op in ops for region in op.regions for block in region.blocks]
    values = [value for op in ops for value in op.results]
    values += [arg for block in blocks for arg in block.args]
    return [value.type for value in values], [
        (
            [values.index(value) for value in op.operands],
            [blocks.index(block) for block in op.successors],
            op.origin.location(),
        )
        for op in ops
    ]


@pytest.mark.parametrize("generic", [False, True])
@given(regions([], depth=2))
def test_module(generic, region):
    module = pyir_opt.parse("")
    module.body.append(ir.Operation(ir.unknown_op("foo.holder"), regions=[region]))
    assert structure(reread(module, generic=generic, locations=True)) == structure(module)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("level", LEVELS)
def test_program(level, generic):
    for seed in range(15):
        module = pyir_opt.parse(generate(random.Random(seed), level).text)
        again = reread(module, generic=generic, locations=True)
        assert structure(again) == structure(module)
        assert [(op.defn, op.attrs) for op in again.walk()] == [
            (op.defn, op.attrs) for op in module.walk()
        ]


@pytest.mark.parametrize("generic", [False, True])
def test_long_weights_come_back_in_their_places(generic):
    first, second, blob = (random.Random(n).randbytes(1 << 14).hex().upper() for n in range(3))
    literals = [f'dense<"0x{digits}">' for digits in (first, second, first)] + ["dense_resource<w>"]
    text = "".join(f"arith.constant {literal} : tensor<4096xf32>\n" for literal in literals)
    text += f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{blob}" }} }} #-}}'
    printed = pyir_opt.to_text(pyir_opt.parse(text), generic=generic)
    assert printed.isascii()
    found = [piece.partition('"')[0] for piece in printed.split('"0x')[1:]]
    assert found == [first, second, first, f"04000000{blob}"]


def test_optimize_decodes_no_weight(monkeypatch):
    def refuse(*args):
        raise AssertionError("a weight was decoded")

    monkeypatch.setattr(ir.Resource, "data", refuse)
    monkeypatch.setattr(ir.DenseAttr, "_stored", refuse)
    monkeypatch.setattr(numeric, "_decode", refuse)
    digits, type = random.Random(0).randbytes(4 * 64 * 64).hex().upper(), "tensor<64x64xf32>"
    module = pyir_opt.parse(f"""
        func.func @main(%x: {type}) -> {type} {{
          %a = arith.constant dense<"0x{digits}"> : {type}
          %b = arith.constant dense_resource<b> : {type}
          %t = nn.transpose %a, perm = [1, 0] : {type}
          %y = nn.matmul %x, %t : {type}
          %z = nn.add %y, %b : {type}
          return %z : {type}
        }}
        {{-# dialect_resources: {{ builtin: {{ b: "0x04000000{digits}" }} }} #-}}""")
    pyir_opt.run_pipeline(module, "optimize,lower,optimize")
    assert pyir_opt.to_text(module).count(digits) == 2
