"""An `nsw`, `nuw` or `exact` that does not hold gives poison, which is harmless until used."""

import numpy as np
import pytest

import pyir_opt
from pyir_opt.ir import IRError
from pyir_opt.runtime import DataFile, Interpreter, Reference
from pyir_opt.runtime.unset import mask_of

MOST = 2**63 - 1


def run(text, *args):
    module = pyir_opt.parse(text)
    (function,) = module.children
    data = DataFile("given", {f"arg{i}": np.array(arg) for i, arg in enumerate(args)})
    return Interpreter(module).run(function, data.arguments_of(function))


def on(type, body, result=None):
    result = result or type
    return f"func.func @main(%x: {type}, %y: {type}) -> {result} {{ {body} return %r : {result} }}"


@pytest.mark.parametrize(
    ("op", "type", "holds", "breaks"),
    [
        ("addi %x, %y overflow<nsw>", "i64", (MOST - 1, 1), (MOST, 1)),
        ("addi %x, %y overflow<nuw>", "i8", (127, 1), (-1, 1)),
        ("addi %x, %y overflow<nsw>", "i1", (True, False), (True, True)),
        ("subi %x, %y overflow<nuw>", "i64", (-1, -1), (-2, -1)),
        ("muli %x, %y overflow<nsw>", "index", (2**32, -(2**31)), (2**32, 2**31)),
        ("shli %x, %y overflow<nsw>", "i8", (-1, 7), (1, 7)),
        ("divsi %x, %y exact", "i32", (-6, 3), (-7, 3)),
        ("shrsi %x, %y exact", "i32", (-8, 3), (-4, 3)),
    ],
)
def test_each_element_is_poison_or_not(op, type, holds, breaks):
    type = f"tensor<2x{type}>"
    outcome = run(on(type, f"%r = arith.{op} : {type}"), *zip(holds, breaks, strict=True))
    assert mask_of(outcome.results[0]).tolist() == [False, True]


SUM = "%s = arith.addi %x, %y overflow<nsw> : i8 %c = arith.cmpi slt, %s, %x : i8 "


def test_poison_may_be_dropped_but_not_branched_on():
    dropped = SUM + "%e = arith.cmpi eq, %x, %x : i8 %r = arith.select %e, %y, %s : i8"
    assert run(on("i8", dropped), 127, 1).results == [1]
    branch = SUM + "%r = scf.if %c -> i8 { scf.yield %x : i8 } else { scf.yield %y : i8 }"
    assert "poison, since a flag of 'arith.addi'" in run(on("i8", branch), 127, 1).stop.summary


def test_a_nest_on_whole_arrays_marks_only_the_trips_that_overflow():
    text = """func.func @main(%m: memref<200xi8>) {
      affine.for %i = 0 to 200 {
        %x = affine.load %m[%i] : memref<200xi8>
        %y = arith.addi %x, %x overflow<nsw> : i8
        affine.store %y, %m[%i] : memref<200xi8>
      }
      return
    }"""
    numbers = np.arange(-100, 100)
    outcome = run(text, numbers)
    assert (mask_of(outcome.writable[0]) == ((numbers < -64) | (numbers > 63))).all()
    assert outcome.steps < 200


def test_a_pass_may_rely_on_a_flag_but_not_add_one():
    flagged = pyir_opt.parse(on("i8", SUM + "%r = arith.select %c, %x, %y : i8"))
    wrapping = pyir_opt.parse(pyir_opt.to_text(flagged).replace("overflow<nsw>", ""))
    assert Reference(flagged).difference(wrapping) is None
    assert "result 0 is poison" in Reference(wrapping).difference(flagged).what


def test_a_file_may_make_an_argument_poison():
    module = pyir_opt.parse(on("i8", "%r = arith.addi %x, %y : i8"))
    (function,) = module.children
    arrays = {"arg0": np.array(1), "arg1": np.array(2), "poison1": np.array(True)}
    outcome = Interpreter(module).run(function, DataFile("f", arrays).arguments_of(function))
    assert mask_of(outcome.results[0])
    with pytest.raises(IRError, match=r"'poison1' in 'f' must be bool of shape \[\]"):
        DataFile("f", arrays | {"poison1": np.array([1])}).arguments_of(function)
