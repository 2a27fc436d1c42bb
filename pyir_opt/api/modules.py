"""What a script does with a whole module."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt import plugins
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.importers import read_module
from pyir_opt.ir import Attribute, Module, Operation, Source
from pyir_opt.rewrite import Instrumentation, run_steps
from pyir_opt.syntax import PrintOptions, print_ir


def parse(text: str, *, name: str = "<string>", allow_unregistered: bool = False) -> Module:
    """Reads MLIR text or a Paddle program. Raises `IRError`, in which the text is called `name`."""
    return read_module(Source(text, name), plugins.find_dialect, allow_unregistered)


def parse_attribute(text: str) -> Attribute:
    """Reads an attribute or a type, such as `2.0 : f32` or `tensor<4xf32>`. Raises `IRError`."""
    holder = parse(f"module attributes {{pyir.value =\n{text}\n}} {{}}", allow_unregistered=True)
    return holder.attrs.by_name["pyir.value"]


def run_pipeline(module: Module, pipeline: str, *, hooks: Sequence[Instrumentation] = ()) -> None:
    """Transforms the module in place with a pipeline such as `cse,fuse`."""
    run_steps(module, plugins.read_pipeline(pipeline), hooks)


def to_text(op: Operation, *, generic: bool = False, locations: bool = False) -> str:
    """Returns MLIR text that reads back as the same IR."""
    return print_ir(op, PrintOptions(generic=generic, locations=locations))


def interpret(module: Module, *args: object, entry: str = "main") -> list[Array]:
    """Runs a function on arrays or numbers. Raises `IRError` if it fails or cannot be run."""
    from pyir_opt.runtime import DataFile, Interpreter, find_entry
    from pyir_opt.runtime.outcome import defined_results

    _, function = find_entry(module, entry)
    given = DataFile("<call>", {f"arg{index}": np.asarray(arg) for index, arg in enumerate(args)})
    outcome = Interpreter(module).run(function, given.arguments(function.body.arg_types))
    return defined_results(function, outcome)
