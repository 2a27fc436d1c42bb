"""The ops that make, combine and inspect handles and parameters, and leave the payload alone."""

from __future__ import annotations

from itertools import pairwise

from pyir_opt.dialects.regions import check_one_block
from pyir_opt.dialects.transform.base import (
    ARRAY,
    HANDLE,
    HANDLE_OR_PARAM,
    OPS,
    PARAMS,
    POSITIVE,
    SIGNATURE,
    STRINGS,
    TARGET,
    TARGET_TYPE,
    VALUES,
    attribute,
    declare,
    flags,
    keyword,
    same_kind,
    setting,
)
from pyir_opt.ir import (
    I32,
    Key,
    Operand,
    Operands,
    Operation,
    OptionalOperand,
    Result,
    Results,
    TypeOf,
    optional_key,
    require,
)
from pyir_opt.ir.keys import ANY_ATTR, BOOL, INT64, INT64_ARRAY, STRING, SYMBOL_PATH, numbered_enum
from pyir_opt.ir.traits import NO_TERMINATOR, SINGLE_BLOCK, SYMBOL_TABLE

FOUND, NEW_PARAM = Result("result", OPS), Result("result", PARAMS)
_PARAM, _ANY_RESULT = Operand("param", PARAMS), Result("result", HANDLE_OR_PARAM)
_MANY_RESULTS = Results("parts", HANDLE_OR_PARAM)


def positions(name: str) -> list[Key[tuple[int, ...]] | Key[bool]]:
    """The attributes that choose some operands, results or loops of an op."""
    return [Key(name, INT64_ARRAY), *flags("is_inverted", "is_all")]


def at_positions(name: str) -> str:
    return f"$target `[` custom<Positions>(${name}, $is_inverted, $is_all) `]`"


def check_positions(op: Operation) -> None:
    listed = next(op[key] for key in op.defn.keys.values() if key.kind is INT64_ARRAY)
    if attribute(op, "is_all"):
        is_alone = not (listed or attribute(op, "is_inverted"))
        require(is_alone, "cannot both request 'all' and specific or inverted values in the list")
    else:
        require(listed, "must request specific values in the list if 'all' is not specified")
    is_unique = all(a != b for a, b in pairwise(listed))
    require(is_unique, "expected the listed values to be unique")


# Finding ops and values.

declare("get_defining_op", "The ops that define some values.", TARGET.typed(VALUES), FOUND)
declare(
    "get_parent_op",
    "The nearest enclosing ops that meet some conditions.",
    [TARGET, FOUND, optional_key("op_name", STRING), setting("nth_parent", POSITIVE, 1)],
    flags("isolated_from_above", "allow_empty_results", "deduplicate"),
)
for _name, _summary, _number in [
    ("get_consumers_of_result", "The users of one result.", "result_number"),
    ("get_producer_of_operand", "The ops that define one operand.", "operand_number"),
]:
    _format = f"$target `[` ${_number} `]` {SIGNATURE}"
    declare(_name, _summary, TARGET, FOUND, Key(_number, INT64), format=_format)
for _what in ("operand", "result"):
    declare(
        f"get_{_what}",
        f"Some {_what}s of each op.",
        [TARGET, FOUND.typed(VALUES), *positions("raw_position_list")],
        format=f"{at_positions('raw_position_list')} {SIGNATURE}",
    ).checks_types(check_positions)
declare(
    "select",
    "Those of the ops that have a name.",
    [TARGET, FOUND, Key("op_name", STRING)],
    format=f"$op_name `in` $target {SIGNATURE}",
)
declare(
    "pdl_match",
    "The nested ops that a PDL pattern matches.",
    [TARGET, FOUND, Key("pattern_name", SYMBOL_PATH)],
    format=f"$pattern_name `in` $target {SIGNATURE}",
)
declare(
    "irdl.collect_matching",
    "The nested ops that fit a description in the `irdl` dialect.",
    [TARGET, FOUND],
    regions=["body"],
    traits=SYMBOL_TABLE | NO_TERMINATOR | SINGLE_BLOCK,
    format="`in` $target `:` functional-type(operands, results) attr-dict-with-keyword $body",
).checks_structure(check_one_block)

# Combining handles.

declare(
    "cast",
    "The same ops, under another type of handle.",
    [TARGET, FOUND],
    format=f"$target {TARGET_TYPE} `to` type($result)",
)
merge_handles = declare(
    "merge_handles",
    "Joins several lists into one.",
    [Operands("handles", TypeOf(_ANY_RESULT)), _ANY_RESULT, *flags("deduplicate")],
    format=f"{keyword('deduplicate')} $handles attr-dict `:` type($result)",
)
merge_handles.checks_types(lambda op: require(op.operands, "expected 1 or more operands"))

split_handle = declare(
    "split_handle",
    "Splits a list into its elements.",
    [TARGET.typed(HANDLE_OR_PARAM), _MANY_RESULTS, optional_key("overflow_result", INT64)],
    setting("pass_through_empty_handle", BOOL, True),
    setting("fail_on_payload_too_small", BOOL, True),
)


@split_handle.checks_types
def _check_split_handle(op: Operation) -> None:
    overflow = attribute(op, "overflow_result")
    is_result = overflow is None or overflow in range(len(op.results))
    require(is_result, "overflow_result is not a valid result index")
    same = all(same_kind(op.operands[0].type, type) for type in op.result_types)
    require(same, "expects result types to implement the same transform interface as the operand")


replicate = declare(
    "replicate",
    "Repeats each list as many times as a handle has ops.",
    [TARGET, Operands("handles", HANDLE_OR_PARAM), _MANY_RESULTS],
    format=f"`num` `(` $target `)` $handles {TARGET_TYPE} `,` "
    "custom<SameTypes>(type($handles), type($parts))",
)


@replicate.checks_types
def _check_replicate(op: Operation) -> None:
    same = op.results and op.operand_types[1:] == op.result_types
    require(same, "failed to verify that all of {handles, replicated} have same type")


# Parameters.

declare(
    "param.constant",
    "A parameter that holds one attribute.",
    [NEW_PARAM, Key("value", ANY_ATTR)],
    format="$value attr-dict `->` type($result)",
)
declare("num_associations", "The length of a list.", TARGET.typed(HANDLE_OR_PARAM), NEW_PARAM)
declare(
    "get_type",
    "The types of some values, or of their elements.",
    [TARGET.typed(VALUES), NEW_PARAM, *flags("elemental")],
    format=f"{keyword('elemental')} $target {SIGNATURE}",
)
declare(
    "dlti.query",
    "Looks keys up in the description of the target machine.",
    [TARGET, NEW_PARAM, Key("keys", ARRAY)],
    format=f"$keys `at` $target {SIGNATURE}",
)
declare(
    "tune.knob",
    "A parameter that a tuner chooses from some options.",
    [NEW_PARAM, Key("name", STRING), Key("options", ANY_ATTR), optional_key("selected", ANY_ATTR)],
    format="`<` $name `>` (`=` $selected^ `from`)? `options` `=` $options attr-dict "
    "`->` type($result)",
)

# Conditions, which make a matcher fail.

declare(
    "match.operation_empty", "Requires a handle to no op.", TARGET, format=f"$target {TARGET_TYPE}"
)
declare(
    "match.operation_name",
    "Requires an op to have one of some names.",
    [TARGET, Key("op_names", STRINGS)],
    format=f"$target $op_names {TARGET_TYPE}",
)
declare(
    "match.param.cmpi",
    "Requires a comparison of two integer parameters to hold.",
    [_PARAM, Operand("reference", TypeOf(_PARAM))],
    Key("predicate", numbered_enum(I32, ["eq", "ne", "lt", "le", "gt", "ge"])),
    format="$predicate $param `,` $reference attr-dict `:` type($param)",
)

# Debugging.

declare("verify", "Runs the verifier on some ops.", TARGET, format=f"$target {TARGET_TYPE}")
declare(
    "print",
    "Prints some ops, or the whole payload.",
    [OptionalOperand("target", OPS), optional_key("name", STRING)],
    flags("assume_verified", "use_local_scope", "skip_regions"),
    format="$target attr-dict (`:` type($target)^)?",
)
declare(
    "debug.emit_remark_at",
    "Emits a remark at each op or value.",
    [TARGET.typed(HANDLE), Key("message", STRING)],
    format=f"$target `,` $message {TARGET_TYPE}",
)
declare(
    "debug.emit_param_as_remark",
    "Emits a remark that shows a parameter.",
    [_PARAM, OptionalOperand("anchor", OPS), optional_key("message", STRING)],
    format="$param (`,` $message^)? (`at` $anchor^)? attr-dict `:` type($param) "
    "(`,` type($anchor)^)?",
)
