"""What the arrays of an `.npz` file stand for, as arguments and as expected results."""

from io import BytesIO

import ml_dtypes
import numpy as np
import pytest
from commands import run

import pyir_opt
from pyir_opt.dialects.numeric import dtype_of
from pyir_opt.runtime import DataFile, Tolerance, first_difference
from pyir_opt.runtime.datafile import pack

ROLES = pytest.mark.parametrize("role", [DataFile.arguments, DataFile.results])


def read(role, array, element):
    file = BytesIO()
    np.savez(file, arg0=array, out0=array)
    file.seek(0)
    type = pyir_opt.parse_attribute(f"tensor<?x{element}>")
    return role(DataFile("data.npz", dict(np.load(file))), [type])[0]


@ROLES
@pytest.mark.parametrize(
    ("stored", "dtype", "element", "meant"),
    [
        ([0x3F80, 0xC000], "<u2", "bf16", [1, -2]),
        ([0x3F80, 0xC000], ">u2", "bf16", [1, -2]),
        ([1, -2], ml_dtypes.bfloat16, "bf16", [1, -2]),
        ([1, -2], ml_dtypes.bfloat16, "f16", [1, -2]),
        ([1, -2], ml_dtypes.bfloat16, "i16", [1, -2]),
        ([1, 2], "u2", "f16", [1, 2]),
        ([1, -2], "f4", "f8E5M2", [1, -2]),
        ([255, 1], "u1", "i8", [-1, 1]),
        ([255, 1], "u1", "i16", [255, 1]),
        ([15, 7], "u1", "i4", [-1, 7]),
        ([-8, 7], "i1", "i4", [-8, 7]),
        ([15, 0], "i8", "ui4", [15, 0]),
        ([1, 0], "u1", "i1", [1, 0]),
    ],
)
def test_data_is_read_as_it_was_meant(role, stored, dtype, element, meant):
    assert read(role, np.array(stored, dtype), element).astype(float).tolist() == meant


@ROLES
@pytest.mark.parametrize(
    ("stored", "dtype", "element", "message"),
    [
        ([-1], ml_dtypes.int4, "i4", "a type that the file does not name"),
        ([1], ml_dtypes.float8_e4m3fn, "i8", "a type that the file does not name"),
        ([1], ml_dtypes.float8_e4m3fn, "f8E5M2", "a type that the file does not name"),
        ([56], "u1", "f8E4M3FN", "may be the values of 'f8E4M3FN' or its bits"),
        ([16256], "i2", "bf16", "may be the values of 'bf16' or its bits"),
        ([100], "i1", "i4", "does not fit"),
        ([16], "u1", "i4", "does not fit"),
        ([16], "u1", "ui4", "does not fit"),
        ([255], "u1", "si8", "does not fit"),
        ([-1], "i1", "ui8", "does not fit"),
        ([2], "u1", "i1", "does not fit"),
        ([1.00001], "f8", "i32", "does not fit"),
    ],
)
def test_ambiguous_or_unfit_data_is_refused(role, stored, dtype, element, message):
    with pytest.raises(pyir_opt.IRError, match=message):
        read(role, np.array(stored, dtype), element)


def test_an_integer_that_a_float_would_round_is_refused():
    with pytest.raises(pyir_opt.IRError, match="does not fit"):
        read(DataFile.arguments, np.array([2**53 + 1]), "f64")


def test_the_type_of_the_result_decides_whether_there_is_a_tolerance():
    floats = read(DataFile.results, np.array([100_000]), "f32")
    integers = read(DataFile.results, np.array([100_000.0]), "i32")
    assert not first_difference("out0", floats, np.array([100_001], np.float32), Tolerance())
    assert first_difference("out0", integers, np.array([100_001], np.int32), Tolerance())


def test_an_array_in_memory_keeps_the_name_of_its_type():
    module = pyir_opt.parse("func.func @main(%x: i4) -> i4 { return %x : i4 }")
    assert pyir_opt.interpret(module, np.array(-3, ml_dtypes.int4)) == [-3]


@pytest.mark.parametrize("element", ["bf16", "f8E5M2", "f8E4M3FN", "f4E2M1FN", "i4"])
def test_a_saved_file_reads_back_and_holds_nothing_else(element):
    type = pyir_opt.parse_attribute(f"tensor<2x{element}>")
    array = np.array([1, -2]).astype(dtype_of(type))
    data = DataFile("saved.npz", dict(np.load(BytesIO(pack([array], [array])))))
    assert list(data.arrays) == ["arg0", "out0"]
    assert data.arguments([type])[0].tobytes() == array.tobytes()
    assert not first_difference("out0", data.results([type])[0], array)


def test_nameless_bytes_beside_a_reproducer_have_the_type_of_their_argument(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("inputs.npz", arg0=np.array(1.5, ml_dtypes.float8_e4m3fn).view("V1"))
    text = """func.func @main(%x: f8E4M3FN) -> f8E4M3FN {
        %k = arith.constant 1.5 : f8E4M3FN
        %ok = arith.cmpf oeq, %x, %k : f8E4M3FN
        cf.assert %ok, "misread"
        return %x : f8E4M3FN }"""
    run("pyir-opt", "--cse", "--mlir-generate-reproducer=before.mlir", input=text)
    command = "pyir-opt", "before.mlir", "--verify-semantics", "--inputs=inputs.npz"
    assert "checked 1 of 1" in run(*command, "--run-reproducer").stderr
    assert "astype('float32')" in run(*command, "--cse", status=1).stderr
