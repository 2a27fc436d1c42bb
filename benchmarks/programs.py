"""Generators of MLIR programs of any size: `python benchmarks/programs.py ladder nn 1000`."""

import random
import sys
from collections.abc import Callable
from functools import partial

import wide
from writers import LEVELS, MAPS, Function, Tensor

Level = type[Function]


def transformer(level: Level, layers: int) -> str:
    """Attention, a feed-forward block and two norms a layer."""
    f = level()

    def linear(x: Tensor, width: int) -> Tensor:
        product = f.times(x, f.transpose(f.argument(width, x.shape[1])))
        return f.map("add", product, f.argument(width))

    def norm(x: Tensor) -> Tensor:
        centred = f.map("sub", x, f.reduce_rows("sum", x))
        variance = f.reduce_rows("sum", f.map("mul", centred, centred))
        scaled = f.map("div", centred, variance)
        return f.map("add", f.map("mul", scaled, f.argument(32)), f.argument(32))

    def softmax(x: Tensor) -> Tensor:
        powers = f.map("exp", f.map("sub", x, f.reduce_rows("max", x)))
        return f.map("div", powers, f.reduce_rows("sum", powers))

    x = f.argument(12, 32)
    for _ in range(layers):
        scores = f.times(linear(x, 32), f.transpose(linear(x, 32)))
        attended = f.times(softmax(scores), linear(x, 32))
        x = norm(f.map("add", x, linear(attended, 32)))
        hidden = linear(x, 64)
        activated = f.map("mul", hidden, f.map("erf", hidden))
        x = norm(f.map("add", x, linear(activated, 32)))
    return f.text(x)


def _chain_function(level: Level, name: str, length: int) -> str:
    f = level(name)
    x, y = f.argument(8, 8), f.argument(8, 8)
    for step in range(length):
        x = f.map(("add", "mul")[step % 2], x, y)
    return f.text(x)


def chain(level: Level, length: int) -> str:
    """Each op reads the one before it."""
    return _chain_function(level, "main", length)


def fan_out(level: Level, width: int) -> str:
    """One value has many users, all of which are returned."""
    f = level()
    shared = f.map("exp", f.argument(8, 8))
    return f.text(*[f.map("mul", shared, f.argument(8, 8)) for _ in range(width)])


def ladder(level: Level, ops: int) -> str:
    """Diamonds, one after another: the number of paths doubles with each."""
    f = level()
    x = f.argument(8, 8)
    for _ in range(ops // 3):
        x = f.map("sub", f.map("tanh", x), f.map("sin", x))
    return f.text(x)


def functions(level: Level, ops: int) -> str:
    """Many small functions, which the first calls in turn."""
    names, f = [f"f{i}" for i in range(ops // 4)], level()
    x, y = f.argument(8, 8), f.argument(8, 8)
    for name in names:
        x = f.emit(x.shape, f"call @{name}({x.name}, {y.name}) : (RESULT, RESULT) -> RESULT")
    return f.text(x) + "".join(_chain_function(level, name, 4) for name in names)


def blocks(level: Level, count: int) -> str:
    """A run of blocks with one op on tensors each, any of which may leave for the last."""
    f = level()
    x = f.argument(8, 8)
    f.args.append("%n: i32")
    for i in range(count):
        f.lines += [
            f"%k{i} = arith.constant {1000 + i} : i32",  # above any seeded %n, so that all run
            f"%c{i} = arith.cmpi eq, %k{i}, %n : i32",
            f"cf.cond_br %c{i}, ^last({x.name} : {x.type}), ^b{i}({x.name} : {x.type})",
            f"^b{i}(%x{i}: {x.type}):",
        ]
        x = f.map("tanh", x._replace(name=f"%x{i}"))
    f.lines += [f"cf.br ^last({x.name} : {x.type})", f"^last(%last: {x.type}):"]
    return f.text(x._replace(name="%last"))


def updates(level: Level, length: int) -> str:
    """Each op overwrites the one before it, and so all of them write to the caller's tensor."""
    f = level()
    x, y = f.argument(8, 8, writable=True), f.argument(8, 8)
    for step in range(length):
        x = f.map(("add", "mul")[step % 2], x, y, in_place=True)
    return f.text(x)


def weights(level: Level, megabytes: int) -> str:
    """Layers of one megabyte, with their weights in turn in a hex string and in a resource."""
    f, rng, blobs = level(), random.Random(0), []
    x = f.argument(1, 512)
    for layer in range(megabytes):
        digits = rng.randbytes(1 << 20).hex()
        if layer % 2:
            blobs.append(f'w{layer}: "0x04000000{digits}"')
        literal = f"dense_resource<w{layer}>" if layer % 2 else f'dense<"0x{digits}">'
        weight = f.emit((512, 512), f"arith.constant {literal} : RESULT")
        x = f.map("tanh", f.times(x, f.transpose(weight)))
    entries = ",\n".join(blobs)
    return f"{f.text(x)}{{-# dialect_resources: {{ builtin: {{\n{entries}\n}} }} #-}}\n"


GENERATORS: dict[str, Callable[[Level, int], str]] = {
    generator.__name__: generator
    for generator in (transformer, chain, fan_out, ladder, functions, blocks, updates, weights)
}

if __name__ == "__main__":
    shape, level, size = sys.argv[1:]
    generate = wide.GENERATORS.get(shape) or partial(GENERATORS[shape], LEVELS[level])
    sys.stdout.write(MAPS + generate(int(size)))
