"""A converter is a function that builds what one Paddle op computes, and returns its results.

The function's signature says how to read the op. Its positional parameters are the operands, and
its keyword-only parameters are the attributes of the same names. Each annotation picks a reader in
the tables below. For an operand, `int` demands a constant, while `Size` gives an `int` if the
operand is constant and a `Tensor` otherwise.

An attribute that the signature does not name is refused, unless the last tables here allow it.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import cache
from inspect import Parameter, signature
from typing import Any, NamedTuple, NewType, TypeAlias, TypeVar

from pyir_opt.importers.paddle.constants import clamped, number_in, size_in, sizes_in
from pyir_opt.importers.paddle.document import ELEMENTS, Node
from pyir_opt.importers.paddle.tensors import Number, Size, Tensor
from pyir_opt.ir import Invalid, Type, require
from pyir_opt.ir.builder import Builder

PaddleValue: TypeAlias = Tensor | list[Tensor]
"""Paddle's values are tensors and lists of tensors."""
Integers: TypeAlias = list[int]
Sizes: TypeAlias = list[Size]
ResultType = NewType("ResultType", Type)
"""A parameter of this type is no operand: it gets the type that the file gives the first result.

Likewise, a parameter of type `Builder` gets the builder.
"""

F = TypeVar("F", bound=Callable[..., PaddleValue | tuple[PaddleValue | None, ...]])


class Converter(NamedTuple):
    function: Callable[..., PaddleValue | tuple[PaddleValue | None, ...]]
    overwrites: int | None
    """The operand that the op overwrites if its name ends in `_`."""


CONVERTERS: dict[str, Converter] = {}


def converts(*names: str, overwrites: int | None = 0) -> Callable[[F], F]:
    """Registers a converter for these ops, and for their in-place variants, which end in `_`."""

    def register(function: F) -> F:
        CONVERTERS.update(dict.fromkeys(names, Converter(function, overwrites)))
        return function

    return register


def converter_of(node: Node) -> Converter | None:
    return CONVERTERS.get(node.name) or CONVERTERS.get(node.name.removesuffix("_"))


def convert(
    converter: Converter, node: Node, operands: Sequence[PaddleValue | None], builder: Builder
) -> tuple[PaddleValue | None, ...]:
    """Calls the converter. A result that only training needs is None, or left off the end."""
    args: list[object] = []
    keywords: dict[str, object] = {}
    rest = list(operands)
    for parameter in _parameters(converter.function):
        kind = parameter.annotation
        if parameter.kind is Parameter.KEYWORD_ONLY:
            keywords[parameter.name] = _attribute(node, parameter)
        elif parameter.kind is Parameter.VAR_POSITIONAL:
            args += [_operand(rest.pop(0), parameter) for _ in range(len(rest))]
        elif kind is Builder:
            args.append(builder)
        elif kind is ResultType:
            require(node.results and node.results[0].type, "must give a tensor")
            args.append(node.results[0].type)
        else:
            require(rest, f"lacks its operand '{parameter.name}'")
            args.append(_operand(rest.pop(0), parameter))
    require(not rest, "has too many operands")
    _refuse_unread(node, [name.removesuffix("_") for name in keywords])
    results = converter.function(*args, **keywords)
    return results if isinstance(results, tuple) else (results,)


@cache
def _parameters(function: Callable[..., object]) -> list[Parameter]:
    return list(signature(function, eval_str=True).parameters.values())


def _operand(value: PaddleValue | None, parameter: Parameter) -> object:
    kind = parameter.annotation
    try:
        if value is None:
            require(kind in _OPTIONAL, "is absent")
            return None
        return _OPERANDS[_OPTIONAL.get(kind, kind)](value)
    except Invalid as fault:
        raise Invalid(f"cannot use its operand '{parameter.name}': it {fault}") from None


def tensor_in(value: PaddleValue | None) -> Tensor:
    if not isinstance(value, Tensor):
        raise Invalid("needs a tensor")
    return value


def _list(value: PaddleValue) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else value


def _constant(size: Size) -> int:
    if isinstance(size, Tensor):
        raise Invalid("must be a constant")
    return size


_OPERANDS: dict[object, Callable[[PaddleValue], object]] = {
    Tensor: tensor_in,
    list[Tensor]: _list,
    Number: lambda value: number_in(tensor_in(value)),
    Size: lambda value: size_in(tensor_in(value)),
    Sizes: sizes_in,
    int: lambda value: _constant(size_in(tensor_in(value))),
    Integers: lambda value: [_constant(size) for size in sizes_in(value)],
}
_OPTIONAL = {kind | None: kind for kind in (Tensor, list[Tensor], Sizes, Integers)}


def _attribute(node: Node, parameter: Parameter) -> object:
    name = parameter.name.removesuffix("_")
    if name not in node.attrs:
        require(parameter.default is not Parameter.empty, f"lacks its attribute '{name}'")
        return parameter.default
    expected, read = _ATTRIBUTES[_OPTIONAL.get(parameter.annotation, parameter.annotation)]
    value = read(node.attrs[name])
    require(value is not None, f"needs {expected} for its attribute '{name}'")
    return value


def _integer(value: Any) -> int | None:
    return clamped(value) if type(value) is int else None


def _float(value: Any) -> float | None:
    fits = isinstance(value, float) or (isinstance(value, int) and abs(value) <= 1 << 63)
    return value if fits else None


def _each(read: Callable[[Any], object]) -> Callable[[Any], object]:
    def read_list(value: Any) -> object:
        items = [read(item) for item in value] if isinstance(value, list) else [None]
        return None if None in items else items

    return read_list


_ATTRIBUTES: dict[object, tuple[str, Callable[[Any], object]]] = {
    bool: ("true or false", lambda value: value if isinstance(value, bool) else None),
    str: ("a string", lambda value: value if isinstance(value, str) else None),
    int: ("an integer", _integer),
    float: ("a number", _float),
    Integers: ("a list of integers", _each(_integer)),
    list[float]: ("a list of numbers", _each(_float)),
    Type: (
        "an element type",
        lambda value: next((e.type for e in ELEMENTS if e.name == value), None),
    ),
}


def choice(value: str, what: str, *cases: str) -> str:
    """Returns the value of an attribute if it is one of the supported cases."""
    require(value in cases, f"has {what} '{value}', which is not supported")
    return value


def require_inference(is_inference: bool) -> None:
    require(is_inference, "is in training mode; call eval() before saving")


# ---- The attributes that a converter may leave unread.
#
# Any other unread attribute might change what the op computes, so it is refused. The names and the
# defaults come from Paddle's `ops.yaml`. An entry for an op also covers its in-place variant.

_HARMLESS_ON_ANY_OP = {
    # These say where an op came from, and where it runs.
    *("struct_name", "op_callstack", "origin_id"),
    *("op_dist_attr", "op_role", "chunk_id", "place"),
    # These concern training and saving.
    *("stop_gradient", "persistable"),
}

_HARMLESS = {
    # The type of the result says the same.
    "create_array": {"dtype"},
    "full": {"dtype"},
    "full_like": {"dtype"},
    "sequence_mask": {"out_dtype"},
    "slice": {"infer_flags"},
    "sum": {"dtype"},
    # These matter only in training.
    "batch_norm": {"momentum"},
    "embedding": {"sparse"},
    "p_norm": {"epsilon"},
    "sync_batch_norm": {"momentum"},
    # These matter only with a setting that is refused: a fixed seed, a reduction, or a volume.
    "dropout": {"seed"},
    "put_along_axis": {"include_self"},
    "bilinear_interp": {"out_d"},
    "nearest_interp": {"out_d"},
    # The weights give the sizes, and the seed is for dropout in training, which is refused.
    "rnn": {"input_size", "hidden_size", "seed"},
    # The result is always stable and sorted, which is right whatever these ask for.
    "argsort": {"stable"},
    "cross_entropy_with_softmax": {"numeric_stable_mode"},
    "topk": {"sorted"},
    # These only affect a message.
    "assert": {"summarize"},
    "print": {
        *("first_n", "message", "summarize", "print_phase", "is_forward"),
        *(f"print_tensor_{part}" for part in ("name", "type", "shape", "layout", "lod")),
    },
}

_DEFAULTS = {("uniform", "seed"): 0}
"""These do change the result, so they must have Paddle's default."""


def _refuse_unread(node: Node, read: Container[str]) -> None:
    op = node.name.removesuffix("_")
    for name, value in node.attrs.items():
        if name in read or name in _HARMLESS_ON_ANY_OP or name in _HARMLESS.get(op, ()):
            continue
        require((op, name) in _DEFAULTS, f"has the attribute '{name}', which is not supported")
        default = _DEFAULTS[op, name]
        require(value == default, f"is supported only with {default} for its attribute '{name}'")
