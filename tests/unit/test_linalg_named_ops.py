"""Every named op of linalg has the maps, iterators and body that mlir-opt gives it."""

from commands import MLIR_OPT, needs_mlir_opt, run

from pyir_opt.dialects import find_dialect, linalg
from pyir_opt.dialects.linalg.bodies import ARITY, UNARY, NamedForm
from pyir_opt.dialects.linalg.named import POOLINGS, ROWS, read_row
from pyir_opt.ir import Source, verify
from pyir_opt.syntax import PrintOptions, parse_module, print_ir

ALL_ROWS = ROWS | {
    f"pooling_{layout}_{combine}": row
    for layout, (row, combines) in POOLINGS.items()
    for combine in combines.split()
}
ALL_ROWS |= {
    "matmul": "mnk: mk,kn->mn",
    "batch_matmul": "bmnk: bmk,bkn->bmn",
    "batch_reduce_matmul": "bmnk: bmk,bkn->mn",
}


def tensor(rank, element):
    return f"tensor<{'?x' * rank}{element}>"


def function(op, *types):
    *inputs, init = types
    args = ", ".join(f"%a{i}: {type}" for i, type in enumerate(types))
    ins = f"{', '.join(f'%a{i}' for i in range(len(inputs)))} : {', '.join(inputs)}"
    line = f"%0 = linalg.{op} ins({ins}) outs(%a{len(inputs)} : {init}) -> {init}"
    return f"module {{ func.func @f({args}) -> {init} {{ {line} return %0 : {init} }} }}"


def row_cases():
    for name, row in ALL_ROWS.items():
        windows = sum(map(str.isupper, row.partition(":")[0]))
        *inputs, init = read_row(row, (1,) * windows, (1,) * windows).maps
        attrs = ""
        if "strides" in linalg.dialect.ops[name].keys:
            type = f"tensor<{windows}xi64>"
            strides, dilations = [2, 3, 4][:windows], [5, 6, 7][:windows]
            attrs = (
                f" {{strides = dense<{strides}> : {type}, dilations = dense<{dilations}> : {type}}}"
            )
        for narrow, wide in [("i8", "i32")] + [("f16", "f32")] * ("unsigned" not in name):
            types = [tensor(len(map.results), narrow) if map.results else "i32" for map in inputs]
            yield function(name + attrs, *types, tensor(len(init.results), wide))


def elementwise_cases():
    for kind, arity in ARITY.items():
        floats = ["f32"] * ("unsigned" not in kind)
        for element in floats + ["i32"] * (kind not in (*UNARY, "powf")):
            types = [tensor(2, element)] * (arity + 1)
            if kind == "select":
                types[0] = tensor(2, "i1")
            yield function(f"elementwise kind=#linalg.elementwise_kind<{kind}>", *types)
            if (name := kind.removesuffix("_signed")) in linalg.dialect.ops:
                yield function(name, *types)
    yield function("add", *[tensor(1, "i1")] * 3)
    yield function("mul", *[tensor(1, "complex<f32>")] * 3)
    yield function("fill", "f32", tensor(2, "f32"))
    yield function("fill_rng_2d", "f64", "f64", "i32", tensor(2, "f32"))
    maps = "[affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (k, m)>, affine_map<(m, k) -> (m)>]"
    yield function(f"contract indexing_maps = {maps}", *[tensor(n, "f32") for n in (1, 2, 1)])


def cast_cases():
    numbers = ["i1", "i8", "i64", "f16", "f64"]
    pairs = [(a, b) for a in numbers for b in [*numbers, "complex<f32>"]]
    for source, to in [*pairs, ("index", "i32"), ("complex<f64>", "complex<f32>")]:
        for cast in ("cast_signed", "cast_unsigned"):
            op = f"copy {{cast = #linalg.type_fn<{cast}>}}"
            yield function(op, tensor(1, source), tensor(1, to))


TEXT = "\n".join([*row_cases(), *elementwise_cases(), *cast_cases()])


def read(text):
    module = parse_module(Source(text, "test"), find_dialect, False)
    verify(module)
    return module


def upstream(text, *flags):
    command = [MLIR_OPT, "--mlir-print-op-generic", "--mlir-print-local-scope", *flags]
    return run(*command, input=text).stdout


def views(module):
    return list(filter(None, map(linalg.structured, module.walk())))


def test_the_cases_cover_every_named_op():
    named = {defn for defn in linalg.dialect.ops.values() if isinstance(defn.format, NamedForm)}
    assert {view.op.defn for view in views(read(TEXT))} == named


def test_the_custom_form_survives_the_generic_one():
    module = read(TEXT)
    assert print_ir(read(print_ir(module, PrintOptions(generic=True)))) == print_ir(module)
    assert '"linalg.' not in print_ir(module)


@needs_mlir_opt
def test_bodies_agree_with_mlir_opt():
    ours = print_ir(read(TEXT), PrintOptions(generic=True))
    assert upstream(ours).splitlines() == upstream(TEXT).splitlines()


@needs_mlir_opt
def test_loops_agree_with_mlir_opt():
    generalized = read(upstream(TEXT, "--linalg-generalize-named-ops"))
    for ours, theirs in zip(views(read(TEXT)), views(generalized), strict=True):
        assert theirs.op.defn is linalg.generic
        assert (ours.maps, ours.iterators) == (theirs.maps, theirs.iterators), ours.op
        assert ours.is_convolution == theirs.is_convolution, ours.op
