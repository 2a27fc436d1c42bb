"""Reading constants as arrays, and making constants of arrays."""

import numpy as np
import pytest

import pyir_opt
from pyir_opt.ir import F16, F32, I1, INDEX, DenseAttr, ResourceAttr, TensorType, constant_of
from pyir_opt.ir.builder import Builder
from pyir_opt.transforms.weights import build_weight, is_weight, read_weight, weight_attr

BLOBS = '{-# dialect_resources: { builtin: { w: "0x040000000000803F00000040" } } #-}'


def module_with(constant):
    return pyir_opt.parse(f"%w = arith.constant {constant}\n{BLOBS}")


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("dense<[1.0, 2.0]> : tensor<2xf32>", [1, 2]),
        ("dense<3> : tensor<2xi8>", [3, 3]),
        ("dense_resource<w> : tensor<2xf32>", [1, 2]),
        ("2.5 : f16", 2.5),
        ("dense_resource<w> : tensor<3xf32>", None),
        ("dense_resource<missing> : tensor<2xf32>", None),
        ("dense_resource<__elided__> : tensor<2xf32>", None),
    ],
)
def test_only_constants_with_all_their_data_are_read(constant, expected):
    value = module_with(constant).body.first.result
    assert is_weight(value) == (expected is not None)
    assert (
        read_weight(value) is None if expected is None else read_weight(value).tolist() == expected
    )


def test_a_large_array_becomes_a_blob_that_reads_back_and_replaces_the_old_one():
    module = module_with("dense_resource<w> : tensor<2xf32>")
    array = np.arange(2048.0).reshape(32, 64).T
    old = module.body.first
    build_weight(Builder().before(old), array, F16)
    old.detach()
    text = pyir_opt.to_text(module)
    assert "dense_resource<weight_" in text and " w: " not in text
    assert np.array_equal(read_weight(pyir_opt.parse(text).body.first.result), array)


def test_equal_data_gives_one_attribute():
    type = TensorType((1000,), F32)
    attr = weight_attr(np.arange(1000), type)
    assert isinstance(attr, ResourceAttr)
    assert attr is weight_attr(np.arange(1000.0), type)
    assert attr.resource.key != weight_attr(np.arange(1, 1001), type).resource.key


def test_a_splat_is_told_by_its_bits():
    type, zeros = TensorType((1000,), F32), np.zeros(1000)
    assert weight_attr(zeros, type).is_splat
    zeros[500] = -0.0
    assert isinstance(weight_attr(zeros, type), ResourceAttr)


@pytest.mark.parametrize("element", [I1, INDEX])
def test_elements_that_llvm_has_no_raw_array_of_stay_inline(element):
    assert isinstance(weight_attr(np.arange(4096) % 2, TensorType((4096,), element)), DenseAttr)


@pytest.mark.parametrize(
    ("element", "digits", "expected"),
    [
        ("i1", "00FF01", [False, True, True]),
        ("i4", "0FF807", [-1, -8, 7]),
        ("ui4", "0FF807", [15, 8, 7]),
        ("i24", "FFFFFF000080010203", [-1, -(1 << 23), 0x030201]),
        ("ui24", "FFFFFF000080010203", [(1 << 24) - 1, 1 << 23, 0x030201]),
        ("i63", "FF" * 7 + "7F" + "00" * 7 + "C0" + "01" + "00" * 7, [-1, -(1 << 62), 1]),
    ],
)
def test_integers_of_unusual_widths_are_read_and_written(element, digits, expected):
    module = pyir_opt.parse(f"""
        %w = arith.constant dense_resource<w> : tensor<3x{element}>
        %v = arith.constant dense<{str(expected).lower()}> : tensor<3x{element}>
        {{-# dialect_resources: {{ builtin: {{ w: "0x04000000{digits}" }} }} #-}}""")
    blob, inline = (op.result for op in module.body.ops)
    assert read_weight(blob).tolist() == read_weight(inline).tolist() == expected
    assert weight_attr(read_weight(blob), blob.type) is constant_of(inline)


@pytest.mark.parametrize(("change", "blobs"), [(0, 1), (1, 2)])
def test_a_new_blob_may_have_the_name_of_one_in_the_file(change, blobs):
    new = np.arange(1000, dtype=np.float32)
    old, key = new + change, weight_attr(new, TensorType((1000,), F32)).resource.key
    digits = old.tobytes().hex()
    module = pyir_opt.parse(f"""
        %w = arith.constant dense_resource<{key}> : tensor<1000xf32>
        {{-# dialect_resources: {{ builtin: {{ {key}: "0x04000000{digits}" }} }} #-}}""")
    build_weight(Builder().before(module.body.first), new, F32)
    text = pyir_opt.to_text(module)
    assert np.array_equal(
        [read_weight(x.result) for x in pyir_opt.parse(text).body.ops], [new, old]
    )
    assert text.count('"0x') == blobs


@pytest.mark.parametrize("key", ["w", '"w"'])
def test_a_blob_stays_if_only_the_text_of_an_unknown_attribute_names_it(key):
    op = f'"my.op"() {{a = #my.table<dense_resource<{key}> : tensor<2xf32>>}} : () -> ()'
    module = pyir_opt.parse(f"{op}\n{BLOBS}", allow_unregistered=True)
    assert 'w: "0x040000000000803F00000040"' in pyir_opt.to_text(module)
