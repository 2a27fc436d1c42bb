"""The dialect's types and attributes, and the way in which most of its ops are declared."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from pyir_opt.ir import (
    I1,
    I8,
    AnyTensorType,
    Attribute,
    Constraint,
    Dialect,
    DialectType,
    DictAttr,
    FloatType,
    FunctionType,
    IntegerType,
    Invalid,
    Key,
    Kind,
    OpDef,
    Operand,
    Operation,
    Result,
    TensorType,
    Type,
    Value,
    bare_or_quoted,
    compatible_shapes,
    require,
)
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.groups import OperandGroup, ResultGroup
from pyir_opt.ir.keys import INT64, array_of, confined, integer, string_enum
from pyir_opt.ir.opdef import Check
from pyir_opt.ir.types import I32, Shape
from pyir_opt.syntax import Draft, Form, Name, Printer
from pyir_opt.syntax.definitions import AttrDef, TypeDef, enum_attribute
from pyir_opt.syntax.directives import Element, Reading, custom_directive

# Before TOSA 1.0 many ops had other operands and attributes, and such models are still about.
dialect = Dialect("tosa", partial=True, keeps_misfits=True)

RANK = Key("rank", confined(INT64, "whose value is non-negative", lambda rank: rank >= 0))
SHAPE = TypeDef(dialect, "shape", [RANK])
MXINT8 = TypeDef(dialect, "mxint8")()

_CASES = {
    "nan_mode": ["PROPAGATE", "IGNORE"],
    "resize_mode": ["NEAREST_NEIGHBOR", "BILINEAR"],
    "rounding_mode": ["SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND"],
    "block_size": ["BLOCK_SIZE_32"],
}
_ENUMS = {name: enum_attribute(dialect, name, cases) for name, cases in _CASES.items()}

NAN_MODE = Key("nan_mode", _ENUMS["nan_mode"], "PROPAGATE", stores_default=True)
RESIZE_MODE = Key("mode", _ENUMS["resize_mode"])
ROUNDING_MODE = Key("rounding_mode", _ENUMS["rounding_mode"])
BLOCK_SIZE = Key("block_size", _ENUMS["block_size"])
AXIS = Key("axis", integer(I32))

for _name, _zero_points in {
    "unary_quant": ["input_zp", "output_zp"],
    "conv_quant": ["input_zp", "weight_zp"],
    "matmul_quant": ["a_zp", "b_zp"],
    "pad_quant": ["input_zp"],
}.items():
    AttrDef(dialect, _name, [Key(one, INT64) for one in _zero_points], "`<` struct(params) `>`")


@custom_directive(dialect)
class Words(Element):
    """`[pro_int, pro_fp]`"""

    rule = '"[" [list{key}] "]"'

    def __init__(self, key: Key[tuple[str, ...]]) -> None:
        self.key = key

    def read(self, reading: Reading) -> None:
        reading.op.set(self.key(tuple(next(reading.parts) or ())))

    def write(self, op: Operation, p: Printer) -> str:
        return f"[{', '.join(op[self.key])}]"


_VERSIONS, _LEVELS = ["1.0", "1.1.draft"], ["none", "8k"]
_PROFILES = ["none", "pro_int", "pro_fp"]
_EXTENSIONS = [
    "none", "int16", "int4", "bf16", "fp8e4m3", "fp8e5m2", "fft", "variable", "controlflow",
    "doubleround", "inexactround", "dynamic", "mxfp", "int64", "shape",
]  # fmt: skip

enum_attribute(dialect, "specification_version", _VERSIONS)
enum_attribute(dialect, "level", _LEVELS)
enum_attribute(dialect, "prof", _PROFILES)
enum_attribute(dialect, "ext", _EXTENSIONS)
AttrDef(
    dialect,
    "target_env",
    [
        Key("version", string_enum(_VERSIONS)),
        Key("level", string_enum(_LEVELS)),
        Key("profiles", array_of(string_enum(_PROFILES), "profiles")),
        Key("extensions", array_of(string_enum(_EXTENSIONS), "extensions")),
    ],
    "`<` `specification_version` `=` $version `,` `level` `=` $level `,` `profiles` `=` "
    "custom<Words>($profiles) `,` `extensions` `=` custom<Words>($extensions) `>`",
)


def rank_of(shape: Type) -> int:
    """The number of extents in a `!tosa.shape`."""
    assert isinstance(shape, DialectType)
    return shape[RANK]


def is_quantized(type: Type) -> bool:
    return isinstance(type, DialectType) and type.text.startswith(("!quant.", "!quant<"))


def _is_number(type: Type) -> bool:
    if isinstance(type, IntegerType):
        return not str(type).startswith("si")
    return isinstance(type, FloatType) or type is MXINT8 or is_quantized(type)


NUMBER = Constraint("number", _is_number)


def one_of(*types: Type) -> Constraint:
    return Constraint(" or ".join(map(str, types)), types.__contains__)


def tensor_of(
    element: Constraint = NUMBER, ranks: Container[int] | None = None, described: str = ""
) -> Constraint:
    """TOSA has no tensor without elements. An unranked tensor may stand for one of any rank."""

    def accepts(type: Type) -> bool:
        if not (isinstance(type, AnyTensorType) and element.accepts(type.element)):
            return False
        return not type.ranked or (0 not in type.shape and (ranks is None or type.rank in ranks))

    usual = f"tosa-conformant tensor of {element.description} values"
    return Constraint(described or usual, accepts)


def of_rank(rank: int, element: Constraint = NUMBER) -> Constraint:
    return tensor_of(element, [rank], f"{rank}-d {tensor_of(element).description}")


def with_axes(element: Constraint = NUMBER) -> Constraint:
    return tensor_of(element, range(1, 1 << 32), "tosa-conformant tensor of at least rank 1")


def scalar_of(element: Constraint = NUMBER) -> Constraint:
    """A scalar operand, such as a zero point, is a tensor of one element."""
    vector = of_rank(1, element)
    return Constraint(
        f"tosa-conformant scalar tensor of {element.description} values",
        lambda type: vector.accepts(type) and (not type.ranked or type.shape == (1,)),
    )


TENSOR, BOOLEANS, WITH_AXES = tensor_of(), tensor_of(one_of(I1)), with_axes()
SCALAR, SHIFT = scalar_of(), scalar_of(one_of(I8))
INPUT, OUTPUT = Operand("input", TENSOR), Result("output", TENSOR)


def operands(constraint: Constraint, *names: str) -> list[OperandGroup]:
    return [Operand(name, constraint) for name in names]


def same_element(*values: Value) -> bool:
    """A quantized type is only text here, and has many spellings, so it matches any integer."""
    elements = {value.type.element for value in values}
    has_float = any(isinstance(element, FloatType) for element in elements)
    return len(elements) <= 1 or (any(map(is_quantized, elements)) and not has_float)


def check_zero_points(op: Operation) -> None:
    """Each operand `x_zp` has the element type of the operand or the result `x`."""
    groups = {group.name: group for group in (*op.defn.operands, *op.defn.results)}
    for name, group in groups.items():
        if name.endswith("_zp"):
            owner = groups[name.removesuffix("_zp")]
            same = same_element(*owner.values(op), *group.values(op))
            require(same, f"expect {owner.name} and {name} to have the same element type")


def keeps_element(op: Operation) -> None:
    """Checks that the results have the element type of the first operand."""
    same = same_element(op.operands[0], *op.results)
    require(same, "expect input and output to have same element type")


def check_shape(value: Value, shape: Shape, what: str = "output") -> None:
    if not compatible_shapes(value.type, wanted := TensorType(shape, value.type.element)):
        raise Invalid(f"expected {what} to be compatible with '{wanted}', but got '{value.type}'")


def extents(value: Value, rank: int) -> Shape:
    return value.type.shape if value.type.ranked else (None,) * rank


def check_axis(op: Operation) -> None:
    axis = op[AXIS]
    require(axis >= 0, f"axis must not be negative, but got {axis}")
    for type in op.operand_types:
        within = not type.ranked or axis < type.rank
        require(within, f"expect input tensor rank ({type.rank}) to be larger than axis ({axis})")


class EnumForm(Form):
    """The usual syntax, but with each enum as a bare word: `%x {mode = BILINEAR} : ...`."""

    rule = 'values [tosa_dict] ":" signature'
    subrules = (
        'tosa_dict: "{" (tosa_entry ("," tosa_entry)*)? "}"',
        'tosa_entry: key "=" (attribute | tosa_case)',
        "!?tosa_case: " + " | ".join(f'"{case}"' for one in _CASES.values() for case in one),
    )

    def read(
        self,
        op: Draft,
        names: list[Name],
        entries: list[tuple[str, Attribute | str]] | None,
        type: FunctionType,
    ) -> None:
        attrs: dict[str, Attribute] = {}
        for name, value in entries or ():
            require(name not in attrs, f"duplicate key '{name}' in dictionary attribute")
            if isinstance(value, str):
                kind = _enum_of(op.defn, name)
                if kind is None:
                    raise Invalid(f"expected attribute value for '{name}', but got {value}")
                value = kind.encode(value)
            attrs[name] = value
        op.add_attrs(DictAttr.of(attrs))
        op.use(names, type.inputs)
        op.types = type.outputs

    def write(self, op: Operation, p: Printer) -> str | None:
        entries = []
        for name, attr in op.attrs.entries:
            if bare_or_quoted(name) != name:
                return None  # mlir-opt reads only bare names in this dictionary.
            if not _enum_of(op.defn, name):
                entries.append(f"{name} = {p.show(attr)}")
            elif not (key := op.defn.keys[name]).has_default_value(op.attrs):
                entries.append(f"{name} = {op[key]}")
        attrs = f" {{{', '.join(entries)}}}" if entries else ""
        return f" {p.values(op.operands)}{attrs} : {p.signature(op)}"


def _enum_of(defn: OpDef, name: str) -> Kind[str] | None:
    key = defn.keys.get(name)
    return key.kind if key and key.kind in _ENUMS.values() else None


USUAL_FORMAT = "operands attr-dict `:` functional-type(operands, results)"


def declare(
    name: str,
    summary: str,
    inputs: Sequence[OperandGroup],
    outputs: Sequence[ResultGroup] = (OUTPUT,),
    attrs: Sequence[Key[Any]] = (),
    checks: Sequence[Check] = (),
    traits: int = 0,
) -> OpDef:
    """Adds an op without effects.

    It is not speculated, since TOSA leaves it undefined on extents that do not fit, an index out of
    range, or a divisor of zero.
    """
    has_enum = any(key.kind in _ENUMS.values() for key in attrs)
    defn = dialect.declare(
        name,
        summary,
        traits,
        operands=inputs,
        results=outputs,
        attrs=attrs,
        effects=[MayBeUndefined()],
        format=EnumForm() if has_enum else USUAL_FORMAT,
        check_types=[check_zero_points, *checks],
    )
    if len(outputs) > 1:
        defn.result_hint = lambda op: [group.name for group in outputs]
    return defn
