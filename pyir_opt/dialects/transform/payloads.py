"""The ops that rewrite loops, buffers, tensors and functions."""

from __future__ import annotations

from pyir_opt.dialects.transform.base import (
    OPS,
    PARAMS,
    POSITIVE,
    SIGNATURE,
    TARGET,
    TARGET_TYPE,
    TRANSFORMED,
    VALUES,
    attribute,
    check_choice,
    declare,
    flags,
    keyword,
    ops_named,
    results,
    setting,
)
from pyir_opt.dialects.transform.directives import SYMBOL_PATH_RULE
from pyir_opt.dialects.transform.patterns import PATTERN_LIST, check_listed, is_type_converter
from pyir_opt.ir import (
    I32,
    DictAttr,
    FunctionType,
    Key,
    Operand,
    Operands,
    Operation,
    OptionalOperand,
    Results,
    SymbolRefAttr,
    optional_key,
    require,
)
from pyir_opt.ir.keys import (
    BOOL,
    INT32_ARRAY,
    INT64,
    INT64_ARRAY,
    PRESENT,
    STRING,
    SYMBOL_PATH,
    numbered_enum,
)
from pyir_opt.syntax import Draft, Form, Name, Printer, RegionDraft

_IN_PLACE = f"$target {TARGET_TYPE}"

for _name, _summary in {
    "affine.simplify_min_max_affine_ops": "Drops the bounds that cannot decide a min or a max.",
    "bufferization.buffer_loop_hoisting": "Hoists allocations out of loops.",
    "bufferization.eliminate_empty_tensors": "Computes into a destination, not an empty tensor.",
    "loop.hoist_loop_invariant_subsets": "Hoists pairs of extractions and insertions out of loops.",
    "loop.promote_if_one_iteration": "Replaces a loop of one trip by its body.",
}.items():
    declare(_name, _summary, TARGET, format=_IN_PLACE)

declare(
    "annotate",
    "Sets an attribute on some ops.",
    [TARGET, OptionalOperand("param", PARAMS), Key("name", STRING)],
    format="$target $name attr-dict (`=` $param^)? `:` type($target) (`,` type($param)^)?",
)

# Loops and branches.

_FOR = TARGET.typed(ops_named("scf.for"))

for _name, _summary in {
    "forall_to_for": "Turns `scf.forall` into a nest of `scf.for`.",
    "forall_to_parallel": "Turns `scf.forall` into `scf.parallel`.",
    "parallel_for_to_nested_fors": "Turns `scf.parallel` into a nest of `scf.for`.",
}.items():
    declare(f"loop.{_name}", _summary, TARGET, Results("transformed", OPS))
for _name, _summary in {
    "unroll": "Unrolls a loop.",
    "unroll_and_jam": "Unrolls a loop, and fuses the copies of the loops in it.",
}.items():
    declare(f"loop.{_name}", _summary, TARGET, Key("factor", POSITIVE), format=_IN_PLACE)

declare("loop.coalesce", "Turns a perfect nest into one loop.", TARGET, TRANSFORMED)
declare(
    "loop.fuse_sibling",
    "Fuses two independent loops.",
    [TARGET, Operand("source", OPS), TRANSFORMED],
    format=f"$target `into` $source {SIGNATURE}",
)
declare(
    "loop.outline",
    "Moves a loop into a new function.",
    [TARGET, *results("function", "call"), Key("func_name", STRING)],
)
declare(
    "loop.peel",
    "Splits off the first trip, or a last one that is partial.",
    [_FOR, *results("peeled_loop", "remainder_loop")],
    [setting("peel_front", BOOL, False), setting("fail_if_already_divisible", BOOL, False)],
)
declare(
    "loop.pipeline",
    "Overlaps the reads of one trip with the work of earlier ones.",
    [
        _FOR,
        TRANSFORMED,
        setting("iteration_interval", INT64, 1),
        setting("read_latency", INT64, 10),
    ],
)
declare(
    "scf.take_assumed_branch",
    "Replaces `scf.if` by one of its sides.",
    [TARGET, *flags("take_else_branch")],
    format=f"$target {keyword('take_else_branch')} {SIGNATURE}",
)
simplify_bounded = declare(
    "affine.simplify_bounded_affine_ops",
    "Simplifies a min or a max, given the bounds of some values.",
    [TARGET, Operands("bounded", OPS)],
    [Key("lower_bounds", INT64_ARRAY), Key("upper_bounds", INT64_ARRAY)],
    format="$target `with` `[` ($bounded^ `:` type($bounded))? `]` "
    f"`within` $lower_bounds `and` $upper_bounds {TARGET_TYPE}",
)


@simplify_bounded.checks_types
def _check_bounds(op: Operation) -> None:
    for side in ("lower", "upper"):
        found, wanted = len(attribute(op, f"{side}_bounds")), len(op.operands) - 1
        counts = f"expected {wanted} but found {found}"
        require(found == wanted, f"incorrect number of {side} bounds, {counts}")


# Tensors and buffers.

for _name, _what in {"tensor": "an empty tensor or a pad", "memref": "an `alloca`"}.items():
    declare(
        f"{_name}.make_loop_independent",
        f"Gives {_what} a size that is the same on every trip.",
        [TARGET, TRANSFORMED, Key("num_loops", INT64)],
    )
declare("memref.erase_dead_alloc_and_stores", "Erases the buffers that nothing reads.", TARGET)
declare(
    "memref.alloca_to_global",
    "Turns a buffer on the stack into a global.",
    [TARGET.typed(ops_named("memref.alloca")), *results("getGlobal", "global")],
)
declare(
    "memref.multibuffer",
    "Gives successive trips of a loop different copies of a buffer.",
    [TARGET.typed(ops_named("memref.alloc")), TRANSFORMED],
    [Key("factor", POSITIVE), *flags("skip_analysis")],
)
declare(
    "bufferization.empty_tensor_to_alloc_tensor",
    "Turns an empty tensor into an allocation.",
    TARGET.typed(ops_named("tensor.empty")),
    TRANSFORMED.typed(ops_named("bufferization.alloc_tensor")),
)

_LAYOUTS = numbered_enum(I32, ["InferLayoutMap", "IdentityLayoutMap", "FullyDynamicLayoutMap"])
_SWITCHES = [
    "allow_return_allocs_from_loops", "allow_unknown_ops", "bufferize_function_boundaries",
    "dump_alias_sets", "test_analysis_only", "print_conflicts",
]  # fmt: skip

declare(
    "bufferization.one_shot_bufferize",
    "Turns tensors into memrefs.",
    [TARGET, TRANSFORMED, optional_key("function_boundary_type_conversion", _LAYOUTS)],
    [setting(name, BOOL, False) for name in _SWITCHES],
    [setting("check_parallel_regions", BOOL, True), setting("memcpy_op", STRING, "memref.copy")],
    format=f"(`layout` `{{` $function_boundary_type_conversion^ `}}`)? $target {SIGNATURE}",
).checks_types(lambda op: check_choice(op, "memcpy_op", "memref.copy", "linalg.copy"))

# Functions.

_REWRITTEN_FUNCTION = [TARGET, *results("transformed_module", "transformed_function")]

declare(
    "func.deduplicate_func_args",
    "Merges the arguments of a function that its call passes one value for.",
    [*_REWRITTEN_FUNCTION, Key("function_name", SYMBOL_PATH)],
    format=f"$function_name `at` $target {SIGNATURE}",
)
declare(
    "func.replace_func_signature",
    "Reorders the arguments and the results of a function.",
    [*_REWRITTEN_FUNCTION, Key("function_name", SYMBOL_PATH), *flags("adjust_func_calls")],
    [Key("args_interchange", INT32_ARRAY), Key("results_interchange", INT32_ARRAY)],
    format="$function_name `args_interchange` `=` $args_interchange "
    f"`results_interchange` `=` $results_interchange `at` $target {SIGNATURE}",
)

INPUTS, OUTPUTS = OptionalOperand("inputs", VALUES), OptionalOperand("outputs", VALUES)
FUNCTION, FUNCTION_NAME = (
    OptionalOperand("function", OPS),
    optional_key("function_name", SYMBOL_PATH),
)
INSERT_AFTER = Key("insert_after", PRESENT, False)


class CastAndCallForm(Form):
    """`@f(%inputs) -> %outputs after %op {...} : ...`. The first braces are always the region."""

    rule = (
        '[symbol_path] [VALUE] ["(" VALUE ")"] ["->" VALUE] call_side VALUE [call_conversions] '
        '":" signature'
    )
    subrules = (
        '!?call_side: "before" | "after"',
        "call_conversions: region [dict]",
        SYMBOL_PATH_RULE,
    )

    def read(
        self,
        op: Draft,
        symbol: SymbolRefAttr | None,
        function: Name | None,
        inputs: Name | None,
        outputs: Name | None,
        side: str,
        target: Name,
        conversions: tuple[RegionDraft, DictAttr | None] | None,
        type: FunctionType,
    ) -> None:
        groups = [[name] if name else [] for name in (target, inputs, outputs, function)]
        count = sum(map(len, groups))
        require(count == len(type.inputs), f"has {count} operands but {len(type.inputs)} types")
        types = iter(type.inputs)
        for names in groups:
            op.use(names, [next(types) for _ in names])
        op.types = type.outputs
        op.add_region(conversions and conversions[0])
        op.add_attrs(conversions and conversions[1])
        if symbol:
            op.set(FUNCTION_NAME(symbol))
        if side == "after":
            op.set(INSERT_AFTER(True))

    def write(self, op: Operation, p: Printer) -> str:
        region, attrs = op.regions[0], p.attrs(op, FUNCTION_NAME, INSERT_AFTER)
        function, inputs, outputs = op[FUNCTION], op[INPUTS], op[OUTPUTS]
        text = f" {function.name if function else op[FUNCTION_NAME]}"
        text += f"({inputs.name})" if inputs else ""
        text += f" -> {outputs.name}" if outputs else ""
        text += f" {'after' if op[INSERT_AFTER] else 'before'} {op[TARGET].name}"
        text += f" {p.region(region)}" if region.blocks or attrs else ""
        return f"{text}{attrs} : {p.signature(op)}"


cast_and_call = declare(
    "func.cast_and_call",
    "Calls a function on some values, and uses its results in place of others.",
    [TARGET, INPUTS, OUTPUTS, FUNCTION, TRANSFORMED, FUNCTION_NAME, INSERT_AFTER],
    regions=["conversions"],
    traits=PATTERN_LIST,
    format=CastAndCallForm(),
)


@cast_and_call.checks_structure
def _check_cast_and_call(op: Operation) -> None:
    check_listed(op.regions[0], is_type_converter, "TypeConverterBuilderOpInterface")
    has_one = bool(op[FUNCTION]) != bool(op[FUNCTION_NAME])
    require(has_one, "expected either a function handle or name to call")
