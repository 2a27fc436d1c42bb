"""Frees, uses after a free, leaks, and buffers that share an arena."""

import numpy as np
import pytest
from test_checking import what_differs

import pyir_opt
from pyir_opt.runtime import Interpreter, Reference, functions_in

ALLOC = "%m = memref.alloc() : !m\n"
USE = "memref.store %v, %m[%c0] : !m\n %r = memref.load %m[%c0] : !m\n"
FREE = "memref.dealloc %m : !m\n"
ARENA = "%arena = memref.alloc() : !bytes\n %m = memref.view %arena[%c0][] : !bytes to !m\n"
FREE_ARENA = "memref.dealloc %arena : !bytes\n"

TENSOR = (
    "%e = bufferization.alloc_tensor() : !t\n %t = linalg.fill ins(%v : f32) outs(%e : !t) -> !t\n"
)
READ_TENSOR = "%r = tensor.extract %t[%c0] : !t\n"
FREE_TENSOR = "bufferization.dealloc_tensor %t : !t\n"


def program(body, returned="%r : f32"):
    return f"""!m = memref<4xf32>
        !t = tensor<4xf32>
        !bytes = memref<64xi8>
        func.func @main(%v: f32) -> ({returned.split(" : ")[1]}) {{
          %c0 = arith.constant 0 : index
          {body}
          return {returned}
        }}"""


def outcome(text):
    module = pyir_opt.parse(text)
    return Interpreter(module).run(functions_in(module)["@main"], [np.array(2, np.float32)])


def leaked(*parts):
    return sum(outcome(program(*parts)).heap.leaked.values())


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (ALLOC + USE + FREE + FREE, "'memref.dealloc': the memref has been freed"),
        (ALLOC + FREE + USE, "'memref.store': the memref has been freed"),
        (ARENA + FREE_ARENA + USE, "'memref.store': the memref has been freed"),
        (ARENA + USE + FREE + FREE_ARENA, "'memref.dealloc': the memref has been freed"),
        (ALLOC + USE, "it now leaks 16 bytes that it used to free, from 'memref.alloc' (line 6)"),
        (ARENA + USE, "it now leaks 64 bytes"),
    ],
)
def test_a_pass_is_blamed_for_a_wrong_free(wrong, message):
    assert message in what_differs(program(ALLOC + USE + FREE), program(wrong))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (TENSOR + FREE_TENSOR + READ_TENSOR, "'tensor.extract': operand 0 is a tensor whose"),
        (TENSOR + READ_TENSOR + FREE_TENSOR * 2, "'bufferization.dealloc_tensor': operand 0"),
        (
            TENSOR
            + "%s = tensor.extract_slice %t[0] [2] [1] : !t to tensor<2xf32>\n"
            + FREE_TENSOR
            + "%r = tensor.extract %s[%c0] : tensor<2xf32>",
            "whose buffer has been freed",
        ),
        (TENSOR + READ_TENSOR, "it now leaks 16 bytes"),
        (ALLOC + USE, "it now leaks 16 bytes"),
    ],
)
def test_a_tensor_dies_with_its_buffer(wrong, message):
    assert message in what_differs(program(TENSOR + READ_TENSOR + FREE_TENSOR), program(wrong))


def test_a_copy_outlives_the_tensor():
    copy = "%c = bufferization.alloc_tensor() copy(%t) : !t\n"
    assert not outcome(program(TENSOR + copy + FREE_TENSOR, "%c : !t")).stop


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ALLOC + USE, ALLOC + USE + FREE),
        (ALLOC + USE, ARENA + USE),
        (ALLOC + USE + FREE, ARENA + USE + FREE_ARENA),
        (ALLOC + USE + FREE, ALLOC.replace("alloc", "alloca") + USE),
        (TENSOR + READ_TENSOR + FREE_TENSOR, ALLOC + USE + FREE),
        (ARENA + FREE_ARENA + "%t = tensor.splat %v : !t\n" + READ_TENSOR, ALLOC + USE),
    ],
)
def test_a_pass_is_not_blamed_for_memory_that_nobody_freed(before, after):
    assert what_differs(program(before), program(after)) is None


@pytest.mark.parametrize("pipeline", ["cse", "convert-linalg-to-loops,convert-scf-to-cf"])
def test_a_new_free_does_not_make_up_for_a_lost_one(pipeline):
    other = "%other = memref.alloc() : !m\n linalg.fill ins(%v : f32) outs(%other : !m)\n"
    module = pyir_opt.parse(program(ALLOC + other + USE + FREE))
    pyir_opt.run_pipeline(module, pipeline)
    reference, ops = Reference(module), {op.name: op for op in module.walk()}
    free = ops["memref.dealloc"]
    free.replace_operand(free.operands[0], ops["memref.alloc"].result)
    assert "leaks 16 bytes that it used to free" in reference.difference(module).what


def test_what_is_returned_is_no_leak():
    assert leaked(ALLOC + USE) == 16
    assert leaked(ALLOC + USE + "%c = bufferization.clone %m : !m to !m", "%c : !m") == 16
    assert leaked(ARENA + USE, "%m : !m") == 0
    assert leaked(ALLOC + USE + "%t = bufferization.to_tensor %m : !m to !t", "%t : !t") == 0


@pytest.mark.parametrize(("free", "size"), [(FREE, 0), ("", 20 * 16)])
def test_trips_that_are_undone_leak_nothing(free, size):
    body = f"""%sum = memref.alloca() : memref<f32>
        affine.for %i = 0 to 20 {{
          {ALLOC}{USE}
          memref.store %r, %sum[] : memref<f32>
          {free}
        }}"""
    assert leaked(body, "%v : f32") == size


@pytest.mark.parametrize(
    ("element", "constant", "size"),
    [
        ("f32", "arith.constant 7.5 : f32", 4),
        ("i1", "arith.constant true", 1),
        ("i8", "arith.constant 77 : i8", 1),
        ("bf16", "arith.constant 7.5 : bf16", 2),
        ("index", "arith.constant -77 : index", 8),
        ("complex<f64>", "complex.constant [7.1, 7.1] : complex<f64>", 16),
    ],
)
def test_buffers_that_overlap_in_an_arena_show(element, constant, size):
    def placed(offset):
        other = f"memref<1x{element}>"
        body = f"""{ARENA}
            %at = arith.constant {offset} : index
            %other = memref.view %arena[%at][] : !bytes to {other}
            linalg.fill ins(%v : f32) outs(%m : !m)
            %k = {constant}
            memref.store %k, %other[%c0] : {other}
            %back = memref.load %other[%c0] : {other}"""
        return program(body, f"%m, %back : !m, {element}")

    assert not outcome(placed(16)).stop
    assert what_differs(placed(32), placed(16)) is None
    assert "result 0" in what_differs(placed(32), placed(16 - size))
