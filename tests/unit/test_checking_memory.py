"""`--verify-semantics` sees all that a caller can: arguments, globals, and who owns what."""

import pytest
from test_checking import what_differs

HEAD = """!m = memref<4xi32>
!s = memref<4xi32, strided<[?], offset: ?>>
memref.global "private" @count : memref<i32> = dense<0>
memref.global "private" @never_written : memref<i32> = dense<1>
memref.global @open : !m = dense<2>
memref.global "private" @given_away : memref<i32> = dense<1>
func.func private @other()
func.func private @keep(!m)
func.func @give() -> memref<i32> {
  %g = memref.get_global @given_away : memref<i32>
  return %g : memref<i32>
}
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


@pytest.mark.parametrize(("loaded", "stored"), [(0, 1), (3, 0), (0, 3)])
def test_arguments_overlap_at_several_distances(loaded, stored):
    at = f"%i = arith.constant {loaded} : index\n %j = arith.constant {stored} : index\n"
    load, store = "%r = memref.load %a[%i] : !m\n", "memref.store %x, %b[%j] : !m\n"
    assert differs("(%a: !m, %b: !m, %x: i32) -> i32", at + store + load, at + load + store)


def test_an_argument_may_be_a_public_global():
    load = "%g = memref.get_global @open : !m\n %r = memref.load %g[%c0] : !m\n"
    found = differs("(%b: !m, %x: i32) -> i32", STORE + load, load + STORE)
    assert found.endswith("when the global @open and the memref arguments overlap")
    assert differs("(%b: !m {llvm.noalias}, %x: i32) -> i32", STORE + load, load + STORE) is None


def test_a_global_that_is_returned_may_have_been_written():
    assert differs("() -> i32", read("given_away"), "%r = arith.constant 1 : i32")


CALL = "func.call @other() : () -> ()\n"
KEEP = "func.call @keep(%b) : (!m) -> ()\n"


@pytest.mark.parametrize(
    ("memory", "is_reachable"),
    [
        ("%b = memref.get_global @open : !m\n", True),
        ("%b = memref.cast %a : !m to !m\n", True),
        ("%b = memref.alloc() : !m\n" + KEEP, True),
        ("%b = memref.alloc() : !m\n", False),
    ],
)
def test_an_external_call_may_use_memory_that_it_is_not_passed(memory, is_reachable):
    signature, load = "(%a: !m, %x: i32) -> i32", "%r = memref.load %b[%c0] : !m\n"
    hoisted = memory + STORE + CALL + load, memory + STORE + load + CALL
    assert bool(differs(signature, *hoisted)) == is_reachable
    again = "memref.store %one, %b[%c0] : !m\n" + load
    dropped = memory + STORE + CALL + again, memory + CALL + again
    assert bool(differs(signature, *dropped)) == is_reachable


def test_an_external_call_may_change_a_global_value():
    load = "%r = ml_program.global_load @state : i32\n"
    assert differs("() -> i32", CALL + load, load + CALL)


def test_memory_that_an_external_call_had_may_be_reused_once_it_is_freed():
    first = "%b = memref.alloc() : !m\n" + KEEP
    use = "memref.store %x, {0}[%c0] : !m\n" + CALL + "%r = memref.load {0}[%c0] : !m"
    second = "memref.dealloc %b : !m\n %new = memref.alloc() : !m\n" + use.format("%new")
    assert differs("(%x: i32) -> i32", first + second, first + use.format("%b")) is None
