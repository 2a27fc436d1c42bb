"""Checks of large models: correct passes are not accused, and faults deep inside are found.

The models here are deep but narrow, so the threshold of size is lowered for them.
"""

import numpy as np
import pytest

import pyir_opt
from pyir_opt.debug.semantics import SemanticsChecker
from pyir_opt.runtime import (
    Interpreter,
    Mode,
    Reference,
    equivalence,
    expectations,
    first_difference,
    functions_in,
    recording,
)
from pyir_opt.runtime import cases as search
from pyir_opt.runtime.compare import tolerance_for, usual_size

DEPTH, WIDTH, ROWS, FAULTY_LAYER = 10, 48, 16, 3
DTYPES = {"f32": np.float32, "f16": np.float16}
FAULTS = ["wrong weight", "dropped op", "swapped operands"]


@pytest.fixture(autouse=True)
def every_model_is_large(monkeypatch):
    monkeypatch.setattr(equivalence, "LARGE_WEIGHTS", 0)
    monkeypatch.setattr(expectations, "MOST_EXACT_TERMS", -1)


def model(element, *, folded=False, fault=None, lowered=True, rows=ROWS, depth=DEPTH):
    """A residual network. Each layer halves what came before, so the effect of a fault fades.

    If `folded`, a scale is multiplied into the weights, which changes how every layer rounds.
    """
    random, lines = np.random.default_rng(0), []
    type = f"tensor<{rows}x{WIDTH}x{element}>"

    def emit(op, type=type):
        lines.append(f"%v{len(lines)} = {op} : {type}")
        return f"%v{len(lines) - 1}"

    def constant(array):
        data = array.astype(DTYPES[element]).tobytes().hex()
        shape = "x".join(map(str, array.shape))
        return emit(f'arith.constant dense<"0x{data}">', f"tensor<{shape}x{element}>")

    x = "%x"
    for layer in range(depth):
        here = fault if layer == FAULTY_LAYER else None
        up, down = random.standard_normal((2, WIDTH, WIDTH)) / WIDTH**0.5
        bias, centre = random.standard_normal((2, WIDTH)) / 8
        up[5, 7] += {"wrong weight": 0.1, "last bits": 2**-9}.get(here, 0)
        y = emit(f"nn.matmul {emit(f'nn.layer_norm {x}')}, {constant(up * (0.7 if folded else 1))}")
        y = y if folded else emit(f"nn.scale {y}, scale = 0.7")
        y = y if here == "dropped op" else emit(f"nn.add {y}, {constant(bias)}")
        y = emit(f"nn.matmul {emit(f'nn.tanh {y}')}, {constant(down / 4)}")
        operands = [y, constant(centre)]
        y = emit("nn.sub {}, {}".format(*operands[:: -1 if here == "swapped operands" else 1]))
        x = emit(f"nn.add {emit(f'nn.scale {x}, scale = 0.5')}, {y}")
    body = "\n".join(lines)
    module = pyir_opt.parse(
        f"func.func @main(%x: {type}) -> {type} {{ {body} return {x} : {type} }}"
    )
    if lowered:
        pyir_opt.run_pipeline(module, "lower")
    return module


def check(module, pipeline):
    checker = SemanticsChecker(None, "main", strict=True)
    pyir_opt.run_pipeline(module, pipeline, hooks=[checker])
    assert checker.reference.checked == ["@main"]


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("pipeline", ["optimize,lower,optimize", "lower,optimize-for-iree"])
def test_our_passes_are_not_accused(element, pipeline):
    check(model(element, lowered=False, depth=2), pipeline)


def test_a_dynamic_model_is_checked_down_to_memrefs():
    check(model("f32", rows="?", depth=2), "optimize,one-shot-bufferize,plan-memory")


@pytest.mark.parametrize("lowered", [False, True])
@pytest.mark.parametrize("element", DTYPES)
def test_other_rounding_is_accepted_only_if_it_is_declared(element, lowered):
    reference = Reference(model(element, lowered=lowered))
    folded = model(element, folded=True, lowered=lowered)
    assert reference.difference(folded, ["@main"]) is None
    assert reference.difference(folded)


@pytest.mark.parametrize("element", DTYPES)
def test_faults_are_found_among_changes_of_rounding(element):
    reference = Reference(model(element))
    for fault in FAULTS:
        assert reference.difference(model(element, folded=True, fault=fault), ["@main"]), fault


@pytest.mark.parametrize("element", DTYPES)
def test_a_pass_that_keeps_rounding_is_held_to_every_bit(element):
    reference = Reference(model(element))
    for fault in [*FAULTS, "last bits"]:
        assert reference.difference(model(element, fault=fault)), fault


def test_a_fault_is_found_where_it_is_though_the_outputs_agree():
    right, wrong = model("f16", depth=24), model("f16", folded=True, fault="wrong weight", depth=24)
    found = Reference(right).difference(wrong, ["@main"])
    assert found.what.startswith("the result of 'linalg.")
    outputs = [pyir_opt.interpret(one, *found.case.args)[0] for one in (right, wrong)]
    assert first_difference("", *outputs, tolerance_for(usual_size(outputs), 2**-7)) is None


def test_faults_are_found_in_a_model_that_works_in_place():
    def in_place(**options):
        module = model("f16", lowered=False, **options)
        pyir_opt.run_pipeline(module, "inplace")
        assert "nn.tanh_" in pyir_opt.to_text(module)
        return module

    reference = Reference(in_place())
    assert reference.difference(in_place(folded=True), ["@main"]) is None
    assert reference.difference(in_place(folded=True, fault="wrong weight"), ["@main"])


def test_only_what_changed_runs_again():
    def run(module, earlier):
        args = [np.linspace(-1, 1, ROWS * WIDTH, dtype=np.float32).reshape(ROWS, WIDTH)]
        interpreter, record = (
            Interpreter(module, mode=Mode.REPRODUCIBLE),
            recording.Recording(earlier),
        )
        outcome = interpreter.run(functions_in(module)["@main"], args, recording=record)
        return record, outcome

    first, before = run(model("f32", lowered=False), [])
    again, after = run(model("f32", lowered=False), [first])
    assert after.results[0] is before.results[0]
    assert (after.steps, after.trace.products) == (before.steps, before.trace.products)
    changed, _ = run(model("f32", lowered=False, fault="wrong weight"), [again])
    old = set(map(id, first.values.values()))
    products = [id(x) in old for value, x in changed.values.items() if value.op.name == "nn.matmul"]
    assert products == [True] * (2 * FAULTY_LAYER) + [False] * (2 * (DEPTH - FAULTY_LAYER))


def test_a_model_that_is_too_large_to_record_is_still_checked(monkeypatch):
    monkeypatch.setattr(recording, "_MOST_BYTES", 20_000)
    check(model("f32"), "optimize")
    assert Reference(model("f32")).difference(model("f32", fault="last bits"))


def test_a_model_with_few_weights_is_large_if_its_products_are_too_slow(monkeypatch):
    monkeypatch.setattr(equivalence, "LARGE_WEIGHTS", 1 << 30)
    monkeypatch.setattr(search, "SEARCH_STEPS", 1000)
    type = "tensor<256x256xf32>"
    body = f"%y = nn.matmul %x, %x : {type} return %y : {type}"
    text = f"func.func @main(%x: {type}) -> {type} {{ {body} }}"
    assert Reference(pyir_opt.parse(text)).checked == ["@main"]


def program(element, body, **vectors):
    """A function from `%x` to `%y`, given ops without their types, and constant vectors."""
    type, vector = f"tensor<{ROWS}x{WIDTH}x{element}>", f"tensor<{WIDTH}x{element}>"
    lines = [
        f"%{name} = arith.constant dense<{array.round(5).tolist()}> : {vector}"
        for name, array in vectors.items()
    ]
    lines += [f"{op} : {type}" for op in [*body.split(";"), "return %y"]]
    return pyir_opt.parse(f"func.func @main(%x: {type}) -> {type} {{ {' '.join(lines)} }}")


FEW = (np.arange(WIDTH) % 8 == 0).astype(float)


def test_a_tensor_may_be_meant_to_differ_in_few_elements():
    bias = np.linspace(1, 2, WIDTH)
    apart = program("f32", "%t = nn.add %x, %a; %y = nn.add %t, %b", a=bias, b=FEW / 3)
    merged = program("f32", "%y = nn.add %x, %c", c=bias + (FEW / 3).round(5))
    assert Reference(apart).difference(merged, ["@main"]) is None


def test_rounding_may_show_where_terms_cancel_in_either_version():
    end = "%e = nn.scale %d, scale = 0.002; %y = nn.add %x, %e"
    cancelling = "%a = nn.add %x, %offset; %b = nn.sub %a, %offset; %d = nn.scale %b, scale = 0.7"
    bodies = [f"{cancelling}; {end}", f"%d = nn.scale %x, scale = 0.7; {end}"]
    for order in (bodies, bodies[::-1]):
        old, new = (program("f16", body, offset=30 * FEW) for body in order)
        assert Reference(old).difference(new, ["@main"]) is None


def test_a_linalg_op_may_have_no_results():
    module = pyir_opt.parse("""func.func @main(%x: tensor<8xi1>) -> tensor<8xi1> {
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          ins(%x : tensor<8xi1>) {
        ^bb0(%in: i1):
          linalg.yield
      }
      return %x : tensor<8xi1>
    }""")
    assert Reference(module).checked == ["@main"]


def product_then(op):
    """A function with a product, and an elementwise op on another argument."""
    type = "tensor<8x8xf32>"
    return pyir_opt.parse(f"""func.func @main(%x: {type}, %y: {type}) -> ({type}, {type}) {{
      %zero = arith.constant dense<0.0> : {type}
      %p = nn.matmul %x, %x : {type}
      %q = {op} : {type}
      return %p, %q : {type}, {type}
    }}""")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("arith.maximumf %y, %zero", "arith.maxnumf %y, %zero"),
        ("arith.addf %y, %zero", "arith.subf %y, %zero"),
    ],
)
def test_a_large_function_gets_edge_values(right, wrong):
    reference = Reference(product_then(right))
    assert reference.difference(product_then(right)) is None
    assert reference.difference(product_then(wrong))


def test_a_small_product_among_many_weights_is_held_to_its_own_rounding(monkeypatch):
    def product(multiply):
        return pyir_opt.parse(f"""!t = tensor<8x8xf16>
        func.func @main(%x: !t, %y: !t, %z: tensor<8x8xf32>) -> tensor<8x8xf32> {{
          %p = linalg.generic {{
            indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                             affine_map<(i, j, k) -> (i, j)>],
            iterator_types = ["parallel", "parallel", "reduction"]
          }} ins(%x, %y : !t, !t) outs(%z : tensor<8x8xf32>) {{
          ^bb0(%a: f16, %b: f16, %sum: f32):
            {multiply}
            %next = arith.addf %sum, %term : f32
            linalg.yield %next : f32
          }} -> tensor<8x8xf32>
          return %p : tensor<8x8xf32>
        }}""")

    monkeypatch.setattr(expectations, "MOST_EXACT_TERMS", 1000)
    narrow = "%m = arith.mulf %a, %b : f16  %term = arith.extf %m : f16 to f32"
    wide = "%c = arith.extf %a : f16 to f32  %d = arith.extf %b : f16 to f32"
    wide += "  %term = arith.mulf %c, %d : f32"
    assert Reference(product(wide)).difference(product(narrow))


def embedding(*, wrong_row=None, limit=1000, index="arith.index_cast %id : i64 to index", product):
    table = np.random.default_rng(0).standard_normal((1000, 8), np.float32)
    if wrong_row is not None:
        table[wrong_row, 3] += 0.1
    end = "nn.matmul %rows, %rows" if product else "nn.tanh %rows"
    return pyir_opt.parse(f"""!t = tensor<8x8xf32>
    func.func @main(%unused: tensor<8xi64>, %ids: tensor<8xi64>) -> !t {{
      %table = arith.constant dense<"0x{table.tobytes().hex()}"> : tensor<1000x8xf32>
      %limit = arith.constant {limit} : i64
      %byte = arith.constant 255 : i64
      %empty = tensor.empty() : !t
      %rows = linalg.generic {{
        indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]
      }} ins(%ids : tensor<8xi64>) outs(%empty : !t) {{
      ^bb0(%id: i64, %out: f32):
        %fits = arith.cmpi ult, %id, %limit : i64
        cf.assert %fits, "no such token"
        %low = arith.andi %id, %byte : i64
        %row = {index}
        %column = linalg.index 1 : index
        %element = tensor.extract %table[%row, %column] : tensor<1000x8xf32>
        linalg.yield %element : f32
      }} -> !t
      %y = {end} : !t
      return %y : !t
    }}""")


@pytest.mark.parametrize("product", [False, True])
@pytest.mark.parametrize("rounded", [[], ["@main"]])
def test_token_ids_reach_all_of_a_table(product, rounded):
    reference = Reference(embedding(product=product))
    assert reference.difference(embedding(product=product), rounded) is None
    for fault in [
        {"wrong_row": 617},
        {"limit": 999},
        {"limit": 1001},
        {"index": "arith.index_cast %low : i64 to index"},
    ]:
        assert reference.difference(embedding(product=product, **fault), rounded), fault
