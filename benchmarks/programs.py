"""Generators of MLIR programs of any size: `python benchmarks/programs.py ladder 1000`."""

import random
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]

    @property
    def type(self) -> str:
        return f"tensor<{''.join(f'{extent}x' for extent in self.shape)}f32>"


class Function:
    """Writes ops on tensors the way that torch-mlir does: one linalg op for each step."""

    def __init__(self, name: str = "main") -> None:
        self.name = name
        self.args: list[Tensor] = []
        self.lines = ["%zero = arith.constant 0.0 : f32"]

    def argument(self, *shape: int) -> Tensor:
        self.args.append(Tensor(f"%arg{len(self.args)}", shape))
        return self.args[-1]

    def emit(self, shape: tuple[int, ...], text: str) -> Tensor:
        """`RESULT` in the text stands for the result's type."""
        result = Tensor(f"%{len(self.lines)}", shape)
        self.lines.append(f"{result.name} = {text.replace('RESULT', result.type)}")
        return result

    def empty(self, *shape: int) -> Tensor:
        return self.emit(shape, "tensor.empty() : RESULT")

    def zeros(self, *shape: int) -> Tensor:
        outs = _operands("outs", [self.empty(*shape)])
        return self.emit(shape, f"linalg.fill ins(%zero : f32) {outs} -> RESULT")

    def map(self, op: str, *inputs: Tensor) -> Tensor:
        """An elementwise op on matrices. A later input may be a row or a column."""
        scalars = ", ".join(f"%in{i}" for i in range(len(inputs)))
        return self._generic(f"{op} {scalars}", inputs, self.empty(*inputs[0].shape), "parallel")

    def reduce_rows(self, op: str, x: Tensor) -> Tensor:
        return self._generic(f"{op} %in0, %out", [x], self.zeros(x.shape[0], 1), "reduction")

    def _generic(self, body: str, inputs: Sequence[Tensor], init: Tensor, inner: str) -> Tensor:
        maps = ", ".join(_map_for(tensor) for tensor in (*inputs, init))
        args = "".join(f"%in{i}: f32, " for i in range(len(inputs)))
        return self.emit(
            init.shape,
            f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "{inner}"]}}'
            f" {_operands('ins', inputs)} {_operands('outs', [init])} {{\n"
            f"  ^bb0({args}%out: f32):\n    %r = {body} : f32\n    linalg.yield %r : f32\n"
            "  } -> RESULT",
        )

    def times_transposed(self, a: Tensor, b: Tensor) -> Tensor:
        flipped = b.shape[::-1]
        operands = f"{_operands('ins', [b])} {_operands('outs', [self.empty(*flipped)])}"
        return self.times(
            a, self.emit(flipped, f"linalg.transpose {operands} permutation = [1, 0]")
        )

    def times(self, a: Tensor, b: Tensor) -> Tensor:
        init = self.zeros(a.shape[0], b.shape[1])
        operands = f"{_operands('ins', [a, b])} {_operands('outs', [init])}"
        return self.emit(init.shape, f"linalg.matmul {operands} -> RESULT")

    def text(self, *results: Tensor) -> str:
        args = ", ".join(f"{arg.name}: {arg.type}" for arg in self.args)
        types = ", ".join(result.type for result in results)
        lines = [*self.lines, f"return {', '.join(result.name for result in results)} : {types}"]
        body = "".join(f"  {line}\n" for line in lines)
        return f"func.func @{self.name}({args}) -> ({types}) {{\n{body}}}\n"


_MAPS = """#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (j)>
#column = affine_map<(i, j) -> (i, 0)>
"""


def _map_for(tensor: Tensor) -> str:
    return "#row" if len(tensor.shape) == 1 else "#column" if tensor.shape[1] == 1 else "#all"


def _operands(keyword: str, tensors: Sequence[Tensor]) -> str:
    names, types = (", ".join(t.name for t in tensors), ", ".join(t.type for t in tensors))
    return f"{keyword}({names} : {types})"


def transformer(layers: int) -> str:
    """Attention, a feed-forward block and two norms a layer."""
    f = Function()

    def linear(x: Tensor, width: int) -> Tensor:
        product = f.times_transposed(x, f.argument(width, x.shape[1]))
        return f.map("arith.addf", product, f.argument(width))

    def norm(x: Tensor) -> Tensor:
        centred = f.map("arith.subf", x, f.reduce_rows("arith.addf", x))
        variance = f.reduce_rows("arith.addf", f.map("arith.mulf", centred, centred))
        scaled = f.map("arith.divf", centred, variance)
        return f.map("arith.addf", f.map("arith.mulf", scaled, f.argument(32)), f.argument(32))

    def softmax(x: Tensor) -> Tensor:
        powers = f.map("math.exp", f.map("arith.subf", x, f.reduce_rows("arith.maximumf", x)))
        return f.map("arith.divf", powers, f.reduce_rows("arith.addf", powers))

    x = f.argument(12, 32)
    for _ in range(layers):
        attended = f.times(softmax(f.times_transposed(linear(x, 32), linear(x, 32))), linear(x, 32))
        x = norm(f.map("arith.addf", x, linear(attended, 32)))
        hidden = linear(x, 64)
        activated = f.map("arith.mulf", hidden, f.map("math.erf", hidden))
        x = norm(f.map("arith.addf", x, linear(activated, 32)))
    return _MAPS + f.text(x)


def _chain_function(name: str, length: int) -> str:
    f = Function(name)
    x, y = f.argument(8, 8), f.argument(8, 8)
    for step in range(length):
        x = f.map(("arith.addf", "arith.mulf")[step % 2], x, y)
    return f.text(x)


def chain(length: int) -> str:
    """Each op reads the one before it."""
    return _MAPS + _chain_function("main", length)


def fan_out(width: int) -> str:
    """One value has many users, all of which are returned."""
    f = Function()
    shared = f.map("math.exp", f.argument(8, 8))
    return _MAPS + f.text(*[f.map("arith.mulf", shared, f.argument(8, 8)) for _ in range(width)])


def ladder(ops: int) -> str:
    """Diamonds, one after another: the number of paths doubles with each."""
    f = Function()
    x = f.argument(8, 8)
    for _ in range(ops // 3):
        x = f.map("arith.subf", f.map("math.tanh", x), f.map("math.sin", x))
    return _MAPS + f.text(x)


def functions(ops: int) -> str:
    """Many small functions."""
    names = ["main", *(f"f{i}" for i in range(ops // 4))]
    return _MAPS + "".join(_chain_function(name, 4) for name in names)


def blocks(count: int) -> str:
    """A run of blocks, any of which may leave for the last."""
    steps = "".join(
        f"^b{i}(%x{i}: i32):\n  %y{i} = arith.addi %x{i}, %x : i32\n"
        f"  %c{i} = arith.cmpi eq, %y{i}, %x : i32\n"
        f"  cf.cond_br %c{i}, ^b{count}(%x{i} : i32), ^b{i + 1}(%y{i} : i32)\n"
        for i in range(count)
    )
    last = f"^b{count}(%last: i32):\n  return %last : i32\n"
    return f"func.func @main(%x: i32) -> i32 {{\n  cf.br ^b0(%x : i32)\n{steps}{last}}}\n"


def weights(megabytes: int) -> str:
    """Layers of one megabyte, with their weights in turn in a hex string and in a resource."""
    f, rng, blobs = Function(), random.Random(0), []
    x = f.argument(1, 512)
    for layer in range(megabytes):
        digits = rng.randbytes(1 << 20).hex()
        if layer % 2:
            blobs.append(f'w{layer}: "0x04000000{digits}"')
        literal = f"dense_resource<w{layer}>" if layer % 2 else f'dense<"0x{digits}">'
        weight = f.emit((512, 512), f"arith.constant {literal} : RESULT")
        x = f.map("math.tanh", f.times_transposed(x, weight))
    entries = ",\n".join(blobs)
    return f"{_MAPS}{f.text(x)}{{-# dialect_resources: {{ builtin: {{\n{entries}\n}} }} #-}}\n"


GENERATORS: dict[str, Callable[[int], str]] = {
    generator.__name__: generator
    for generator in (transformer, chain, fan_out, ladder, functions, blocks, weights)
}

if __name__ == "__main__":
    sys.stdout.write(GENERATORS[sys.argv[1]](int(sys.argv[2])))
