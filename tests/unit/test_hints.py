"""The advice that follows an error in a hand-written file."""

import re

import pytest
from commands import EXAMPLES, MLIR_OPT, modules_imported_by, needs_mlir_opt, run

import pyir_opt
from pyir_opt.dialects import find_dialect
from pyir_opt.ir import IRError
from pyir_opt.syntax.hints import frameworks, renamed

ARGUMENTS = "%x: f32, %i: i32, %n: index, %t: tensor<4x8xf32>, %v: tensor<32xf32>"


def error_in(text):
    with pytest.raises(IRError) as caught:
        pyir_opt.parse(text)
    return str(caught.value).partition("\n")[0]


def error_of(op):
    return error_in(f"func.func @f({ARGUMENTS}) {{\n  {op}\n  return\n}}")


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("arith.maxf", ["arith.maximumf"]),
        ("math.abs", ["math.absf"]),
        ("tensor.pack", ["linalg.pack"]),
        ("linalg.tensor_expand_shape", ["tensor.expand_shape"]),
        ("linalg.init_tensor", ["tensor.empty"]),
        ("linalg.batch_matmul_transpose_b", ["linalg.batch_matmul"]),
        ("bufferization.to_memref", ["bufferization.to_buffer"]),
        ("vector.splat", ["vector.broadcast"]),
        ("addf", ["arith.addf"]),
        ("dim", ["tensor.dim", "memref.dim"]),
        ("std.cond_br", ["cf.cond_br"]),
        ("divi_signed", ["arith.divsi"]),
        ("arith.exp", ["math.exp"]),
        ("arith.add", ["arith.addf", "arith.addi"]),
        ("arith.divi", ["arith.divsi", "arith.divui"]),
        ("math.max", ["arith.maximumf", "arith.maxsi", "arith.maxui"]),
        ("math.truncf", ["math.trunc", "arith.truncf"]),
        ("arith.trunc", ["arith.truncf", "arith.trunci", "math.trunc"]),
        ("nn.sum", ["nn.reduce_sum"]),
        ("nn.max", ["nn.maximum", "nn.reduce_max"]),
        ("nn.LayerNorm", ["nn.layer_norm"]),
        ("pd_op.subtract", ["nn.sub"]),
        ("torch.aten.add.Tensor", ["nn.add"]),
        ("nn.sofmax", ["nn.softmax"]),
        ("airth.addf", ["arith.addf"]),
    ],
)
def test_an_unknown_op_is_told_what_to_write(name, meant):
    advice = error_of(f"%0 = {name} %x : f32").partition("is unknown;")[2]
    assert re.findall(r"'(\w+\.[\w.]+)", advice) == meant


@pytest.mark.parametrize(
    "name",
    [
        *("nn.sign", "nn.selu", "nn.prelu", "nn.conv1d", "nn.argmin", "nn.softmin", "nn.nor"),
        *("math.cot", "math.sinc", "arith.minumf", "arith.maxsf", "linalg.conv_2d_nhwc_hwfc"),
        *("arith.floordivui", "nn.reduce_mix"),
    ],
)
def test_an_op_that_computes_something_else_is_not_suggested(name):
    assert error_of(f"%0 = {name} %x : f32").endswith(f"'{name}' is unknown")


@pytest.mark.parametrize("name", ["torch.aten.equal", "aten.gather.default", "pd_op.broadcast"])
def test_a_function_that_only_shares_an_ops_name_is_not_told_to_write_it(name):
    assert "'nn." not in error_of(f"%0 = {name} %x : f32")


def test_the_tables_name_only_ops_that_exist():
    tables = [renamed.RENAMED, renamed.REPLACED, frameworks.EQUIVALENTS]
    advice = " ".join(f"'{text}" for table in tables for text in table.values())
    for prefix, mnemonic in re.findall(r"'(\w+)\.([\w.]+)", advice):
        dialect = find_dialect(prefix)
        assert dialect.partial or mnemonic in dialect.ops, f"{prefix}.{mnemonic}"


@needs_mlir_opt
def test_mlir_opt_has_each_new_name_and_no_old_one():
    old = [*renamed.RENAMED, *renamed.REPLACED]
    text = "\n// -----\n".join([*old, *renamed.RENAMED.values()])
    errors = run(MLIR_OPT, "--split-input-file", input=text, status=1).stderr
    assert re.findall(r"custom op '([\w.]+)'(?: is unknown| *$)", errors, re.M) == old


@pytest.mark.parametrize(
    ("op", "advice"),
    [
        ("%0 = constant 1.0 : f32", "'arith.constant'"),
        ("%0 = linalg.fill(%x, %t) : f32, tensor<4x8xf32>", "'linalg.fill ins("),
        ("%0 = tensor.expand_shape %v [[0, 1]] : tensor<32xf32>", "output_shape [4, %n]"),
        ("%0 = tensor.from_elements %x, %x : f32", "now the tensor's"),
        ("%0 = arith.constant 1e-5 : f32", "'1.0e-5'"),
        ("%0 = arith.constant 1.0 : tensor<4xf32>", "'dense<...>'"),
        ("%0 = arith.constant -inf : f32", "0xFF800000"),
        ("%0 = tensor.empty() : tensor<4xfloat32>", "written 'f32'"),
        ("%0 = tensor.empty() : tensor<-1x4xf32>", "written '?'"),
        ("%0 = tensor.empty() : tensor<4,8,f32>", "an 'x' follows each extent"),
        ("%0 = arith.addf %x, %x : f32;", "without ';'"),
        ("%0 = arith.addf %x, %x : f32\n  # The sum.", "starts with '//'"),
        ("%0 = arith.addf %x, %x", "ends with ':' and a type"),
        ("%0 = arith.addf %i, %i : i32", "'arith.addi'"),
        ("%0 = tensor.extract %v[%i] : tensor<32xf32>", "'arith.index_cast'"),
        ("scf.for %k = 0 to %n step %n {}", "define the number first"),
        ("y = arith.addf %x, %x : f32", "'%y'"),
        ("%0 = %x + %x", "only an op defines a value"),
        ("%0 = nn.relu %t : (tensor<4x8xf32>) -> tensor<4x8xf32>", "only its result types"),
        ("%0 = tensor.extract %t[%n][%n] : tensor<4x8xf32>", "in one list"),
        ("%0 = tensor.extract_slice %v[0:4] : tensor<32xf32>", "[offsets] [sizes] [strides]"),
        ("%0 = affine.apply affine_map<(d0) -> (d0 % 2)>(%n)", "'mod'"),
        ('%0 = nn.pool2d %t, kind = "max" : tensor<4x8xf32>', "'kind = max'"),
        ("%0 = memref.atomic_rmw maxf %x, %m[] : (f32, memref<f32>) -> f32", "is now 'maximumf'"),
        ("%0 = vector.extract %w[0] : vector<4xf32>", "f32 from vector"),
        ("%0 = bufferization.to_tensor %m : memref<4xf32>", "both types"),
        ('%0 = vector.reduction "mul", %w : vector<4xf32> into f32', "<mul>"),
        ('%0 = vector.reduction "min", %w : vector<4xf32> into f32', "<minimumf>"),
        ("%0 = arith.constant true : tensor<4xi1>", "'dense<...>'"),
        ("scf.for %k = %n to %n step %n {}\n  %0 = arith.addi %k, %k : index", "inside the region"),
        ("scf.execute_region {", "a '{' is not closed"),
    ],
)
def test_a_slip_is_explained(op, advice):
    assert advice in error_of(op).partition("; ")[2]


@pytest.mark.parametrize(
    "op",
    [
        "%0 = arith.addf %x %x : f32  // float; 1e-5",
        "%0 = arith.addf %x, %y : f32",
        "%0 = tensor.from_elements %x, %y : f32",
        "%0 = arith.sitofp %i : i32 -> f32",
    ],
)
def test_other_errors_get_no_advice(op):
    assert ";" not in error_of(op)


def test_a_stray_first_token_is_reported_on_its_own_line():
    assert ":4:1: error" in error_in("// A comment.\n\n\n123\n")
    assert ":3:3: error" in error_of("%0 = arith.addf %x, %x : f32\n  123")
    assert ":2:25: error" in error_of("%0 = arith.addf %x, %x\n  123")


def test_valid_input_loads_no_hints():
    assert "pyir_opt.syntax.hints" not in modules_imported_by(EXAMPLES / "mlp.mlir")
