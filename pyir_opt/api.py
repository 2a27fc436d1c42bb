"""The public API: read, transform, run and print IR, and define rules, passes and ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyir_opt import dialects, plugins, rewrite
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.importers import read_module
from pyir_opt.ir import (
    Attribute,
    DenseAttr,
    Dialect,
    IRError,
    Module,
    OpDef,
    Operation,
    ShapedType,
    Source,
    Type,
    Value,
    did_you_mean,
    number_attr,
    require,
    splat_of,
    traits,
)
from pyir_opt.ir.constraints import ANY
from pyir_opt.ir.opdef import Declaration, Meaning
from pyir_opt.passes import registry
from pyir_opt.rewrite import Instrumentation, Miss, Outcome, Pass, Rewriter, Rule, run_steps
from pyir_opt.syntax import PrintOptions, print_ir

__all__ = [
    "IRError", "Miss", "Module", "Operation", "Rewriter", "Value", "build_number", "define_op",
    "define_pass", "find_op", "interpret", "number_of", "parse", "parse_attribute", "require",
    "rule", "run_pipeline", "to_text",
]  # fmt: skip


def parse(text: str, *, name: str = "<string>", allow_unregistered: bool = False) -> Module:
    """Read MLIR text or a Paddle program. Raises `IRError`, in which the text is called `name`."""
    return read_module(Source(text, name), plugins.find_dialect, allow_unregistered)


def parse_attribute(text: str) -> Attribute:
    """An attribute or a type, such as `2.0 : f32` or `tensor<4xf32>`. Raises `IRError`."""
    holder = parse(f"module attributes {{pyir.value =\n{text}\n}} {{}}", allow_unregistered=True)
    return holder.attrs.by_name["pyir.value"]


def run_pipeline(module: Module, pipeline: str, *, hooks: Sequence[Instrumentation] = ()) -> None:
    """Transform the module in place with a pipeline such as `cse,fuse`."""
    run_steps(module, plugins.read_pipeline(pipeline), hooks)


def to_text(op: Operation, *, generic: bool = False, locations: bool = False) -> str:
    """MLIR text that reads back as the same IR."""
    return print_ir(op, PrintOptions(generic=generic, locations=locations))


def interpret(module: Module, *args: object, entry: str = "main") -> list[Array]:
    """Run a function on arrays or numbers. Raises `IRError` if it fails or cannot be run."""
    from pyir_opt.runtime import DataFile, Interpreter, find_entry
    from pyir_opt.runtime.results import defined_results

    _, function = find_entry(module, entry)
    given = DataFile("<call>", {f"arg{index}": np.asarray(arg) for index, arg in enumerate(args)})
    outcome = Interpreter(module).run(function, given.arguments(function.body.arg_types))
    return defined_results(function, outcome)


def find_op(name: str) -> OpDef:
    """The definition of an op such as `arith.addf`, for `Value.made_by` and `Rewriter.build`."""
    prefix, _, mnemonic = name.partition(".")
    ops = dialect.ops if (dialect := plugins.find_dialect(prefix)) else {}
    if mnemonic not in ops:
        known = [defn.name for defn in ops.values()]
        raise LookupError(f"no op is called '{name}'{did_you_mean(name, known)}")
    return ops[mnemonic]


def number_of(value: Value) -> float | None:
    """The number in a scalar constant, or the one that fills a constant tensor."""
    return scalar.value if (scalar := splat_of(value)) else None


def build_number(rw: Rewriter, number: float, type: Type) -> Value:
    """A constant of a scalar type, or a tensor of a static shape that is filled with it."""
    value: Attribute
    if isinstance(type, ShapedType):
        value = DenseAttr.filled(type, number_attr(number, type.element))
    else:
        value = number_attr(number, type)
    return rw.build(find_op("arith.constant"), attrs=[("value", value)]).result


def rule(*roots: str | OpDef) -> Callable[[Callable[[Operation, Rewriter], Outcome]], Rule]:
    """Make a rule of `function(op, rewriter)`, to be tried on the ops with these names."""
    if not roots or not all(isinstance(root, str | OpDef) for root in roots):
        raise TypeError('a rule needs the ops that it starts from, as in @rule("arith.addf")')
    return rewrite.rule(*[find_op(root) if isinstance(root, str) else root for root in roots])


def define_pass(
    *, on: str | None = None, changes_rounding: bool = False
) -> Callable[[Callable[..., None]], Pass]:
    """Make `function(op, rewriter, *, option=default)` a pass that pipelines can name.

    It runs on each op named `on`, or else on the module.
    """

    def define(function: Callable[..., None]) -> Pass:
        definition = rewrite.define_pass(on=on, changes_rounding=changes_rounding)(function)
        if registry.is_built_in(definition.name):
            raise ValueError(f"'{definition.name}' is the name of a built-in pass or pipeline")
        return registry.add(definition)

    return define


def define_op(
    name: str, *, like: str | None = None, operands: int = 1, results: int = 1, pure: bool = False
) -> Callable[[Meaning], OpDef]:
    """Make an op in a dialect of your own from its meaning, `function(op, *arrays)`.

    It has the operands, results, attributes, type rules and syntax of the op `like`. Without that
    it has so many operands and results of any type, and is written in the generic form.
    """
    prefix, _, mnemonic = name.partition(".")
    if not mnemonic or prefix in dialects.BUILT_IN:
        raise ValueError(f"'{name}' is not in a dialect of your own, as 'toy.square' would be")
    dialect = dialects.find_dialect(prefix) or dialects.add_dialect(Dialect(prefix))
    plain = Declaration(operands=[ANY] * operands, results=[ANY] * results)
    declared = _declaration_of(find_op(like)) if like else plain
    return dialect.op(mnemonic, traits.PURE if pure else 0, **declared)


def _declaration_of(model: OpDef) -> Declaration:
    if model.regions != 0 or model.successors != 0:
        raise ValueError(f"'{model.name}' has regions or successors, so no op can be like it")
    declared = Declaration(
        operands=model.operands,
        results=model.results,
        attrs=list(model.keys.values()),
        check_types=model.type_checks,
    )
    if model.form:
        declared["form"] = model.form
    if model.infer:
        declared["infer"] = model.infer
    return declared
