"""Memrefs in the interpreter: the values that programs give, and the faults that stop them."""

import numpy as np
import pytest
from commands import MLIR_OPT
from random_programs import upstream

import pyir_opt
from pyir_opt.api import parse_attribute
from pyir_opt.runtime.budget import Budget
from pyir_opt.runtime.memory import Memory
from pyir_opt.runtime.outcome import CannotRun, UndefinedBehaviour
from pyir_opt.runtime.unset import mask_of, plain

GRID = np.arange(12, dtype=np.int32).reshape(3, 4)

TYPES = {"!grid": "memref<3x4xi32>", "!row": "memref<4xi32>", "!cell": "memref<i32>"}
CONSTANTS = "".join(
    f"%c{n} = arith.constant {n} : index\n%k{n} = arith.constant {n} : i32\n" for n in range(9)
)
OTHERS = """
memref.global "private" @count : !cell = dense<40>
memref.global "private" constant @table : !row = dense<[5, 6, 7, 8]>
memref.global "private" @blank : !row = uninitialized
func.func private @tick() {
  %m = memref.get_global @count : !cell
  %one = arith.constant 1 : i32
  %old = memref.atomic_rmw addi %one, %m[] : (i32, !cell) -> i32
  return
}
"""


def program(body, result, others=""):
    """A function of `%m`, which holds `GRID`, that returns `%r`. A scalar is put in a tensor."""
    end = f"return %r : {result}"
    if result == "i32":
        result, end = "tensor<i32>", "%t = tensor.splat %r : tensor<i32>\n return %t : tensor<i32>"
    text = (
        f"func.func @main(%m: !grid) -> {result} {{\n{CONSTANTS}{body}\n{end}\n}}{OTHERS}{others}"
    )
    for alias, type in TYPES.items():
        text = text.replace(alias, type)
    return text


def run(body, result, others=""):
    return pyir_opt.interpret(pyir_opt.parse(program(body, result, others)), GRID)[0]


VALUES = {
    "a store through a view reaches the whole": (
        """%v = memref.subview %m[1, %c1] [2, 1] [1, 1]
          : !grid to memref<2xi32, strided<[4], offset: ?>>
        memref.store %k0, %v[%c1] : memref<2xi32, strided<[4], offset: ?>>
        %r = bufferization.clone %m : !grid to !grid""",
        "!grid",
        np.where(GRID == 9, 0, GRID),
    ),
    "negative strides": (
        """%r = memref.subview %m[2, 3] [2, 2] [-2, -1]
          : !grid to memref<2x2xi32, strided<[-8, -1], offset: 11>>""",
        "memref<2x2xi32, strided<[-8, -1], offset: 11>>",
        [[11, 10], [3, 2]],
    ),
    "reinterpret_cast starts from the base": (
        """%v = memref.subview %m[2, 0] [1, 4] [1, 1]
          : !grid to memref<4xi32, strided<[1], offset: 8>>
        %r = memref.reinterpret_cast %v to offset: [1], sizes: [2, 2], strides: [0, 5]
          : memref<4xi32, strided<[1], offset: 8>>
          to memref<2x2xi32, strided<[0, 5], offset: 1>>""",
        "memref<2x2xi32, strided<[0, 5], offset: 1>>",
        [[1, 6], [1, 6]],
    ),
    "reshapes of a transpose": (
        """%t = memref.transpose %m (i, j) -> (j, i) : !grid to memref<4x3xi32, strided<[1, 4]>>
        %e = memref.expand_shape %t [[0, 1], [2, 3]] output_shape [2, 2, 3, 1]
          : memref<4x3xi32, strided<[1, 4]>> into memref<2x2x3x1xi32, strided<[2, 1, 4, 4]>>
        %r = memref.collapse_shape %e [[0], [1], [2, 3]]
          : memref<2x2x3x1xi32, strided<[2, 1, 4, 4]>>
          into memref<2x2x3xi32, strided<[2, 1, 4]>>""",
        "memref<2x2x3xi32, strided<[2, 1, 4]>>",
        GRID.T.reshape(2, 2, 3),
    ),
    "a shape in memory": (
        """%s = memref.alloca() : memref<2xindex>
        memref.store %c6, %s[%c0] : memref<2xindex>
        memref.store %c2, %s[%c1] : memref<2xindex>
        %r = memref.reshape %m(%s) : (!grid, memref<2xindex>) -> memref<6x2xi32>""",
        "memref<6x2xi32>",
        GRID.reshape(6, 2),
    ),
    "bytes at two types": (
        """%b = memref.alloc() : memref<16xi8>
        %f = memref.view %b[%c4][] : memref<16xi8> to memref<2xf32>
        %one = arith.constant 1.0 : f32
        memref.store %one, %f[%c1] : memref<2xf32>
        %r = memref.view %b[%c8][%c1] : memref<16xi8> to memref<?xi32>""",
        "memref<?xi32>",
        [0x3F800000],
    ),
    "metadata": (
        """%v = memref.subview %m[1, 1] [2, 2] [1, 2]
          : !grid to memref<2x2xi32, strided<[4, 2], offset: 5>>
        %b, %o, %n:2, %s:2 = memref.extract_strided_metadata %v
          : memref<2x2xi32, strided<[4, 2], offset: 5>> -> !cell, index, index, index, index, index
        %r = memref.reinterpret_cast %b to offset: [%o], sizes: [%n#0], strides: [%s#1]
          : !cell to memref<?xi32, strided<[?], offset: ?>>""",
        "memref<?xi32, strided<[?], offset: ?>>",
        [5, 7],
    ),
    "a memref in memory": (
        """%box = memref.alloca() : memref<!grid>
        memref.store %m, %box[] : memref<!grid>
        %same = memref.load %box[] : memref<!grid>
        memref.store %k7, %same[%c0, %c0] : !grid
        %r = memref.load %m[%c0, %c0] : !grid""",
        "i32",
        7,
    ),
    "a select and a loop pass memrefs on": (
        """%new = memref.alloc() : !grid
        linalg.fill ins(%k1 : i32) outs(%new : !grid)
        %no = arith.constant false
        %chosen = arith.select %no, %new, %m : !grid
        %p:2 = scf.for %i = %c0 to %c3 step %c1
            iter_args(%a = %new, %b = %chosen) -> (!grid, !grid) {
          linalg.add ins(%a, %b : !grid, !grid) outs(%a : !grid)
          scf.yield %b, %a : !grid, !grid
        }
        %r = bufferization.clone %p#1 : !grid to !grid""",
        "!grid",
        3 * GRID + 2,
    ),
    "a global keeps its value across calls": (
        """func.call @tick() : () -> ()
        func.call @tick() : () -> ()
        %g = memref.get_global @count : !cell
        %r = memref.load %g[] : !cell""",
        "i32",
        42,
    ),
    "atomics": (
        """%a = memref.atomic_rmw maxs %k8, %m[%c0, %c1] : (i32, !grid) -> i32
        %b = memref.generic_atomic_rmw %m[%c0, %c1] : !grid {
        ^bb0(%x: i32):
          %y = arith.subi %x, %a : i32
          memref.atomic_yield %y : i32
        }
        %c = memref.atomic_rmw assign %k0, %m[%c0, %c1] : (i32, !grid) -> i32
        %r = arith.muli %b, %c : i32""",
        "i32",
        56,
    ),
    "unset elements may be copied": (
        """%u = memref.alloc() : !grid
        memref.store %k5, %u[%c1, %c1] : !grid
        %x = memref.load %u[%c0, %c0] : !grid
        memref.store %x, %u[%c0, %c1] : !grid
        memref.copy %u, %m : !grid to !grid
        %r = memref.load %m[%c1, %c1] : !grid""",
        "i32",
        5,
    ),
    "linalg on overlapping views runs in order": (
        """%from = memref.subview %m[0, 0] [2, 4] [1, 1] : !grid to memref<2x4xi32, strided<[4, 1]>>
        %to = memref.subview %m[1, 0] [2, 4] [1, 1]
          : !grid to memref<2x4xi32, strided<[4, 1], offset: 4>>
        linalg.add ins(%from, %to
            : memref<2x4xi32, strided<[4, 1]>>, memref<2x4xi32, strided<[4, 1], offset: 4>>)
          outs(%to : memref<2x4xi32, strided<[4, 1], offset: 4>>)
        %r = bufferization.clone %m : !grid to !grid""",
        "!grid",
        GRID.cumsum(0),
    ),
    "a linalg body loads what the op writes": (
        """%same = memref.cast %m : !grid to memref<?x4xi32>
        linalg.map outs(%m : !grid) (%x: i32) {
          %i = linalg.index 0 : index
          %first = memref.load %same[%i, %c0] : memref<?x4xi32>
          %sum = arith.addi %first, %k1 : i32
          linalg.yield %sum : i32
        }
        %r = bufferization.clone %m : !grid to !grid""",
        "!grid",
        GRID[:, :1] + [1, 2, 2, 2],
    ),
    "a tensor and its buffer": (
        """%t = bufferization.to_tensor %m restrict : !grid to tensor<3x4xi32>
        %n = bufferization.alloc_tensor() copy(%t) : tensor<3x4xi32>
        %u = tensor.insert %k0 into %n[%c2, %c3] : tensor<3x4xi32>
        %b = bufferization.to_buffer %u read_only : tensor<3x4xi32> to !grid
        %r = bufferization.clone %b : !grid to !grid""",
        "!grid",
        GRID % 11,
    ),
}


@pytest.mark.parametrize(("body", "result", "expected"), VALUES.values(), ids=VALUES)
def test_values(body, result, expected):
    assert np.array_equal(run(body, result), expected)


@pytest.mark.skipif(not (MLIR_OPT and upstream.MLIR_RUNNER), reason="needs mlir-opt-22")
@pytest.mark.parametrize(("body", "result", "expected"), VALUES.values(), ids=VALUES)
def test_compiled_code_gives_the_same_values(body, result, expected):
    assert np.array_equal(upstream.run(program(body, result), [GRID]), np.ravel(expected))


def test_realloc_keeps_what_fits():
    body = """%table = memref.get_global @table : !row
        %old = bufferization.clone %table : !row to !row
        %longer = memref.realloc %old(%c6) : !row to memref<?xi32>
        %r = memref.realloc %longer : memref<?xi32> to memref<3xi32>"""
    assert run(body, "memref<3xi32>").tolist() == [5, 6, 7]


def test_dealloc_frees_once_and_spares_what_is_retained():
    body = """%a = memref.alloc() : !row
        %yes = arith.constant true
        %view = memref.cast %m : !grid to memref<*xi32>
        %owns = bufferization.dealloc (%a, %a, %m : !row, !row, !grid) if (%yes, %yes, %yes)
          retain (%view : memref<*xi32>)
        %x = memref.load %m[%c1, %c1] : !grid
        %r = arith.select %owns, %x, %k0 : i32"""
    assert run(body, "i32") == 5
    with pytest.raises(UndefinedBehaviour, match="has been freed"):
        run(f"{body}\n memref.dealloc %a : !row", "i32")


def test_a_memref_of_vectors_is_an_array_with_more_axes():
    text = """func.func @main(%m: memref<?xvector<4xi32>>, %i: index) -> memref<?xvector<4xi32>> {
      %v = memref.load %m[%i] : memref<?xvector<4xi32>>
      %twice = arith.addi %v, %v : vector<4xi32>
      memref.store %twice, %m[%i] : memref<?xvector<4xi32>>
      return %m : memref<?xvector<4xi32>>
    }"""
    assert np.array_equal(
        pyir_opt.interpret(pyir_opt.parse(text), GRID, 1)[0], GRID * [[1], [2], [1]]
    )


@pytest.mark.parametrize(
    "layout",
    [
        "strided<[?, ?], offset: ?>",
        "strided<[1, ?]>",
        "strided<[-4, 1], offset: ?>",
        "affine_map<(i, j)[s] -> (i * s + j + 2)>",
        "affine_map<(i, j) -> (j floordiv 2, i, j mod 2)>",
    ],
)
def test_an_argument_may_have_any_layout(layout):
    type = f"memref<?x4xi32, {layout}, 1>"
    text = f"""func.func @main(%m: {type}) -> {type} {{
      linalg.mul ins(%m, %m : {type}, {type}) outs(%m : {type})
      return %m : {type}
    }}"""
    assert np.array_equal(pyir_opt.interpret(pyir_opt.parse(text), GRID)[0], GRID * GRID)


def test_softmax_runs_on_memrefs():
    text = """func.func @main(%x: memref<2xf32>) -> memref<2xf32> {
      linalg.softmax dimension(0) ins(%x : memref<2xf32>) outs(%x : memref<2xf32>)
      return %x : memref<2xf32>
    }"""
    assert pyir_opt.interpret(pyir_opt.parse(text), [3, 3])[0].tolist() == [0.5, 0.5]


def test_a_model_keeps_its_state_in_globals():
    text = """
    ml_program.global private mutable @seen(dense<1> : tensor<2xi32>) : tensor<?xi32>
    module @weights {
      ml_program.global public @bias(dense<[10, 20]> : tensor<2xi32>) : tensor<2xi32>
    }
    func.func private @step() -> tensor<?xi32> {
      %old = ml_program.global_load @seen : tensor<?xi32>
      %bias = ml_program.global_load_const @weights::@bias : tensor<2xi32>
      %new = tensor.concat dim(0) %old, %bias : (tensor<?xi32>, tensor<2xi32>) -> tensor<?xi32>
      ml_program.global_store @seen = %new : tensor<?xi32>
      return %old : tensor<?xi32>
    }
    ml_program.subgraph @main() -> (tensor<?xi32>, tensor<?xi32>) {
      %first = func.call @step() : () -> tensor<?xi32>
      %now, %token = ml_program.global_load_graph @seen ordering(() -> !ml_program.token)
        : tensor<?xi32>
      ml_program.output %first, %now : tensor<?xi32>, tensor<?xi32>
    }"""
    module = pyir_opt.parse(text)
    for _ in range(2):
        assert [x.tolist() for x in pyir_opt.interpret(module)] == [[1, 1], [1, 1, 10, 20]]


LOAD = "%r = memref.load %a[%c1] : !row"
NEW = "%a = memref.alloc() : !row\n"
FREE = "memref.dealloc %a : !row\n"
LEAK_STACK = """func.func private @leak() -> !row {
  %a = memref.alloca() : !row
  return %a : !row
}"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%r = memref.load %m[%c0, %c4] : !grid", "'memref.load': index 4 is out of bounds"),
        (NEW + FREE + LOAD, "'memref.load': the memref has been freed"),
        (NEW + FREE + FREE + LOAD, "'memref.dealloc': the memref has been freed"),
        (NEW + "%b = memref.realloc %a : !row to !row\n" + LOAD, "has been freed"),
        ("%a = memref.alloca() : !row\n" + FREE + LOAD, "belongs to the stack"),
        ("%a = memref.get_global @blank : !row\n" + FREE + LOAD, "belongs to the global @blank"),
        ("%a = func.call @leak() : () -> !row\n" + LOAD, "a scope that has ended"),
        (
            """%a = memref.alloca_scope -> !row {
              %inner = memref.alloca() : !row
              memref.alloca_scope.return %inner : !row
            }"""
            + LOAD,
            "a scope that has ended",
        ),
        (
            "%a = memref.get_global @table : !row\n memref.store %k0, %a[%c0] : !row\n" + LOAD,
            "'memref.store': it writes to memory that is read-only",
        ),
        (NEW + LOAD, "result 0 depends on an element that was never set"),
        ("%a = memref.get_global @blank : !row\n" + LOAD, "never set"),
        (
            NEW + LOAD + "\n %c = arith.cmpi eq, %r, %k0 : i32\n scf.if %c {}",
            "'scf.if': depends on a value that was never set",
        ),
        (
            "%box = memref.alloca() : memref<!row>\n %a = memref.load %box[] : memref<!row>\n"
            + LOAD,
            "the memref was never set",
        ),
        (
            """%b = memref.alloc() : memref<16xi8>
            %byte = arith.constant 0 : i8
            memref.store %byte, %b[%c4] : memref<16xi8>
            %a = memref.view %b[%c0][] : memref<16xi8> to !row\n"""
            + LOAD,
            "never set",
        ),
        (
            """%b = memref.alloc() : memref<8xi8>
            %a = memref.view %b[%c4][] : memref<8xi8> to !row\n"""
            + LOAD,
            "'memref.load': the memref reaches outside its allocation",
        ),
        (
            """%v = memref.subview %m[%c2, 0] [2, 4] [1, 1]
              : !grid to memref<2x4xi32, strided<[4, 1], offset: ?>>
            %r = arith.constant 0 : i32""",
            "'memref.subview': the slice .* does not fit in 3",
        ),
        (
            """%v = memref.subview %m[%c1, 0] [1, 4] [1, 1]
              : !grid to memref<4xi32, strided<[1], offset: ?>>
            %a = memref.cast %v : memref<4xi32, strided<[1], offset: ?>> to !row\n"""
            + LOAD,
            "'memref.cast': a 'memref<4xi32>' cannot be strided<.1., offset: 4>",
        ),
        (
            """%v = memref.subview %m[0, 0] [3, %c2] [1, 1]
              : !grid to memref<3x?xi32, strided<[4, 1]>>
            %a = memref.collapse_shape %v [[0, 1]]
              : memref<3x?xi32, strided<[4, 1]>> into memref<?xi32, strided<[?]>>
            %r = arith.constant 0 : i32""",
            "leave gaps",
        ),
        (
            "%p:2 = memref.distinct_objects %m, %m : !grid, !grid\n %r = arith.constant 0 : i32",
            "two of its operands overlap",
        ),
    ],
)
def test_undefined_behaviour_is_an_error_at_the_op(body, message):
    with pytest.raises(UndefinedBehaviour, match=message):
        run(body, "i32", LEAK_STACK)


def test_dead_memory_cannot_be_returned():
    with pytest.raises(UndefinedBehaviour, match=r"result 0 cannot be read: .* has ended"):
        run("%r = memref.alloca() : !row", "!row")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("memref.prefetch %m[%c0, %c0], read, locality<3>, data : !grid", "'memref.prefetch'"),
        ("%e = memref.get_global @outside : !row", "'@outside', which is defined elsewhere"),
        ("%e = memref.alloc() : memref<4xi32, affine_map<(i) -> (i mod 2)>>", "the layout"),
        ("%e = memref.alloc() : memref<2xi32, strided<[4000000000000]>>", "more than"),
        ("%e = arith.index_cast %m : !grid to memref<3x4xindex>", "'arith.index_cast'"),
    ],
)
def test_what_has_no_portable_meaning_is_refused(body, message):
    with pytest.raises(CannotRun, match=message):
        run(f"{body}\n %r = arith.constant 0 : i32", "i32", "memref.global @outside : !row")


# ---- What the meanings of other dialects use


def new_grid():
    memory = Memory(Budget(100))
    return memory, memory.holding(pyir_opt.parse(""), parse_attribute("memref<3x4xi32>"), GRID)


def test_an_access_may_have_a_lane_for_each_trip():
    memory, grid = new_grid()
    seen = []
    memory.watchers.append(lambda memref, at, writes: seen.append((at.tolist(), writes)))
    rows, columns = np.array([[0], [2]]), np.array([1, 3])
    grid.store([rows, columns], -grid.load([1, columns]))
    assert seen == [([5, 7], False), ([[1, 3], [9, 11]], True)]
    assert grid.read()[2].tolist() == [8, -5, 10, -7]


def test_a_lane_that_is_masked_off_touches_nothing():
    memory, grid = new_grid()
    columns = np.arange(2, 6)
    assert grid.load([1, columns], columns < 4, np.array(-1)).tolist() == [6, 7, -1, -1]
    blank = memory.allocate(pyir_opt.parse(""), parse_attribute("memref<4xi32>"), [4])
    blank.store([columns], columns, columns < 4)
    assert mask_of(blank.read()).tolist() == [True, True, False, False]
    assert plain(blank.read())[2:].tolist() == [2, 3]
