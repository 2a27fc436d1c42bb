"""What the importer makes of particular programs, and how it refuses others."""

import json
import random
import re

import numpy as np
import pytest
from paddle_json import Block
from test_paddle_programs import NAMES, text_of

import pyir_opt

X = np.array([-1, 2], np.float32)


def results(text, *args):
    return [array.tolist() for array in pyir_opt.interpret(pyir_opt.parse(text), *args)]


def body(text):
    lines = pyir_opt.to_text(pyir_opt.parse(text)).splitlines()[2:-3]
    return [line.strip().partition(" : ")[0] for line in lines]


def refusal(text):
    with pytest.raises(pyir_opt.IRError) as caught:
        pyir_opt.parse(text, name="model.json")
    first_line = str(caught.value).splitlines()[0]
    assert re.match(r"model\.json:\d+:\d+: error: ", first_line)
    return first_line.partition("error: ")[2]


def test_constant_operands_become_attributes_in_few_digits():
    b = Block()
    x = b.data("?x4xf32")
    y = b.op(
        "scale",
        x,
        b.number(0.1),
        gives="?x4xf32",
        bias=9.999999747378752e-06,
        bias_after_scale=True,
    )
    assert body(b.program(b.op("reshape", y, b.integers(0, 2, -1), gives="?x2x2xf32"))) == [
        "%scale = nn.scale %x, scale = 0.1, bias = 1e-05",
        "%reshape = nn.reshape %scale, shape = [keep, 2, -1]",
    ]


def test_an_extent_that_is_static_stays_so_through_a_shape():
    b = Block()
    shape = b.op("shape", b.data("?x4xf32"), gives="2xi32")
    width = b.op(
        "slice", shape, b.integers(1), b.integers(2), gives="1xi32", axes=[0], decrease_axis=[]
    )
    ones = b.op("full_with_tensor", b.number(1), width, gives="?xf32", dtype="float32")
    assert body(b.program(ones)) == ["%full_with_tensor = nn.full value = 1.0"]


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_each_format_version_is_read(version):
    b = Block()  # before version 3, this op has no `output_size`
    y = b.op("repeat_interleave", b.data("2xf32"), gives="4xf32", repeats=2, axis=0)
    text = b.program(y).replace('"version": 4', f'"version": {version}')
    assert results(text, X) == [[-1, -1, 2, 2]]


def stretched_values(text):
    return re.findall(r"nn\.stretch (%\w+), shape = (\[.*\])", "\n".join(body(text)))


def test_extents_that_are_provably_equal_are_not_stretched():
    b = Block()
    x, y = b.data("?x?xf32"), b.data("?x?xf32", "y")
    square = b.op("matmul", x, x, gives="?x?xf32")
    turned = b.op("transpose", x, gives="?x?xf32", perm=[1, 0])
    stack = b.op("stack", b.op("0.combine", x, y, gives="list"), gives="2x?x?xf32", axis=0)
    sums = [b.op("add", *pair, gives="?x?xf32") for pair in [(square, turned), (x, y)]]
    assert stretched_values(b.program(stack, *sums)) == []


def test_only_the_axes_that_may_differ_are_stretched():
    b = Block()
    x = b.data("?x?xf32")
    part = b.op(
        "slice", x, b.integers(0), b.integers(3), gives="?x?xf32", axes=[1], decrease_axis=[]
    )
    text = b.program(b.op("add", part, x, gives="?x?xf32"))
    assert [shape[:7] for _, shape in stretched_values(text)] == ["[keep, "] * 2


def test_a_tensor_is_stretched_against_another_only_once():
    b = Block()
    total, mask = b.data("?xf32"), b.data("?xf32", "mask")
    for _ in range(3):
        total = b.op("add", total, mask, gives="?xf32")
    text = b.program(total)
    assert [name for name, _ in stretched_values(text)] == ["%x", "%mask", "%mask", "%mask"]
    assert results(text, X[:1], X) == [[-4, 5]]
    assert results(text, X, X[:1]) == [[-4, -1]]


def test_an_equality_from_one_branch_does_not_hold_after_it():
    b, then = Block(), Block()
    x, y, condition = b.data("?xf32"), b.data("?xf32", "y"), b.data("bool", "c")
    then.yielding(then.op("dot", x, y, gives="f32"))
    dot = b.op("if", condition, gives="f32", regions=[then, Block().yielding(b.data("f32", "z"))])
    text = b.program(dot, b.op("add", x, y, gives="?xf32"))
    assert results(text, X, X[1:], False, 0.0) == [0, [1, 4]]


def test_an_extent_stretches_in_the_first_turn_of_a_loop_and_not_later():
    b, turn = Block(), Block("?xf32", "bool")
    x, y = b.data("?xf32"), b.data("?xf32", "y")
    yes, no = b.data("bool", "yes"), b.data("bool", "no")
    turn.yielding(turn.args[1], turn.op("add", turn.args[0], y, gives="?xf32"), no)
    total, _ = b.op("while", yes, x, yes, gives=["?xf32", "bool"], regions=[turn])
    assert results(b.program(total), X[:1], X, True, False) == [[-3, 3]]


def test_each_tensor_of_a_loop_has_the_position_of_its_result():
    """IREE crashes on any other loop."""
    b, turn = Block(), Block("2xf32")
    x, yes, no = b.data("2xf32"), b.data("bool", "yes"), b.data("bool", "no")
    turn.yielding(no, turn.op("add", turn.args[0], x, gives="2xf32"))
    text = b.program(b.op("while", yes, x, gives="2xf32", regions=[turn]))
    assert "(tensor<2xf32>, i1) -> tensor<2xf32>" in pyir_opt.to_text(pyir_opt.parse(text))
    assert results(text, X, True, False) == [(2 * X).tolist()]


def test_any_name_of_an_input_reads_back():
    b = Block()
    values = [b.data("f32", name) for name in ("0 größe", "", "a/b", "a_b", "\ud800")]
    printed = pyir_opt.to_text(pyir_opt.parse(b.program(*values)))
    assert "return %_0_gr__e, %_, %a_b, %a_b_0, %__0" in printed
    assert pyir_opt.to_text(pyir_opt.parse(printed)) == printed


def test_results_come_in_the_order_of_their_columns():
    b = Block()
    x, y = b.data("f32"), b.data("f32", "y")
    b.op("fetch", x, col=1)
    b.op("fetch", y, col=0)
    assert results(b.program(), 1.0, 2.0) == [2, 1]


def test_a_layer_is_the_location_of_its_ops():
    b = Block()
    y = b.op("relu", b.data("2xf32"), gives="2xf32", struct_name="/Block/ReLU/")
    assert '"/Block/ReLU/"' in pyir_opt.to_text(pyir_opt.parse(b.program(y)), locations=True)


def test_a_write_is_seen_under_every_id_of_its_buffer():
    b = Block()
    x = b.data("2xf32")
    before, once = b.op("abs", x, gives="2xf32"), b.op("relu_", x, gives="2xf32")
    twice = b.op("square_", once, gives="2xf32")
    assert results(b.program(before, x, once, twice), X) == [[1, 2], [0, 4], [0, 4], [0, 4]]


@pytest.mark.parametrize(("taken", "expected"), [(True, [0, 2]), (False, [-1, 2])])
def test_a_write_inside_a_branch_is_seen_after_it(taken, expected):
    b, then = Block(), Block()
    x, condition = b.data("2xf32"), b.data("1xbool", "c")
    then.op("relu_", x, gives="2xf32")
    b.op("if", condition, regions=[then, Block()])
    assert results(b.program(x), X, [taken]) == [expected]


def test_a_result_whose_branches_disagree_is_refused_only_if_it_is_read():
    b = Block()
    x, condition = b.data("2xf32"), b.data("bool", "c")
    sides = [Block().yielding(x, x), Block().yielding(condition, x)]
    made_up, real = b.op("if", condition, gives=["2xf32", "2xf32"], regions=sides)
    assert results(b.program(real), X, False) == [[-1, 2]]
    b.op("abs", made_up, gives="2xf32")
    assert "reads a result of 'if' that is 'tensor<2xf32>' or 'tensor<i1>'" in refusal(b.program())


def test_a_nest_of_loops_that_grow_a_tensor_is_built_in_polynomial_time():
    def grow(block, x, depth):
        if not depth:
            parts = block.op("0.combine", x, x, gives="list")
            return block.op("concat", parts, block.integers(0), gives="?xf32")
        inner = Block("2xf32")
        inner.yielding(never, grow(inner, start, depth - 1))
        return block.op("while", once, x, gives="2xf32", regions=[inner])

    b = Block()
    start, once, never = b.data("2xf32"), b.data("bool", "once"), b.data("bool", "never")
    assert results(b.program(grow(b, start, 25)), X, True, False) == [[-1, 2, -1, 2]]


def test_ops_that_only_a_gpu_build_saves():
    b = Block()
    x, weight = b.data("1x2xf32"), b.data("2xf32", "w")
    rms, _ = b.op(
        "rms_norm", x, weight, gives=["1x2xf32", "1xf32"], normalized_shape=[2], epsilon=1.5
    )
    norm = b.op(
        *("sync_batch_norm_", x, weight, weight, None, None),
        gives="1x2xf32",
        is_test=True,
        use_global_stats=False,
        trainable_statistics=False,
        epsilon=1.0,
        data_format="NCHW",
    )
    second = b.op("0.slice", b.op("0.combine", weight, x, gives="list"), gives="1x2xf32", index=1)
    assert results(b.program(rms, norm, second), [X], [3.0, 15.0]) == [
        [[-1.5, 15]],
        [[-2, -3.25]],
        [[-1, 2]],
    ]


def test_a_sum_of_half_floats_is_taken_in_full_ones():
    b = Block()
    x = b.data("4096xf16")
    total = b.op("matmul", x, x, gives="f16")
    assert results(b.program(total), np.ones(4096, np.float16)) == [4096]  # and not 2048


@pytest.mark.parametrize(("mode", "kept"), [("upscale_in_train", 4), ("downgrade_in_infer", 1)])
def test_dropout_in_training_stays_random(mode, kept):
    b = Block()
    y = b.op(
        "dropout", b.data("99xf32"), None, b.number(0.75), gives="99xf32", is_test=False, mode=mode
    )
    assert set(results(b.program(y), np.ones(99))[0]) == {0, kept}


def test_a_failed_assertion_stops_the_run():
    b = Block()
    b.op("assert", b.data("bool"), None)
    assert results(b.program(), True) == []
    with pytest.raises(pyir_opt.IRError, match="an assertion of the Paddle program failed"):
        results(b.program(), False)


def _loop_that_changes_type(b, x):
    again = b.data("bool")
    return b.op("while", again, x, gives="2xf32", regions=[Block("2xf32").yielding(again, again)])


def _uncomputed_result(b, x):
    _, mask = b.op(
        "dropout",
        x,
        None,
        b.number(0.5),
        gives=["2xf32", "2xui8"],
        is_test=True,
        mode="upscale_in_train",
    )
    return mask


def _use_after_its_region(b, x):
    then = Block()
    inner = then.op("abs", x, gives="2xf32")
    b.op("if", b.data("bool"), regions=[then, Block()])
    return inner


REFUSALS = {
    "Paddle op 'fft_c2c' is not supported": lambda b, x: b.op("fft_c2c", x, gives="2xf32"),
    "the element type 'c64' is not supported": lambda b, x: b.data("2xc64"),
    "'add' lacks its operand 'y'": lambda b, x: b.op("add", x, gives="2xf32"),
    "'abs' has too many operands": lambda b, x: b.op("abs", x, x, gives="2xf32"),
    "its operand 'y': it is absent": lambda b, x: b.op("add", x, None, gives="2xf32"),
    "'elu' lacks its attribute 'alpha'": lambda b, x: b.op("elu", x, gives="2xf32"),
    "needs a number for its attribute 'alpha'": lambda b, x: b.op(
        "elu", x, gives="2xf32", alpha=""
    ),
    "gives 'tensor<2xf32>', but the file says 'tensor<3xf32>'": lambda b, x: b.op(
        "abs", x, gives="3xf32"
    ),
    "'axes': it must be a constant": lambda b, x: b.op(
        "unsqueeze", x, b.data("1xi64"), gives="1x2xf32"
    ),
    "extents to be equal, but they are 2 and 3": lambda b, x: b.op(
        "add", x, b.data("3xf32"), gives="2xf32"
    ),
    "'nn.erf' op operand #0 must be": lambda b, x: b.op("erf", b.data("i64"), gives="i64"),
    "in training mode": lambda b, x: b.op(
        "rrelu", x, gives="2xf32", lower=0, upper=1, is_test=False
    ),
    "carries a 'tensor<2xf32>' that becomes a 'tensor<i1>'": _loop_that_changes_type,
    "reads result #1 of 'dropout', which is not computed": _uncomputed_result,
    "which is not defined before it": _use_after_its_region,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_an_op_that_cannot_be_imported_is_named(message):
    b = Block()
    assert message in refusal(b.program(REFUSALS[message](b, b.data("2xf32"))))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 4', '"version": 5', "has format version 5; only versions 1 to 4 are read"),
        ('"pir"', '"onnx"', "its magic is 'onnx', not 'pir'"),
        ('"base_code"', '"name"', "this JSON is not a Paddle program"),
        ('"ops"', '"operations"', "damaged Paddle program: expected a list for 'ops'"),
        ("[2]", "[2.5]", "damaged Paddle program: expected a list of extents"),
        ('"name", "AT"', '"title", "AT"', "Paddle op 'data' needs a name"),
        ('"blocks": [', '"blocks": [{}, ', "a region has several blocks"),
        ("[2]", "[2,,]", "invalid JSON: expecting value"),
        ("]}]}}", "", "invalid JSON: the file ends too soon"),
        ("[2]", "9" * 5000, "has a huge number"),
        ("[2]", "[" * 100_000, "nests too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_file_is_refused(old, new, message):
    b = Block()
    assert message in refusal(b.program(b.data("2xf32")).replace(old, new))


def test_an_error_points_at_its_op():
    b = Block()
    y = b.op("erfinv", b.data("2xf32", 'a "{" in a name'), gives="2xf32")
    text = json.dumps(json.loads(b.program(y)), indent=1)
    with pytest.raises(pyir_opt.IRError) as caught:
        pyir_opt.parse(text)
    line = int(str(caught.value).split(":")[1])
    assert [one.strip() for one in text.splitlines()[line - 1 : line + 1]] == [
        "{",
        '"#": "1.erfinv",',
    ]


ODD_VALUES = [None, True, 0, 1, -1, 2, -7, 2**31, 2**63, -(10**400), 0.5, 1e308, float("nan")]
ODD_VALUES += ["", "NHWC", "SAME", "bool", "1.add", "0.t_i32", [], [0], [-1, -1], [[]], {}]


def places_in(tree):
    """Each container in it, with each of its keys."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list) and key != "OA":
            yield from places_in(value)


def mutated(text, chance):
    tree = json.loads(text)
    places = list(places_in(tree))
    holder, key = chance.choice(places)
    way = chance.random()
    if way < 0.15:
        del holder[key]
    elif way < 0.5:  # something of the same kind from elsewhere gets past the first checks
        alike = [h[k] for h, k in places if k == key and type(h[k]) is type(holder[key])]
        holder[key] = json.loads(json.dumps(chance.choice(alike)))
    else:
        holder[key] = chance.choice(ODD_VALUES)
    return json.dumps(tree)


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("_dynamic")])
def test_a_mutated_program_is_imported_or_refused_at_a_place(name):
    chance, refused = random.Random(name), 0
    for _ in range(12):
        try:
            pyir_opt.parse(mutated(text_of(name), chance), name="model.json")
        except pyir_opt.IRError as error:
            assert str(error).startswith("model.json:1:")
            refused += 1
    assert refused
