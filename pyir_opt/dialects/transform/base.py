"""The dialect's types, and the short words in which its ops are declared.

A value of a script stands for a list: a *handle* for ops or for values of the payload, and a
*parameter* for attributes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from pyir_opt.dialects.mixed import STATIC_PART
from pyir_opt.ir import (
    I32,
    ArrayAttr,
    Constraint,
    Dialect,
    DialectType,
    IntAttr,
    IntegerType,
    Key,
    Kind,
    OpDef,
    Operand,
    Operands,
    Operation,
    Result,
    Type,
    require,
)
from pyir_opt.ir.groups import Group, OperandGroup, ResultGroup
from pyir_opt.ir.keys import (
    ANY_TYPE,
    INT64,
    PRESENT,
    STRING,
    array_of,
    confined,
    instance_of,
    numbered_enum,
)
from pyir_opt.syntax import Form
from pyir_opt.syntax.definitions import AttrDef, TypeDef

T = TypeVar("T")

# Other projects add ops of their own to this dialect, and each release of LLVM changes some.
dialect = Dialect("transform", partial=True, keeps_misfits=True)

ANY_OP, ANY_VALUE = TypeDef(dialect, "any_op")(), TypeDef(dialect, "any_value")()
NAMED_OP = TypeDef(dialect, "op", [Key("name", STRING)])
_INTEGER_TYPE = confined(ANY_TYPE, "of an integer type", lambda one: isinstance(one, IntegerType))
INTEGER_PARAM = TypeDef(dialect, "param", [Key("type", _INTEGER_TYPE)])
_OTHER_PARAMS = [TypeDef(dialect, name)() for name in ("any_param", "affine_map", "type")]

# mlir-opt has these two for LLVM's own tests.
_TEST_OP = TypeDef(dialect, "test_dialect_op")()
_OTHER_PARAMS.append(TypeDef(dialect, "test_dialect_param")())

PARAM_INDEX = Key("index", instance_of(IntAttr, "integer attribute"))
PARAM_OPERAND = AttrDef(dialect, "param_operand", [PARAM_INDEX], "`<` `index` `=` $index `>`")
"""In the options of a pass, it stands for one of the op's parameters."""


def _is_op_handle(type: Type) -> bool:
    is_pdl = isinstance(type, DialectType) and type.text == "!pdl.operation"
    return type in (ANY_OP, _TEST_OP) or NAMED_OP.of(type) is not None or is_pdl


def _is_param(type: Type) -> bool:
    return type in _OTHER_PARAMS or INTEGER_PARAM.of(type) is not None


def _either(description: str, *choices: Constraint) -> Constraint:
    return Constraint(description, lambda type: any(one.accepts(type) for one in choices))


OPS = Constraint("TransformHandleTypeInterface instance", _is_op_handle)
VALUES = Constraint("TransformValueHandleTypeInterface instance", lambda type: type is ANY_VALUE)
PARAMS = Constraint("TransformParamTypeInterface instance", _is_param)
HANDLE = _either("any transform handle", OPS, VALUES)
SIZES = _either("transform any param type or any handle type", OPS, PARAMS)
HANDLE_OR_PARAM = _either("any transform handle or parameter", OPS, VALUES, PARAMS)


def ops_named(name: str) -> Constraint:
    wanted = NAMED_OP(name)
    return Constraint(f"Transform IR handle to {name} operations", lambda type: type is wanted)


def same_kind(a: Type, b: Type) -> bool:
    """Whether both are handles to ops, both are handles to values, or both are parameters."""
    return any(kind.accepts(a) and kind.accepts(b) for kind in (OPS, VALUES, PARAMS))


ARRAY = instance_of(ArrayAttr, "array attribute")
STRINGS = array_of(STRING, "string array attribute")
POSITIVE = confined(INT64, "whose value is positive", lambda number: number > 0)
NATURAL = confined(INT64, "whose value is non-negative", lambda number: number >= 0)
FAILURE_MODE = numbered_enum(I32, {"propagate": 1, "suppress": 2})

TARGET, TRANSFORMED = Operand("target", OPS), Result("transformed", OPS)


def results(*names: str, of: Constraint = OPS) -> list[Result]:
    return [Result(name, of) for name in names]


def flags(*names: str) -> list[Key[bool]]:
    return [Key(name, PRESENT, False) for name in names]


def setting(name: str, kind: Kind[T], default: T) -> Key[T]:
    """An attribute that an op is given if it lacks it, and that is printed only if it differs."""
    return Key(name, kind, default, stores_default=True)


def index_list(
    name: str, of: Constraint = SIZES, *, stored: bool = False
) -> tuple[Operands, Key[Any]]:
    """The two parts of a list such as `[4, %size]`, which `listed(name)` writes."""
    return Operands(name, of), Key(f"static_{name}", STATIC_PART, (), stores_default=stored)


def listed(name: str) -> str:
    return f"custom<DynamicIndexList>(${name}, $static_{name})"


def clause(name: str) -> str:
    """The part of a format line for an optional `name = value`."""
    return f"(`{name}` `=` ${name}^)?"


def keyword(name: str) -> str:
    """The part of a format line for a flag that is written as its name."""
    return f"(`{name}` ${name}^)?"


SIGNATURE = "attr-dict `:` functional-type(operands, results)"
TARGET_TYPE = "attr-dict `:` type($target)"
"""Most format lines end in one of these two."""

Part = Group | Key[Any]


def declare(
    name: str,
    summary: str,
    *parts: Part | Sequence[Part],
    format: str | Form = f"$target {SIGNATURE}",
    traits: int = 0,
    regions: Sequence[str] | None = (),
) -> OpDef:
    """Adds an op. `parts` are its operands, results and attributes, each alone or in a list.

    It declares no effects, and so stays where it is. Even an op that only finds ops may fail, and
    what it finds depends on every rewrite before it.
    """
    flat = [one for part in parts for one in (part if isinstance(part, Sequence) else [part])]
    defn = dialect.declare(
        name,
        summary,
        traits,
        operands=[one for one in flat if isinstance(one, OperandGroup)],
        results=[one for one in flat if isinstance(one, ResultGroup)],
        attrs=[one for one in flat if isinstance(one, Key)],
        regions=regions,
        format=format,
        check_types=[_check_index_lists],
    )
    if len(defn.results) > 1:
        defn.result_hint = _names_of_results
    return defn


def _names_of_results(op: Operation) -> list[str]:
    return [group.name for group in op.defn.results for _ in group.positions(op)]


def _check_index_lists(op: Operation) -> None:
    for group in op.defn.operands:
        key = op.defn.keys.get(f"static_{group.name}")
        if key and key.kind is STATIC_PART:
            wanted, found = op[key].count(None), len(group.positions(op))
            require(wanted == found, f"expected {wanted} dynamic {group.name}, but got {found}")


def attribute(op: Operation, name: str) -> Any:
    """The value of an attribute that a table has declared, and so has no key with a name."""
    return op[op.defn.keys[name]]


def check_permutation(op: Operation, name: str) -> None:
    order = list(attribute(op, name))
    is_permutation = sorted(order) == list(range(len(order)))
    require(is_permutation, f"expects {name} to be a permutation, found {order}")


def check_choice(op: Operation, name: str, *choices: str) -> None:
    require(attribute(op, name) in choices, f"expects {name} to be one of {', '.join(choices)}")
