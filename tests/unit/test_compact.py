"""The compact view is true: its text, read as Python, computes what the op does."""

import itertools
import re
from functools import reduce
from pathlib import Path
from random import Random

import numpy as np
import pytest

import pyir_opt
from pyir_opt.debug.compact import compact_lines, print_compact
from pyir_opt.debug.diff import DiffPrinter
from pyir_opt.debug.rewrite_diffs import RewritePrinter
from pyir_opt.syntax import PrintOptions

# ---- Random ops

BINARY = {
    "f32": ["addf", "subf", "mulf", "divf", "maximumf", "minimumf", "maxnumf"],
    "i32": ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui"],
    "i1": ["andi", "ori", "xori"],
}
PREDICATES = {
    "f32": ("cmpf", ["oeq", "one", "une", "olt", "ole", "ogt", "oge", "ugt"]),
    "i32": ("cmpi", ["eq", "ne", "slt", "sle", "sgt", "sge", "ult"]),
    "i1": ("cmpi", ["slt"]),
}
CASTS = {"f32": [("sitofp", "i32"), ("sitofp", "i1"), ("uitofp", "i1")], "i32": [("extsi", "i1")]}
NUMBERS = {"f32": ["0.0", "-0.0", "1.0", "-2.5", "0.1", "0xFF800000"], "i32": ["0", "1", "-3"]}
DTYPES = {"f32": np.float32, "i32": np.int32}


class RandomOp:
    """A function of one linalg.generic, whose tensors are named like the view's own words."""

    def __init__(self, random):
        self.random = random
        self.extents = [random.choice([1, 2, 3]) for _ in range(random.randint(1, 3))]
        self.arguments, self.before, self.body = {}, [], []
        self.values = {"f32": [], "i32": [], "i1": []}
        loops = range(len(self.extents))
        inputs = [self.operand("%i", "f32", [(f"d{d}", self.extents[d]) for d in loops])]
        inputs += [self.operand("%t1", "i32", self.axes()), self.operand("%j", "f32", self.axes())]
        kinds = random.choices(list(DTYPES), k=random.choice([1, 1, 2]))
        outs = [self.operand(f"%init{n}", kind, self.axes(0.1)) for n, kind in enumerate(kinds)]
        for name, kind, type, _ in outs:
            if random.random() < 0.5:
                self.fill(name, kind, type)
        for name, kind, *_ in inputs + [out for out in outs if random.random() < 0.2]:
            self.values[kind].append(f"{name}.x")
        for _ in range(random.choice([2, 6, 25])):
            self.add_op(random.choice(list(self.values)))
        yielded = [self.result(name, kind) for name, kind, *_ in outs]
        self.text = self.spell(inputs, outs, f"{', '.join(yielded)} : {', '.join(kinds)}")

    def axes(self, oddity=0.3):
        """An index and an extent for each axis."""
        random, extents = self.random, self.extents
        loops = random.sample(range(len(extents)), random.randint(0, len(extents)))
        axes = [(f"d{d}", extents[d]) for d in loops]
        if random.random() < oddity:
            a, b = random.choices(range(len(extents)), k=2)
            window = f"d{a} * 2 + d{b}", 2 * extents[a] + extents[b]
            axes.append(random.choice([window, ("0", 1), ("0", 2), (f"d{a}", extents[a])]))
        return axes

    def operand(self, name, kind, axes):
        self.arguments[name] = kind, [extent for _, extent in axes]
        type = f"tensor<{''.join(f'{extent}x' for _, extent in axes)}{kind}>"
        return name, kind, type, ", ".join(index for index, _ in axes)

    def fill(self, name, kind, type):
        del self.arguments[name]
        self.before += [
            f"{name}.e = tensor.empty() : {type}",
            f"{name}.c = arith.constant {self.random.choice(NUMBERS[kind])} : {kind}",
            f"{name} = linalg.fill ins({name}.c : {kind}) outs({name}.e : {type}) -> {type}",
        ]

    def emit(self, text):
        self.body.append(f"%v{len(self.body)} = {text}")
        return f"%v{len(self.body) - 1}"

    def pick(self, kind):
        if not self.values[kind]:
            return self.emit("arith.constant true")
        if kind in NUMBERS and self.random.random() < 0.2:
            return self.emit(f"arith.constant {self.random.choice(NUMBERS[kind])} : {kind}")
        return self.random.choice(self.values[kind][-3:])

    def add_op(self, kind):
        random, pick = self.random, self.pick
        choice = random.choice(["binary"] * 4 + ["select", "convert", "other"])
        if choice == "binary":
            text = f"arith.{random.choice(BINARY[kind])} {pick(kind)}, {pick(kind)} : {kind}"
        elif choice == "select":
            text = f"arith.select {pick('i1')}, {pick(kind)}, {pick(kind)} : {kind}"
        elif kind == "i1":
            source = random.choice(list(PREDICATES))
            name, predicates = PREDICATES[source]
            operands = f"{pick(source)}, {pick(source)} : {source}"
            text = f"arith.{name} {random.choice(predicates)}, {operands}"
        elif choice == "convert":
            name, source = random.choice(CASTS[kind])
            text = f"arith.{name} {pick(source)} : {source} to {kind}"
        elif kind == "f32":
            text = f"arith.negf {pick(kind)} : f32"
        else:
            index = self.emit(f"linalg.index {random.randrange(len(self.extents))} : index")
            text = f"arith.index_cast {index} : index to i32"
        self.values[kind].append(self.emit(text))

    def result(self, out, kind):
        if self.random.random() < 0.2:
            return self.pick(kind)
        operands = self.random.sample([f"{out}.x", self.pick(kind)], 2)
        name = self.random.choice(BINARY[kind] + BINARY[kind][:1] * 4)  # Most reductions are sums.
        return self.emit(f"arith.{name} {', '.join(operands)} : {kind}")

    def spell(self, inputs, outs, yielded):
        def listed(operands):
            return f"{', '.join(x[0] for x in operands)} : {', '.join(x[2] for x in operands)}"

        loops = [f"d{d}" for d in range(len(self.extents))]
        maps = [f"affine_map<({', '.join(loops)}) -> ({x[3]})>" for x in inputs + outs]
        kinds = ['"parallel"' if all(d in x[3] for x in outs) else '"reduction"' for d in loops]
        given = [f"{x[0]}: {x[2]}" for x in inputs + outs if x[0] in self.arguments]
        results = ", ".join(f"%r{number}" for number in range(len(outs)))
        types, newline = ", ".join(x[2] for x in outs), "\n"
        return f"""func.func @main({", ".join(given)}) -> ({types}) {{
          {newline.join(self.before)}
          {results} = linalg.generic
            {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(kinds)}]}}
            ins({listed(inputs)}) outs({listed(outs)}) {{
          ^bb0({", ".join(f"{x[0]}.x: {x[1]}" for x in inputs + outs)}):
            {newline.join(self.body)}
            linalg.yield {yielded}
          }} -> ({types})
          return {results} : {types}
        }}"""


# ---- A reader of the view, which shares no code with its writer

WORDS = {
    **DTYPES,
    "true": np.True_,
    "false": np.False_,
    "inf": float("inf"),
    "max": np.maximum,
    "min": np.minimum,
    "maxnumf": np.fmax,
    "maxui": lambda a, b: max(np.int32(a), np.int32(b), key=lambda n: int(n) % 2**32),
    "select": lambda c, a, b: np.result_type(a, b).type(a if c else b),
    "cmpf_one": lambda a, b: np.bool_(a < b or a > b),
    "cmpf_ugt": lambda a, b: np.bool_(not a <= b),
    "cmpi_ult": lambda a, b: np.bool_(int(a) % 2**32 < int(b) % 2**32),
    "cmpi_slt": lambda a, b: np.bool_(-int(a) < -int(b)),
    "sitofp_f32": lambda bit: np.float32(-int(bit)),
    "uitofp_f32": lambda bit: np.float32(int(bit)),
    "extsi_i32": lambda bit: np.int32(-int(bit)),
}
STEPS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
STARTS = {"sum": 0, "prod": 1, "max": -np.inf, "min": np.inf}
SERIES = re.compile(r"(?:(.*) [+*] |(max|min)\((\S+\[.*?\]), )?\b(sum|prod|max|min)\[(.*?)\] (.*)")
ENDING = re.compile(r"(.*) : ((?:\d+x)*)([fi]32)(?:   .* (\w+))?")


def as_python(line):
    line = re.sub(r"%([\w.]+)", r"v_\1", line.strip())
    return re.sub(r"(\w)<(\w+)>\(", r"\1_\2(", line).replace("[]", "[()]")


class Reader:
    def __init__(self, arguments):
        self.names = WORDS | {f"v_{name[1:]}": array for name, array in arguments.items()}

    def read(self, view):
        ops = re.split(r"\n    (?! )", view.partition("\n    return")[0])[1:]
        for op in ops:
            lines = [as_python(line) for line in op.split("\n")]
            self.text = " ".join(lines)
            self.locals = [line[6:] for line in lines if line.startswith("where ")]
            lines = [line for line in lines if not line.startswith("where ")]
            if lines[0].startswith("for "):
                self.run_loop(lines)
            elif "arith.constant" not in op:
                self.names |= dict(self.solve(line.removeprefix("and ")) for line in lines)

    def points(self, ranges):
        """A loop with no bound runs along an axis that it indexes."""
        extents = {}
        for loop in filter(None, ranges.split(", ")):
            letter, _, bound = loop.partition(" < ")
            extents[letter] = int(bound) if bound else self.extent(letter)
        for point in itertools.product(*map(range, extents.values())):
            yield dict(zip(extents, point, strict=True))

    def extent(self, letter):
        for name, indices in re.findall(r"(v_\w+)\[(.*?)\]", self.text):
            if name in self.names and letter in indices.split(", "):
                return self.names[name].shape[indices.split(", ").index(letter)]
        raise AssertionError(f"nothing bounds {letter}")

    def scope(self, point):
        scope = self.names | point
        exec("\n".join(self.locals), scope)
        return scope

    def run_loop(self, lines):
        for line in lines:
            if ending := ENDING.fullmatch(line):
                name = re.search(r"v_r\d", line)[0]
                self.names[name] = self.names[ending[4]].copy()
        head = ending[1] if (ending := ENDING.fullmatch(lines[0])) else lines[0]
        ranges, assignment = head.removeprefix("for ").split(": ", 1)
        for point in self.points(ranges.removesuffix("()")):
            exec(assignment, self.scope(point))

    def solve(self, line):
        equation, shape, kind, _ = ENDING.fullmatch(line).groups()
        name, indices, value = re.fullmatch(r"(\w+)\[(.*?)\] = (.*)", equation).groups()
        result = np.empty([int(extent) for extent in shape.split("x")[:-1]], DTYPES[kind])
        for at in np.ndindex(result.shape):
            point = dict(zip(indices.split(", "), at, strict=False))
            result[at] = self.element(value, point, DTYPES[kind])
        return name, result

    def element(self, value, point, dtype):
        if not (series := SERIES.fullmatch(value)):
            return eval(value, self.scope(point))
        before, is_call, argument, kind, ranges, term = series.groups()
        start = eval(before or argument, self.names | point) if before or is_call else STARTS[kind]
        term = term[:-1] if is_call else term
        terms = [dtype(eval(term, self.scope(point | more))) for more in self.points(ranges)]
        return reduce(STEPS[kind], terms, dtype(start))


def view_of(text):
    return print_compact(pyir_opt.parse(text), PrintOptions())


def test_random_formulas_compute_what_their_ops_do():
    views = []
    for seed in range(400):
        op, numbers = RandomOp(Random(seed)), np.random.default_rng(seed)
        arguments = {
            name: (numbers.normal(size=shape) * 3 * np.ones(shape)).astype(DTYPES[kind])
            for name, (kind, shape) in op.arguments.items()
        }
        arguments = {name: np.asarray(array) for name, array in arguments.items()}
        views.append(view := view_of(op.text))
        reader = Reader(arguments)
        with np.errstate(all="ignore"):
            reader.read(view)
        expected = pyir_opt.interpret(pyir_opt.parse(op.text), *arguments.values())
        for number, array in enumerate(expected):
            np.testing.assert_array_equal(reader.names[f"v_r{number}"], array, f"{seed}\n{view}")
    for word in ("= sum[", "+ sum[", "prod[", "max[", " and ", "for ", "giving", "where", "< 2"):
        assert any(word in view for view in views), f"no view has '{word}'"


@pytest.mark.parametrize("operands", ["%v{0}, %v{0}", "%v{0}, %x"], ids=["shared", "chain"])
def test_a_deep_body_gives_text_of_linear_size(operands):
    depth = 3000
    body = "\n".join(f"%v{n + 1} = arith.mulf {operands.format(n)} : f32" for n in range(depth))
    view = view_of(f"""func.func @f(%t: tensor<4xf32>, %x: f32) -> tensor<4xf32> {{
      %r = linalg.map ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) (%v0: f32, %out: f32) {{
        {body}
        linalg.yield %v{depth} : f32
      }}
      return %r : tensor<4xf32>
    }}""")
    assert len(view) < 40 * depth
    assert max(map(len, view.splitlines())) <= 120


def test_lines_know_their_ops_and_values_and_leave_the_module_alone():
    module = pyir_opt.parse((Path(__file__).parents[2] / "examples/mlp.mlir").read_text())
    before = pyir_opt.to_text(module)
    lines = compact_lines(module, PrintOptions())
    assert pyir_opt.to_text(module) == before
    product = next(line for line in lines if line.op.name == "linalg.matmul")
    assert product.values == [product.op.result, *product.op.operands]
    assert lines[-1].op is module


def test_the_diff_of_a_model_is_short_and_narrow(capsys):
    module = pyir_opt.parse((Path(__file__).parents[2] / "examples/bert2.mlir").read_text())
    printer = DiffPrinter({"inplace", "cse", "fuse"}, PrintOptions(compact=True))
    pyir_opt.run_pipeline(module, "inplace,cse,fuse", hooks=[printer])
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) <= 700
    assert sum(len(line) > 120 for line in lines) <= len(lines) / 10


def shown(printer, pipeline, text, capsys):
    hook = printer(set(pipeline.split(",")), PrintOptions(compact=True))
    pyir_opt.run_pipeline(pyir_opt.parse(text), pipeline, hooks=[hook])
    return capsys.readouterr().err


def test_a_diff_keeps_new_ops_apart_from_the_old_ones_whose_places_they_take(capsys):
    text = """!flat = tensor<6xf32>
    !t = tensor<2x3xf32>
    func.func @f(%x: !flat, %y: !flat, %flat: !flat, %out: !t) -> !t {
      %0 = linalg.exp ins(%x : !flat) outs(%flat : !flat) -> !flat
      %sum = linalg.add ins(%0, %y : !flat, !flat) outs(%flat : !flat) -> !flat
      %wide = tensor.expand_shape %sum [[0, 1]] output_shape [2, 3] : !flat into !t
      %r = linalg.tanh ins(%wide : !t) outs(%out : !t) -> !t
      return %r : !t
    }"""
    diff = shown(DiffPrinter, "fuse", text, capsys)
    assert "+    %1 = tensor.expand_shape" in diff
    assert "// fused from %0, %sum, %r" in diff
    assert "[-%wide" not in diff


def test_an_op_that_was_merged_with_its_equal_is_not_called_fused(capsys):
    text = """!t = tensor<4xf32>
    func.func @f(%x: !t) -> (!t, !t) {
      %e = tensor.empty() : !t
      %t = linalg.tanh ins(%x : !t) outs(%e : !t) -> !t
      %a = linalg.exp ins(%t : !t) outs(%t : !t) -> !t
      %b = linalg.exp ins(%t : !t) outs(%t : !t) -> !t
      return %a, %b : !t, !t
    }"""
    diff = shown(DiffPrinter, "cse", text, capsys)
    assert "-    %b[i]" in diff and "~    %a[i]" in diff
    assert "fused from" not in diff


def test_a_constant_that_moves_out_of_a_formula_does_not_come_from_nothing(capsys):
    text = """!t = tensor<4xf32>
    func.func @f(%x: !t) -> !t {
      %r = linalg.map ins(%x : !t) outs(%x : !t) (%in: f32, %out: f32) {
        %three = arith.constant 3.0 : f32
        %0 = arith.addf %in, %three : f32
        linalg.yield %0 : f32
      }
      return %r : !t
    }"""
    assert "share-constant: %three -> %three" in shown(RewritePrinter, "canonicalize", text, capsys)


def test_the_rewrites_that_fuse_a_long_chain_do_not_grow_with_it(capsys):
    steps = [f"%v{n + 1} = linalg.exp ins(%v{n} : !t) outs(%e : !t) -> !t" for n in range(300)]
    header = ["!t = tensor<4xf32>", "func.func @f(%v0: !t, %e: !t) -> !t {"]
    text = "\n".join([*header, *steps, "return %v300 : !t }"])
    *_, last = shown(RewritePrinter, "fuse", text, capsys).split("=== ")
    heading, producer, kernel = last.splitlines()
    assert heading.startswith("fuse-producer: %v1, %v300 -> %v300")
    assert producer.startswith("-%v1[i] = exp(%v0[i])")
    assert "[-%v1-]{+%v0+}" in kernel and "{ ... }" in kernel
