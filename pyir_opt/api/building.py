"""What a rule needs to recognize ops and to make them."""

from __future__ import annotations

from pyir_opt import plugins
from pyir_opt.api.rewriter import expect
from pyir_opt.dialects.numeric import Array, Unsupported, np, to_array, to_attr
from pyir_opt.ir import (
    AnyMemRefType,
    Block,
    ComplexType,
    DenseAttr,
    FloatType,
    IRError,
    OpDef,
    Operation,
    ShapedType,
    Source,
    Type,
    Value,
    VectorType,
    constant_of,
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
    """Builds a scalar or splat constant. Floats are rounded to the type, and integers wrap."""
    _expect_constant_type(type, "`build_number`")
    if isinstance(type.element, ComplexType):
        raise ValueError(f"`build_number` makes real constants; use `build_array` for '{type}'")
    if not isinstance(type.element, FloatType) and number % 1:
        raise ValueError(f"{number} is not an integer, so it is no constant of type '{type}'")
    scalar = number_attr(number, type.element)
    value = DenseAttr.filled(type, scalar) if isinstance(type, ShapedType) else scalar
    return rw.build(find_op("arith.constant"), attrs=[("value", value)]).result


def array_of(value: Value) -> Array | None:
    """Returns a constant as a read-only array, or None if it is none that NumPy can hold."""
    expect(Value, value, "`array_of`")
    if not (constant := constant_of(value)):
        return None
    try:
        array = to_array(constant)
    except Unsupported:
        return None
    array.flags.writeable = False
    return array


def build_array(rw: Rewriter, array: object, type: Type) -> Value:
    """Builds a constant with these elements. Floats are rounded to the type; integers must fit."""
    _expect_constant_type(type, "`build_array`")
    given, element = np.asarray(array), type.element
    if given.shape != type.shape:
        raise ValueError(f"an array of the shape {given.shape} is no constant of type '{type}'")
    if not _fits(given, element):
        raise ValueError(f"this array of {given.dtype} does not fit into '{element}'")
    return rw.build(find_op("arith.constant"), attrs=[("value", to_attr(given, type))]).result


def _expect_constant_type(type: Type, where: str) -> None:
    expect(Type, type, where)
    if not (type.static or isinstance(type, VectorType)) or isinstance(type, AnyMemRefType):
        raise ValueError(f"a constant is a scalar, a vector or a static tensor, not '{type}'")


def _fits(array: Array, element: Type) -> bool:
    kind = array.dtype.kind
    if isinstance(element, FloatType | ComplexType):
        return kind not in "OSU" and (kind != "c" or isinstance(element, ComplexType))
    if kind not in "biu":
        return False
    # An integer has no sign of its own, so 255 and -1 are the same `i8`.
    count = 1 << (element.bitwidth or 0)
    return -count <= 2 * int(array.min(initial=0)) and int(array.max(initial=0)) < count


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
