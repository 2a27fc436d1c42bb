"""The interpreter: exact results, undefined behaviour, unset elements, buffers and budgets."""

import re

import numpy as np
import pytest

import pyir_opt
from pyir_opt import dialects, ir
from pyir_opt.runtime import CannotRun, FailedAssert, Interpreter, UndefinedBehaviour, budget

ID = "affine_map<(i) -> (i)>"


def module_of(signature, body):
    """The body starts on line 2."""
    return pyir_opt.parse(f"func.func @main{signature} {{\n{body}\n}}", allow_unregistered=True)


def run(signature, body, *args):
    return pyir_opt.interpret(module_of(signature, body), *args)


def outcome_of(module, *args, **options):
    return Interpreter(module).run(module.body.ops[0], args, **options)


def floats(*numbers):
    return np.array(numbers, np.float32)


def mapped(body, type="f32"):
    """Maps `%x`, of four elements, to `%y`. The body has `%a`, and yields `%b`."""
    tensor = f"tensor<4x{type}>"
    return f"""%e = tensor.empty() : {tensor}
        %y = linalg.generic {{indexing_maps = [{ID}, {ID}], iterator_types = ["parallel"]}}
            ins(%x : {tensor}) outs(%e : {tensor}) {{
        ^bb0(%a: {type}, %out: {type}):
          {body}
          linalg.yield %b : {type}
        }} -> {tensor}
        return %y : {tensor}"""


def test_every_op_that_computes_has_a_meaning():
    run_by_their_parent = {"linalg.index", "tensor.parallel_insert_slice"}
    no_computation = {"builtin.module", "builtin.unrealized_conversion_cast", "func.func"}
    no_computation |= {
        "memref.global",
        "ml_program.global",
        "ml_program.func",
        "ml_program.subgraph",
    }
    up_to_the_machine = {"memref.prefetch", "memref.dma_start", "memref.dma_wait"}
    up_to_the_machine |= {"affine.prefetch", "affine.dma_start", "affine.dma_wait"}
    up_to_the_machine |= {"vector.vscale", "vector.scalable.extract", "vector.scalable.insert"}
    lacking = {
        defn.name
        for name in dialects.BUILT_IN - {"tosa", "transform"}
        for defn in dialects.find_dialect(name).ops.values()
        if not (defn.plain.meaning or defn.traits & ir.traits.TERMINATOR or is_structured(defn))
    }
    assert lacking <= run_by_their_parent | no_computation | up_to_the_machine


def is_structured(defn):
    return defn.name.startswith("linalg.") and defn.regions


# ---- Exactness


@pytest.mark.parametrize(
    ("op", "type", "a", "b", "expected"),
    [
        ("addi", "i8", 127, 1, -128),
        ("muli", "i64", 1 << 62, 4, 0),
        ("addi", "i5", 15, 1, -16),
        ("divsi", "i32", -7, 2, -3),
        ("divui", "i8", -2, 2, 127),
        ("addf", "f16", 2048.0, 1.0, 2048.0),
        ("addf", "bf16", 256.0, 1.0, 256.0),
        ("addf", "f32", -0.0, 0.0, 0.0),
        ("maximumf", "f32", 0.0, -0.0, 0.0),
        ("minimumf", "f32", 0.0, -0.0, -0.0),
        ("maximumf", "f32", 1.0, np.nan, np.nan),
        ("maxnumf", "f32", 1.0, np.nan, 1.0),
        ("divf", "f32", 1.0, -0.0, -np.inf),
    ],
)
def test_scalars_wrap_and_round_at_their_own_width(op, type, a, b, expected):
    body = f"%c = arith.{op} %a, %b : {type}\n return %c : {type}"
    (result,) = run(f"(%a: {type}, %b: {type}) -> {type}", body, a, b)
    assert repr(result.item()) == repr(expected)


@pytest.mark.parametrize(
    "text",
    [
        "linalg.reduce { arith.addf } ins(%x : T) outs(%zero : tensor<f32>) dimensions = [0]",
        "linalg.dot ins(%x, %ones : T, T) outs(%zero : tensor<f32>) -> tensor<f32>",
        "nn.reduce_sum %x : tensor<f32>",
    ],
)
def test_a_sum_takes_its_terms_in_order(text):
    x = floats(2**24, *[1] * 999)  # each 1 is lost alone, and would count if they were added first
    body = f"""%zero = arith.constant dense<0.0> : tensor<f32>
        %ones = arith.constant dense<1.0> : T
        %y = {text}
        return %y : tensor<f32>""".replace("T", "tensor<1000xf32>")
    assert run("(%x: tensor<1000xf32>) -> tensor<f32>", body, x) == [2**24]


def test_softmax_rounds_alike_along_either_axis():
    x, type = np.random.default_rng(0).standard_normal((40, 40), np.float32), "tensor<40x40xf32>"

    def softmax(x, axis):
        op = f"linalg.softmax dimension({axis}) ins(%x : {type}) outs(%x : {type}) -> {type}"
        return run(f"(%x: {type}) -> {type}", f"%y = {op}\n return %y : {type}", x)[0]

    assert np.array_equal(softmax(x, 1), softmax(x.T, 0).T)
    assert np.allclose(softmax(x, 1), np.exp(x) / np.exp(x).sum(1, keepdims=True))


@pytest.mark.parametrize(("m", "r"), [(2, 3), (4, 3), (2, 5)])
@pytest.mark.parametrize("is_square", [True, False])
def test_winograd_transforms_make_a_convolution(m, r, is_square):
    def transform(what, x, shape):
        a, b = (f"tensor<{'x'.join(map(str, extents))}xf64>" for extents in (x.shape, shape))
        op = f"linalg.winograd_{what}_transform fmr(F_{m}_{r}) ins(%x : {a}) outs(%y : {b}) -> {b}"
        return run(
            f"(%x: {a}, %y: {b}) -> {b}", f"%z = {op}\n return %z : {b}", x, np.zeros(shape)
        )[0]

    random, width, stride = np.random.default_rng(0), *((r, m) if is_square else (1, 1))
    tile = (m + r - 1, stride + width - 1)
    image = random.standard_normal((1, 2 * m + r - 1, 3 * stride + width - 1, 2))
    filter = random.standard_normal((5, r, width, 2))
    operands = (
        transform("input", image, (*tile, 2, 3, 1, 2)),
        transform("filter", filter, (*tile, 2, 5)),
    )
    found = transform(
        "output", np.einsum("abijnc,abcf->abijnf", *operands), (1, 2 * m, 3 * stride, 5)
    )
    windows = np.lib.stride_tricks.sliding_window_view(image, (r, width), axis=(1, 2))
    assert np.allclose(found, np.einsum("nhwcab,fabc->nhwf", windows, filter))


def test_a_body_with_a_branch_runs_element_by_element():
    body = """%zero = arith.constant 0 : i32
        %twelve = arith.constant 12 : i32
        %safe = arith.cmpi ne, %a, %zero : i32
        %b = scf.if %safe -> i32 {
          %q = arith.divsi %twelve, %a : i32
          scf.yield %q : i32
        } else {
          scf.yield %a : i32
        }"""
    (y,) = run("(%x: tensor<4xi32>) -> tensor<4xi32>", mapped(body, "i32"), [3, 0, -4, 0])
    assert y.tolist() == [4, 0, -3, 0]


def test_a_generator_with_a_branch_runs_element_by_element():
    body = """%y = tensor.generate %n {
        ^bb0(%i: index):
          %v = scf.index_switch %i -> index
            case 1 { scf.yield %n : index }
            default { scf.yield %i : index }
          tensor.yield %v : index
        } : tensor<?xindex>
        return %y : tensor<?xindex>"""
    assert run("(%n: index) -> tensor<?xindex>", body, 3)[0].tolist() == [0, 3, 2]
    assert run("(%n: index) -> tensor<?xindex>", body, 0)[0].tolist() == []


def test_a_map_may_divide():
    body = f"""%y = linalg.generic {{
          indexing_maps = [affine_map<(i) -> (i floordiv 2)>, {ID}], iterator_types = ["parallel"]
        }} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {{
        ^bb0(%a: f32, %out: f32):
          linalg.yield %a : f32
        }} -> tensor<4xf32>
        return %y : tensor<4xf32>"""
    (y,) = run("(%x: tensor<4xf32>) -> tensor<4xf32>", body, floats(5, 6, 7, 8))
    assert y.tolist() == [5, 5, 6, 6]


def test_random_ops_follow_the_seed():
    module = module_of(
        "() -> (tensor<9xf32>, tensor<9xf32>)",
        """%a = nn.uniform : tensor<9xf32>
        %b = nn.uniform : tensor<9xf32>
        return %a, %b : tensor<9xf32>, tensor<9xf32>""",
    )
    (a, b), again, other = (outcome_of(module, seed=seed).results for seed in (0, 0, 1))
    assert np.array_equal([a, b], again)
    assert not np.array_equal(a, b)
    assert not np.array_equal(a, other[0])


# ---- Undefined behaviour


@pytest.mark.parametrize(
    ("text", "n", "message"),
    [
        ("arith.divui %n, %n : index", 0, "'arith.divui': division by zero"),
        ("tensor.extract %x[%n] : tensor<?xf32>", 2, "index 2 is out of bounds"),
        ("tensor.extract %x[%n] : tensor<?xf32>", -1, "index -1 is out of bounds"),
        ("tensor.extract_slice %x[%n] [2] [1] : tensor<?xf32> to tensor<2xf32>", 1, "does not fit"),
        ("tensor.empty(%n) : tensor<?xf32>", -1, r"cannot have the shape \[-1\]"),
        ("tensor.cast %x : tensor<?xf32> to tensor<3xf32>", 0, r"gives the shape \[2\]"),
        ("arith.addf %x, %one : tensor<?xf32>", 0, r"have the shapes \[2\] and \[1\]"),
        (
            "linalg.copy ins(%x : tensor<?xf32>) outs(%one : tensor<?xf32>) -> tensor<?xf32>",
            0,
            "has the extent 1, but its loop runs 2 times",
        ),
    ],
)
def test_undefined_behaviour_is_reported_at_its_op(text, n, message):
    signature = "(%x: tensor<?xf32>, %one: tensor<?xf32>, %n: index)"
    with pytest.raises(UndefinedBehaviour, match=f"^<string>:2:6: .*{message}"):
        run(signature, f"%y = {text}\n return", floats(1, 2), floats(3), n)


@pytest.mark.parametrize("text", ["nn.add %x, %one : tensor<?xf32>", "nn.exp %x : tensor<3xf32>"])
def test_a_failed_check_stops_the_program_as_an_assert_does(text):
    signature = "(%x: tensor<?xf32>, %one: tensor<?xf32>)"
    with pytest.raises(FailedAssert, match=r"^<string>:2:6: error: check failed: 'nn\."):
        run(signature, f"%y = {text}\n return", floats(1, 2), floats(3))


def test_a_fault_in_a_body_is_reported_at_the_inner_op():
    body = mapped("%b = arith.remsi %a, %a : i32", "i32")
    with pytest.raises(UndefinedBehaviour, match=r"^<string>:6:.*'arith.remsi'"):
        run("(%x: tensor<4xi32>) -> tensor<4xi32>", body, [1, 2, 0, 4])


def test_an_assert_fails_if_any_element_fails_it():
    body = mapped('cf.assert %a, "a false element"\n %b = arith.ori %a, %a : i1', "i1")
    signature = "(%x: tensor<4xi1>) -> tensor<4xi1>"
    assert run(signature, body, [True] * 4)[0].all()
    with pytest.raises(FailedAssert, match="a false element"):
        run(signature, body, [True, True, False, True])


# ---- Unset elements

HALF_SET = """%e = tensor.empty() : tensor<4xf32>
    %h = tensor.insert_slice %x into %e[0] [2] [1] : tensor<2xf32> into tensor<4xf32>
    """


@pytest.mark.parametrize(
    ("text", "unset"),
    [
        ("arith.negf %h : T", [0, 0, 1, 1]),
        ("nn.flip %h, axes = [0] : T", [1, 1, 0, 0]),
        ("nn.softmax %h : T", [1, 1, 1, 1]),
        ("linalg.exp ins(%h : T) outs(%e : T) -> T", [0, 0, 1, 1]),
        ("tensor.insert_slice %x into %h[2] [2] [1] : tensor<2xf32> into T", [0, 0, 0, 0]),
        ("arith.select %mask, %h, %ones : tensor<4xi1>, T", [0, 0, 1, 0]),
        ("scf.execute_region -> T { scf.yield %h : T }", [0, 0, 1, 1]),
        (
            "scf.forall (%i) in (1) shared_outs(%s = %h) -> T { scf.forall.in_parallel {"
            " tensor.parallel_insert_slice %x into %s[1] [2] [1] : tensor<2xf32> into T } }",
            [0, 0, 0, 1],
        ),
    ],
)
def test_unset_elements_spread_only_to_what_depends_on_them(text, unset):
    body = f"""{HALF_SET}
        %mask = arith.constant dense<[true, false, true, false]> : tensor<4xi1>
        %ones = arith.constant dense<1.0> : T
        %y = {text}
        return %y : T""".replace(" T", " tensor<4xf32>")
    (y,) = outcome_of(module_of("(%x: tensor<2xf32>) -> tensor<4xf32>", body), floats(1, 2)).results
    assert list(getattr(y, "mask", [0] * 4)) == unset


def test_an_unset_result_names_the_op_that_left_it_so():
    message = r"(?s)result 0 at \[2\] depends on an element.*:2:6: note: 'tensor.empty' left it"
    with pytest.raises(UndefinedBehaviour, match=message):
        run("(%x: tensor<2xf32>) -> tensor<4xf32>", f"{HALF_SET} return %h : tensor<4xf32>", [1, 2])


@pytest.mark.parametrize(
    "use", ["scf.if %c {}", 'cf.assert %c, "unset"', "cf.cond_br %c, ^next, ^next\n^next:"]
)
def test_a_decision_on_an_unset_value_is_undefined(use):
    body = f"%e = tensor.empty() : tensor<i1>\n%c = tensor.extract %e[] : tensor<i1>\n{use}\nreturn"
    with pytest.raises(UndefinedBehaviour, match=r"^<string>:4:.*never set"):
        run("()", body)


# ---- Buffers


def unverified(text, plain):
    """With an op made in place behind the verifier's back, as a wrong pass would."""
    module = pyir_opt.parse(text)
    for op in module.walk():
        if op.name == plain:
            op.defn = pyir_opt.find_op(f"{plain}_")
    return module


def test_an_in_place_op_overwrites_its_operand_and_the_views_of_it():
    text = """func.func @main(%x: tensor<2xf32>) -> tensor<1x2xf32> {
      %a = nn.neg %x : tensor<2xf32>
      %view = nn.unsqueeze %a, axes = [0] : tensor<1x2xf32>
      %b = nn.relu %a : tensor<2xf32>
      return %view : tensor<1x2xf32>
    }"""
    assert outcome_of(unverified(text, "nn.relu"), floats(1, -2)).results[0].tolist() == [[0, 2]]
    stop = outcome_of(unverified(text, "nn.neg"), floats(1, -2)).stop
    assert "overwrites a tensor that belongs to the caller" in str(stop)


def test_an_in_place_op_on_a_view_of_a_memref_works_on_a_copy():
    text = """func.func @main(%m: memref<2xf32>) -> tensor<2xf32> {
      %t = "bufferization.to_tensor"(%m) <{restrict}> : (memref<2xf32>) -> tensor<2xf32>
      %r = nn.relu_ %t : tensor<2xf32>
      return %r : tensor<2xf32>
    }"""
    outcome = outcome_of(pyir_opt.parse(text), floats(1, -2))
    assert outcome.results[0].tolist() == [1, 0]
    assert outcome.writable[0].tolist() == [1, -2]


def test_a_transpose_is_a_new_buffer():
    body = """%a = nn.neg %x : tensor<1x2xf32>
        %t = nn.transpose %a, perm = [1, 0] : tensor<2x1xf32>
        %b = nn.relu_ %t : tensor<2x1xf32>
        return %a : tensor<1x2xf32>"""
    (a,) = run("(%x: tensor<1x2xf32>) -> tensor<1x2xf32>", body, [[1, -2]])
    assert a.tolist() == [[-1, 2]]


def test_a_writable_argument_is_written_in_a_copy():
    signature = "(%x: tensor<2xf32> {bufferization.writable = true})"
    x = floats(-1, 2)
    outcome = outcome_of(module_of(signature, "%y = nn.relu_ %x : tensor<2xf32>\n return"), x)
    assert (outcome.writable[0].tolist(), x.tolist()) == ([0, 2], [-1, 2])


def test_a_call_keeps_the_tensor_that_the_callee_overwrites():
    text = """!t = tensor<2xf32>
    func.func @relu(%x: !t {bufferization.writable = true}) -> !t {
      %y = nn.relu_ %x : !t
      return %y : !t
    }
    func.func @main(%x: !t) -> (!t, !t) {
      %y = func.call @relu(%x) : (!t) -> !t
      return %x, %y : !t, !t
    }"""
    assert np.array_equal(pyir_opt.interpret(pyir_opt.parse(text), [-1, 2]), [[-1, 2], [0, 2]])


@pytest.mark.parametrize("alloc", ["alloc", "alloca"])
def test_memrefs_hold_what_was_stored(alloc):
    body = f"""%m = memref.{alloc}(%n) : memref<?xindex>
        memref.store %n, %m[%at] : memref<?xindex>
        %y = memref.load %m[%from] : memref<?xindex>
        return %y : index"""
    signature = "(%n: index, %at: index, %from: index) -> index"
    assert run(signature, body, 3, 1, 1) == [3]
    with pytest.raises(UndefinedBehaviour, match="never set"):
        run(signature, body, 3, 1, 2)
    with pytest.raises(UndefinedBehaviour, match="index 3 is out of bounds"):
        run(signature, body, 3, 3, 1)


def test_linalg_on_one_memref_sees_its_own_writes():
    body = f"""linalg.generic {{
          indexing_maps = [affine_map<(i) -> (3 - i)>, {ID}], iterator_types = ["parallel"]
        }} ins(%m : memref<4xf32>) outs(%m : memref<4xf32>) {{
        ^bb0(%a: f32, %out: f32):
          linalg.yield %a : f32
        }}
        return"""
    outcome = outcome_of(module_of("(%m: memref<4xf32>)", body), floats(1, 2, 3, 4))
    assert np.asarray(outcome.writable[0]).tolist() == [4, 3, 3, 4]


# ---- Limits

HUGE = """%n = arith.constant 1000000000000 : index
    %t = arith.constant dense<1000000000000> : tensor<i64>
    %one = arith.constant 1 : index
    %f = arith.constant 1.0 : f32
    %big = arith.constant dense<1.0> : tensor<8000x8000xf32>
    %image = arith.constant dense<1.0> : tensor<1x1x8000x8000xf32>
    """


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%y = tensor.empty() : tensor<100000x100000xf32>", "a tensor of more than"),
        ("%y = tensor.splat %f[%n] : tensor<?xf32>", "a tensor of more than"),
        ("%y = nn.full value = 1, shape = [%t] : tensor<?xf32>", "a tensor of more than"),
        ("%y = memref.alloc(%n) : memref<?xf32>", "a tensor of more than"),
        ("scf.for %i = %one to %n step %one {}", "steps"),
        ("scf.forall (%i, %j) in (%n, %n) {}", "steps"),
        ("cf.br ^loop\n^loop:\n cf.br ^loop\n^end:", "steps"),
        ("%y = nn.matmul %big, %big : tensor<8000x8000xf32>", "steps"),
        (
            "%y = nn.pool2d %image, kind = max, kernel = [4001, 4001] : tensor<1x1x4000x4000xf32>",
            "steps",
        ),
        (
            "%y = linalg.matmul ins(%big, %big : tensor<8000x8000xf32>, tensor<8000x8000xf32>)"
            " outs(%big : tensor<8000x8000xf32>) -> tensor<8000x8000xf32>",
            "steps",
        ),
        ('"other.op"() : () -> ()', "'other.op', which has no meaning"),
        ("%y = arith.constant dense<(1, 2)> : tensor<complex<i32>>", "type 'complex<i32>'"),
        ("%y = arith.constant 1 : i128", "values of type 'i128'"),
    ],
)
def test_what_cannot_run_is_refused(text, message):
    stop = outcome_of(module_of("()", f"{HUGE}{text}\n return"), steps=40_000).stop
    assert isinstance(stop, CannotRun)
    assert re.search(message, stop.summary)


def test_endless_recursion_is_refused():
    with pytest.raises(CannotRun, match=r"nested calls|lack of stack"):
        run("()", "func.call @main() : () -> ()\n return")


def test_memory_counts_only_while_a_tensor_is_live(monkeypatch):
    monkeypatch.setattr(budget, "MOST_BYTES", 3_500_000)
    type, x = "tensor<250000xf32>", np.zeros(250_000, np.float32)
    chain = "\n".join(f"%{i + 1} = arith.negf %{i} : {type}" for i in range(8))
    assert outcome_of(module_of(f"(%0: {type})", f"{chain}\n return"), x).stop is None
    all_live = f"{chain}\n %all = tensor.concat dim(0) %1, %3, %5, %7 : ({', '.join([type] * 4)})"
    stop = outcome_of(module_of(f"(%0: {type})", f"{all_live} -> tensor<?xf32>\n return"), x).stop
    assert "of tensors at once" in str(stop)


def test_a_loop_nest_of_no_trips_still_gives_a_buffer_of_its_own():
    body = """%sum = linalg.reduce { arith.addf } ins(%x : tensor<2x0xf32>)
            outs(%start : tensor<2xf32>) dimensions = [1]
        %y = nn.neg_ %sum : tensor<2xf32>
        return %y, %start : tensor<2xf32>, tensor<2xf32>"""
    signature = "(%x: tensor<2x0xf32>, %start: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)"
    y, start = run(signature, body, np.zeros((2, 0), np.float32), floats(1, 2))
    assert (y.tolist(), start.tolist()) == ([-1, -2], [1, 2])
