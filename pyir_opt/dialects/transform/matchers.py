"""The ops that find linalg ops, and ask about their loops, operands and bodies."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.regions import ends_in
from pyir_opt.dialects.transform.base import (
    FAILURE_MODE,
    HANDLE,
    HANDLE_OR_PARAM,
    OPS,
    PARAMS,
    SIGNATURE,
    STRINGS,
    TARGET,
    TARGET_TYPE,
    VALUES,
    Part,
    attribute,
    clause,
    declare,
    flags,
    keyword,
    results,
)
from pyir_opt.dialects.transform.control import ARGUMENTS, OUTCOMES, YIELD_FORMAT
from pyir_opt.dialects.transform.handles import (
    FOUND,
    NEW_PARAM,
    at_positions,
    check_positions,
    positions,
)
from pyir_opt.ir import I32, Key, OpDef, Operation, OptionalResult, optional_key, require
from pyir_opt.ir.keys import ANY_TYPE, DICTIONARY, INT64, array_of, numbered_enum
from pyir_opt.ir.traits import TERMINATOR

_INTERFACES = numbered_enum(I32, ["LinalgOp", "TilingInterface", "LoopLikeInterface"])
_ANSWER = "attr-dict `:` custom<SemiFunctionType>(type($target), type($result))"

declare(
    "structured.match",
    "The nested ops that have some names, an interface, attributes or types.",
    [TARGET, FOUND, optional_key("ops", STRINGS), optional_key("interface", _INTERFACES)],
    [optional_key("op_attrs", DICTIONARY), optional_key("filter_result_type", ANY_TYPE)],
    optional_key("filter_operand_types", array_of(ANY_TYPE, "type array attribute")),
    format="(`ops` `{` $ops^ `}`)? (`interface` `{` $interface^ `}`)? (`attributes` $op_attrs^)? "
    f"{clause('filter_result_type')} {clause('filter_operand_types')} `in` $target {SIGNATURE}",
)
declare("sparse_tensor.match.sparse_inout", "Requires a sparse operand or result.", TARGET, FOUND)
declare(
    "match.structured.elemental_bitwidth",
    "The width of a value's elements.",
    [TARGET.typed(VALUES), NEW_PARAM],
)

match_structured = declare(
    "match.structured",
    "Requires a linalg op that meets the conditions in its body.",
    [TARGET, OUTCOMES, optional_key("failure_propagation_mode", FAILURE_MODE)],
    regions=["body"],
    format="(`failures` `(` $failure_propagation_mode^ `)`)? $target `:` "
    "custom<SemiFunctionType>(type($target), type($outcomes)) attr-dict-with-keyword $body",
)
yield_ = declare(
    "match.structured.yield",
    "Leaves `match.structured` with its results.",
    ARGUMENTS,
    format=YIELD_FORMAT,
    traits=TERMINATOR,
)
ends_in(match_structured, yield_)


@match_structured.checks_structure
def _check_match_structured(op: Operation) -> None:
    args = op.body.args
    require(len(args) == 1, "expected one body argument")
    wanted = "expected body argument to implement TransformHandleTypeInterface"
    require(OPS.accepts(args[0].type), wanted)


def _predicate(
    name: str, summary: str, *parts: Part | Sequence[Part], format: str = f"$target {SIGNATURE}"
) -> OpDef:
    """Adds an op that asks about the op which the enclosing `match.structured` is looking at."""
    defn = declare(f"match.structured.{name}", summary, TARGET, *parts, format=format)
    defn.parents = [match_structured.name]
    defn.checks_structure(_check_subject)
    return defn


def _check_subject(op: Operation) -> None:
    is_subject = op[TARGET].argument_of is op.block
    require(is_subject, "expected predicate to apply to the surrounding structured op")


def _exclusive(defn: OpDef, *names: str) -> None:
    @defn.checks_types
    def check(op: Operation) -> None:
        given = [name for name in names if name in op.attrs.by_name]
        require(len(given) <= 1, f"{' and '.join(given)} are mutually exclusive")


_predicate("rank", "The number of loops.", NEW_PARAM)
_predicate("num_inputs", "The number of inputs.", NEW_PARAM)
_predicate("num_inits", "The number of destinations.", NEW_PARAM)
_predicate(
    "classify_contraction_dims",
    "The loops of a contraction, by their role.",
    results("batch", "m", "n", "k", of=PARAMS),
)
_predicate(
    "classify_convolution_dims",
    "The loops of a convolution by their role, and its strides and dilations.",
    results("batch", "output_image", "output_channel", "filter_loop", of=PARAMS),
    results("input_channel", "depth", "strides", "dilations", of=PARAMS),
)
_body = _predicate(
    "body",
    "Requires the body to be a reduction, a copy, elementwise or a contraction.",
    [optional_key("reduction_position", INT64), optional_key("contraction", STRINGS)],
    flags("passthrough", "elementwise"),
    format=f"$target {TARGET_TYPE}",
)
_exclusive(_body, "reduction_position", "passthrough", "elementwise", "contraction")

_dim = _predicate(
    "dim",
    "Requires some loops to be parallel or reductions, and gives their extents.",
    [OptionalResult("result", PARAMS), *positions("raw_dim_list"), *flags("parallel", "reduction")],
    format=f"{at_positions('raw_dim_list')} {_ANSWER}",
)
_dim.checks_types(check_positions)
_exclusive(_dim, "parallel", "reduction")

for _name, _what in {"input": "inputs", "init": "destinations"}.items():
    _operand = _predicate(
        _name,
        f"Checks the maps of some {_what}, and gives those maps, the values or their producers.",
        [OptionalResult("result", HANDLE_OR_PARAM), *positions("raw_position_list")],
        flags("permutation", "projected_permutation"),
        format=f"{at_positions('raw_position_list')} {_ANSWER}",
    )
    _operand.checks_types(check_positions)
    _exclusive(_operand, "permutation", "projected_permutation")

_result = _predicate(
    "result",
    "One result, or a user of it.",
    [FOUND.typed(HANDLE), Key("position", INT64), *flags("any", "single")],
    format=f"$target `[` $position `]` {keyword('any')} {keyword('single')} {SIGNATURE}",
)
_exclusive(_result, "any", "single")


@_result.checks_types
def _check_result(op: Operation) -> None:
    wants_user = attribute(op, "any") or attribute(op, "single")
    wanted = "expects either the any/single keyword or the type value handle result type"
    require(wants_user == OPS.accepts(op.result.type), wanted)
