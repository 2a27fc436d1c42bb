"""`--verify-semantics` sees all that a caller can: arguments, globals, and who owns what."""

import pytest
from test_checking import what_differs

HEAD = """!m = memref<4xi32>
!s = memref<4xi32, strided<[?], offset: ?>>
memref.global "private" @count : memref<i32> = dense<0>
memref.global "private" @never_written : memref<i32> = dense<1>
ml_program.global public mutable @state(1 : i32) : i32
func.func @reset(%x: i32) {
  %g = memref.get_global @count : memref<i32>
  memref.store %x, %g[] : memref<i32>
  return
}
"""
CONSTANTS = """%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
"""


def differs(signature, before, after, end="return %r : i32"):
    old, new = (
        f"{HEAD}func.func @main{signature} {{\n{CONSTANTS}{body}\n{end}\n}}"
        for body in (before, after)
    )
    assert what_differs(old, old) is None
    return what_differs(old, new)


STORE = "memref.store %x, %b[%c0] : !m\n"


@pytest.mark.parametrize("index", ["%c0", "%c1"])
def test_two_arguments_may_overlap(index):
    load = f"%r = memref.load %a[{index}] : !m\n"
    found = differs("(%a: !m, %b: !m, %x: i32) -> i32", STORE + load, load + STORE)
    assert found.endswith("when the memref arguments overlap")
    promised = "(%a: !m {llvm.noalias}, %b: !m, %x: i32) -> i32"
    assert differs(promised, STORE + load, load + STORE) is None


def test_no_caller_may_rely_on_the_order_of_linalg_loops():
    def copy(map):
        return f"""linalg.generic {{
            indexing_maps = [affine_map<(i) -> (i)>, {map}, {map}], iterator_types = ["parallel"]
        }} ins(%bound, %a : memref<4xi8>, !m) outs(%b : !m) {{
        ^bb0(%unused: i8, %in: i32, %out: i32):
          linalg.yield %in : i32
        }}"""

    orders = copy("affine_map<(i) -> (i)>"), copy("affine_map<(i) -> (3 - i)>")
    assert differs("(%bound: memref<4xi8>, %a: !m, %b: !m)", *orders, end="return") is None


def test_unknown_strides_are_not_always_dense():
    dense = """%d = memref.reinterpret_cast %a to offset: [0], sizes: [4], strides: [1] : !s to !m
        %r = memref.load %d[%c1] : !m"""
    assert differs("(%a: !s) -> i32", "%r = memref.load %a[%c1] : !s", dense)


def read(name):
    return f"%g = memref.get_global @{name} : memref<i32>\n %r = memref.load %g[] : memref<i32>\n"


def test_a_global_need_not_hold_its_initial_value():
    assert "when @count holds other values" in differs(
        "() -> i32", read("count"), "%r = arith.constant 0 : i32"
    )
    loaded = "%r = ml_program.global_load @state : i32"
    assert "when @state holds other values" in differs(
        "() -> i32", loaded, "%r = arith.constant 1 : i32"
    )
    assert differs("() -> i32", read("never_written"), "%r = arith.constant 1 : i32") is None


@pytest.mark.parametrize(
    ("store", "name"),
    [
        ("func.call @reset(%x) : (i32) -> ()", "@count"),
        ("func.call @reset(%zero) : (i32) -> ()", "@count"),
        ("ml_program.global_store @state = %x : i32", "@state"),
    ],
)
def test_a_write_to_a_global_may_be_neither_lost_nor_added(store, name):
    assert f"the global {name} is" in differs("(%x: i32)", store, "", end="return")
    assert f"the global {name} is" in differs("(%x: i32)", "", store, end="return")


def test_results_must_not_come_to_share_memory():
    signature, end = "(%a: !m) -> (!m, !m)", "return %p, %q : !m, !m"
    p, q = (f"%{name} = bufferization.clone %a : !m to !m\n" for name in "pq")
    same = "%q = memref.cast {} : !m to !m"
    assert differs(signature, p + q, q + p, end) is None
    found = differs(signature, p + q, p + same.format("%p"), end)
    assert found == "it now returns the memory of result 0 as result 1"
    found = differs(signature, p + same.format("%a"), p + q, end)
    assert found == "it no longer returns the memory of argument 0 as result 1"


def test_an_argument_must_be_freed_as_before():
    free = "memref.dealloc %a : !m"
    assert differs("(%a: !m)", "", free, end="return") == "it now frees argument 0"
    assert differs("(%a: !m)", free, "", end="return") == "it no longer frees argument 0"
