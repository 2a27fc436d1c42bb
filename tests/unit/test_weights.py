"""Reading constants as arrays, and making constants of arrays."""

import numpy as np
import pytest

import pyir_opt
from pyir_opt.ir import F16, F32, I1, INDEX, DenseAttr, ResourceAttr, TensorType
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
