"""Compiles a program with upstream MLIR and runs it, as a second opinion on the interpreter."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
from commands import MLIR_OPT

import pyir_opt
from pyir_opt.api import parse_attribute
from pyir_opt.dialects.numeric import to_attr
from random_programs.kernels import affine_map
from random_programs.writer import braces, commas, tensor_type

MLIR_RUNNER = shutil.which("mlir-runner-22")

_BUFFERIZE = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops",
]
_LOWER_VECTORS = [
    *("--lower-affine", "--lower-vector-mask", "--lower-vector-multi-reduction"),
    *("--convert-vector-to-scf=full-unroll", "--convert-vector-to-llvm"),
]
# Not --arith-expand, whose maximumf gives -0.0 for (0.0, -0.0).
_BRANCHES_TO_LLVM = [
    *("--memref-expand", "--expand-strided-metadata", "--lower-affine"),
    *("--convert-math-to-llvm", "--convert-math-to-libm", "--convert-to-llvm"),
    "--reconcile-unrealized-casts",
]
_TO_LLVM = [
    *("--convert-bufferization-to-memref", "--convert-linalg-to-loops", "--scf-forall-to-for"),
    *("--lower-affine", "--convert-scf-to-cf", *_BRANCHES_TO_LLVM),
]
_PRINTERS = """
    func.func private @printI64(i64)
    func.func private @printNewline()"""


def _call(command, text):
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)


def why_not_bufferized(text):
    """Upstream's error, or None."""
    done = _call([MLIR_OPT, *_BUFFERIZE], text)
    return done.stderr if done.returncode else None


def written_arguments(text):
    """The positions of the arguments of @main that upstream would write to. None if it fails."""
    # `arith` ops on tensors stay unknown. To convert them would add writes that the program
    # does not have, since upstream takes an operand for the destination.
    done = _call([MLIR_OPT, f"{_BUFFERIZE[1]} allow-unknown-ops test-analysis-only"], text)
    if done.returncode:
        return None
    signature = next(line for line in done.stdout.splitlines() if "func @main(" in line)
    written = re.findall(r'%arg(\d+): tensor<[^%]*access = "(?:read-)?write"', signature)
    return set(map(int, written))


def run(text, args):
    """The elements of all the results of @main, as doubles. None if upstream cannot compile it."""
    lowered = _call([MLIR_OPT, *_BUFFERIZE, *_TO_LLVM], with_driver(text, args))
    return None if lowered.returncode else _execute(lowered.stdout)


def run_branches(text):
    """What @driver prints, as doubles. The program has no tensors and no structured loops."""
    lowered = _call([MLIR_OPT, *_BRANCHES_TO_LLVM], text)
    assert lowered.returncode == 0, f"{lowered.stderr}\n{text}"
    return _execute(lowered.stdout)


def run_on_memory(cases):
    """Compiles many programs at once, each with its arguments. @main returns an i32.

    Gives, as doubles, each one's result and then the elements that it left in its memrefs.
    """
    texts, calls = [], []
    for number, (text, args) in enumerate(cases):
        texts.append(
            re.sub(
                r"@(?!print)", f"@p{number}_", _without_module(text) + _memory_driver(text, args)
            )
        )
        calls.append(f"func.call @p{number}_driver() : () -> ()")
    main = f"func.func @driver() {braces([*calls, 'return'])}"
    passes = ["--one-shot-bufferize", *_LOWER_VECTORS, *_TO_LLVM]
    lowered = _call([MLIR_OPT, *passes], "\n".join([*texts, _PRINTERS, main]))
    assert lowered.returncode == 0, lowered.stderr
    counts = [1 + sum(arg.size for arg in args if arg.ndim) for _, args in cases]
    return np.split(_execute(lowered.stdout), np.cumsum(counts)[:-1])


def _execute(lowered):
    library = next(Path(MLIR_RUNNER).resolve().parents[1].glob("lib/libmlir_c_runner_utils.so*"))
    flags = ["-e", "driver", "--entry-point-result=void", f"--shared-libs={library}"]
    done = _call([MLIR_RUNNER, *flags], lowered)
    assert done.returncode == 0, done.stderr
    return np.array(done.stdout.split(), np.int64).view(np.float64)


def _without_module(text):
    """A function that is added to the text must be in the same module as those that it calls."""
    return re.sub(r"(?ms)^module \{$(.*)^\}$", r"\1", text)


def with_driver(text, args):
    """Adds a function that calls @main on constants, and prints the bits of its results."""
    main = pyir_opt.parse(text).body.ops[0]
    inputs, outputs = main.body.arg_types, main.body.terminator.operand_types
    lines = [_argument(f"%a{i}", *pair) for i, pair in enumerate(zip(args, inputs, strict=True))]
    names = commas(f"%a{i}" for i in range(len(args)))
    signature = f"({commas(inputs)}) -> ({commas(outputs)})"
    lines.append(f"%r:{len(outputs)} = func.call @main({names}) : {signature}")
    lines += [_print(f"%r#{i}", type) for i, type in enumerate(outputs)]
    body = "\n".join(lines)
    return f"{_without_module(text)} {_PRINTERS} func.func @driver() {{ {body} \n return }}"


def _memory_driver(text, args):
    """A function that calls @main on constants, and prints its one i32 and then its memrefs."""
    types = pyir_opt.parse(text).body.ops[0].body.arg_types
    names, result = [f"%a{i}" for i in range(len(args))], parse_attribute("tensor<i32>")
    lines = [
        *map(_argument, names, args, types),
        f"%r = func.call @main({commas(names)}) : ({commas(types)}) -> i32",
        f"%result = tensor.from_elements %r : {result}",
        _print("%result", result),
        *(_print(names[i], types[i]) for i, arg in enumerate(args) if arg.ndim),
    ]
    return f"\nfunc.func @driver() {braces([*lines, 'return'])}"


def _argument(name, array, type):
    if str(type).startswith("memref"):
        tensor = str(type).replace("memref", "tensor")
        return f"""
        {_argument(f"{name}_given", array, parse_attribute(tensor))}
        {name} = memref.alloc() : {type}
        bufferization.materialize_in_destination {name}_given in writable {name}
          : ({tensor}, {type}) -> ()"""
    if type.element is type:
        return f"{name} = arith.constant {to_attr(array, type)}"
    static = parse_attribute(tensor_type(array.shape, type.element))
    return f"""
        {name}_static = arith.constant {to_attr(array, static)}
        {name} = tensor.cast {name}_static : {static} to {type}"""


def _print(name, type):
    widen = {"i32": "arith.sitofp %x : i32 to f64", "f64": "arith.bitcast %x : f64 to f64"}
    return f"""
        linalg.generic {{
          indexing_maps = [{affine_map(type.rank, range(type.rank))}],
          iterator_types = [{commas(['"reduction"'] * type.rank)}]
        }} ins({name} : {type}) {{
        ^bb0(%x: {type.element}):
          %wide = {widen.get(str(type.element), f"arith.extf %x : {type.element} to f64")}
          %bits = arith.bitcast %wide : f64 to i64
          func.call @printI64(%bits) : (i64) -> ()
          func.call @printNewline() : () -> ()
          linalg.yield
        }}"""
