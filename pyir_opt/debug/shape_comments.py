"""What `--print-shapes` writes beside each op."""

from __future__ import annotations

from pyir_opt.analysis.shapes import Shapes, Sizes
from pyir_opt.dialects import func
from pyir_opt.ir import Operation, Value, constant_of, uniquify_names


def shape_comments(module: Operation) -> dict[Operation, str]:
    """Returns a comment for each op with a dynamic result, or an integer result that is known."""
    uniquify_names(module)  # unknowns are named after values
    comments = {}
    for function in (op for op in module.walk() if op.defn is func.func):
        shapes = Shapes(function)
        for op in function.walk()[1:]:
            known = [_describe(result, op, shapes) for result in op.results]
            if any(known):
                comments[op] = ", ".join(text or "_" for text in known)
    return comments


def _describe(value: Value, op: Operation, shapes: Shapes) -> str:
    if None in value.type.shape:
        return _listed(shapes.extents(value, op))
    numbers = None if constant_of(value) else shapes.numbers(value, op)
    if not numbers or all(str(size).partition("[")[0] == value.name for size in numbers):
        return ""
    return f"= {_listed(numbers) if value.type.rank else numbers[0]}"


def _listed(sizes: Sizes) -> str:
    return f"[{', '.join(map(str, sizes))}]"
