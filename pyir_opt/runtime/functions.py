"""The functions of a module that can be run, by name."""

from collections.abc import Iterable

from pyir_opt.dialects import func
from pyir_opt.ir import IRError, Operation, bare_or_quoted, did_you_mean
from pyir_opt.ir.symbols import symbol_name


def functions_in(parent: Operation, prefix: str = "") -> dict[str, Operation]:
    """Returns the functions that have a body, by names such as `@main` and `@inner::@f`."""
    found: dict[str, Operation] = {}
    for index, op in enumerate(parent.children):
        name = f"{prefix}@{bare_or_quoted(symbol_name(op) or str(index))}"
        if op.defn is not func.func:
            found |= functions_in(op, f"{name}::")
        elif op.regions[0].blocks:
            found[name] = op
    return found


def functions_overlapping(module: Operation, ops: Iterable[Operation]) -> set[str]:
    """Returns the names of the functions that lie in one of the ops, or contain one."""
    inside = {inner for op in ops for inner in op.walk()}
    return {name for name, op in functions_in(module).items() if not inside.isdisjoint(op.walk())}


def returns_of(function: Operation) -> list[Operation]:
    return [op for block in function.blocks if (op := block.last) and op.defn is func.return_]


def find_entry(module: Operation, entry: str) -> tuple[str, Operation]:
    """Returns the full name and the op of a function that a user names, with or without `@`."""
    functions = functions_in(module)
    for name in (entry, f"@{bare_or_quoted(entry)}"):
        if name in functions:
            return name, functions[name]
    names = list(functions)
    hint = did_you_mean(f"@{entry}", names) or (names and f"; try --entry={names[0]}")
    raise IRError(f"there is no function '{entry}' with a body{hint or ''}")
