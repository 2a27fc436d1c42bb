"""What a rule needs to recognize ops and to make them."""

from __future__ import annotations

from pyir_opt import plugins
from pyir_opt.ir import (
    Block,
    DenseAttr,
    IRError,
    OpDef,
    Operation,
    ShapedType,
    Source,
    Type,
    Value,
    number_attr,
    splat_of,
)
from pyir_opt.rewrite import Rewriter
from pyir_opt.syntax import parse_module


def find_op(name: str) -> OpDef:
    """Returns the definition of an op such as `arith.addf`, for `made_by` and `Rewriter.build`."""
    prefix, _, mnemonic = name.partition(".")
    ops = dialect.ops if (dialect := plugins.find_dialect(prefix)) else {}
    if mnemonic not in ops:
        from pyir_opt.syntax.hints import op_hint

        raise LookupError(f"no op is called '{name}'{op_hint(name, plugins.find_dialect)}")
    return ops[mnemonic]


def number_of(value: Value) -> float | None:
    """Returns the number in a scalar constant, or the one that fills a constant tensor."""
    return scalar.value if (scalar := splat_of(value)) else None


def build_number(rw: Rewriter, number: float, type: Type) -> Value:
    """Builds a scalar constant, or a constant tensor of static shape filled with the number."""
    scalar = number_attr(number, type.element)
    value = DenseAttr.filled(type, scalar) if isinstance(type, ShapedType) else scalar
    return rw.build(find_op("arith.constant"), attrs=[("value", value)]).result


def build_text(rw: Rewriter, text: str, /, **values: Value) -> Operation:
    """Builds the ops in some MLIR text, and returns the last one.

    With `x=value`, the text may use `%x` for that value and `!x` for its type.
    """
    template = _parse_template(text, values)
    copies = dict(zip(template.args, values.values(), strict=True))
    for op in template.ops:
        made = op.clone(copies)
        for inner in made.walk():
            inner.origin = rw.origin
        for result in made.results:
            result.name = ""  # so that it can take the name of what it replaces
        rw.insert(made)
    return made


def _parse_template(text: str, values: dict[str, Value]) -> Block:
    """An error in the text is the plugin's, so it raises `ValueError` and not `IRError`."""
    aliases = "".join(f"!{name} = {value.type} " for name, value in values.items())
    arguments = ", ".join(f"%{name}: !{name}" for name in values)
    function = f"{aliases}func.func @template({arguments}) {{\n{text}\nreturn }}"
    try:
        module = parse_module(Source(function, "<text>", 0), plugins.find_dialect, True)
    except IRError as fault:
        raise ValueError(f"build_text cannot read its text:\n{fault}") from None
    body = module.body.ops[0].body
    body.terminator.erase()
    if not body.ops:
        raise ValueError("build_text needs at least one op")
    return body
