"""Op definitions: everything that is the same for all operations of one name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Generic, TypedDict, TypeVar, Unpack

from pyir_opt.ir.attributes import DictAttr
from pyir_opt.ir.effects import ANYTHING, PURE, Effect, Effects
from pyir_opt.ir.groups import (
    OPERANDS,
    RESULTS,
    OperandGroup,
    ResultGroup,
    declared_result_types,
    follows_from_operands,
    place_groups,
)
from pyir_opt.ir.keys import SEGMENTS, Key
from pyir_opt.ir.memo import Memo
from pyir_opt.ir.spelling import Attribute
from pyir_opt.ir.traits import TERMINATOR, UNKNOWN

if TYPE_CHECKING:
    from pyir_opt.dialects.axes import AxesRule
    from pyir_opt.dialects.folds import Fold
    from pyir_opt.ir.extents import NumberRule, ShapeRule
    from pyir_opt.ir.flow import Edge
    from pyir_opt.ir.operation import Operation
    from pyir_opt.ir.symbols import SymbolTables
    from pyir_opt.ir.types import Type
    from pyir_opt.syntax.definitions import Definition
    from pyir_opt.syntax.drafts import Form

Meaning = Callable[..., Any]
"""`meaning(op, *operands)` computes the results on NumPy arrays; see `dialects.numeric`."""
Check = Callable[["Operation"], None]
"""Raises `Invalid` if the op breaks a rule."""
SymbolCheck = Callable[["Operation", "SymbolTables"], None]
Inference = Callable[["Operation"], Sequence["Type"]]
"""The result types that follow from an op's operands and attributes."""
Flow = Callable[["Operation"], Sequence["Edge"]]
"""Where control and values go in an op with regions or successors; see `flow`."""
ConstantChoice = Callable[[Attribute, "Type"], "OpDef | None"]

F = TypeVar("F")

PROPERTIES = ""
"""The name under which an unknown op keeps its `<{...}>`. No real attribute can have it."""


_shared_effects = cache(Effects)


class Declaration(TypedDict, total=False):
    """What `Dialect.op` takes besides a name and traits."""

    operands: Sequence[OperandGroup]
    equal_groups: bool
    """Its variadic groups are equally long, as with MLIR's `SameVariadicOperandSize`."""
    results: Sequence[ResultGroup]
    attrs: Sequence[Key[Any]]
    effects: Sequence[Effect]
    """Without them the op may do anything, unless it is a terminator."""
    regions: Sequence[str] | None
    """The names of its regions, or None for any number of them."""
    successors: Sequence[str] | None
    flow: Flow
    shapes: ShapeRule
    """The shapes of its results, and what it needs of its operands' shapes; see `extents`."""
    numbers: NumberRule
    axes: AxesRule
    """How its loops run along its tensors; see `dialects.axes`."""
    parents: Sequence[str]
    """The ops that it may be directly inside; empty for any."""
    format: str | Form
    """Its custom syntax, as a format line if one can express it; see `syntax.formats`."""
    check_types: Sequence[Check]
    infer: Inference
    """Needed only where the groups of results do not fix or derive their types."""
    result_hint: str | Callable[[Operation], Sequence[str]]
    """What mlir-opt names its result, if not a number; or a function that names each result."""
    argument_hint: Callable[[Operation], Sequence[str]]
    """What mlir-opt names the arguments of its body, if not `%arg0` and so on."""


class OpDef:
    """Declared with `Dialect.op`; the methods below are decorators that add to it."""

    def __init__(self, name: str, traits: int = 0, **declared: Unpack[Declaration]) -> None:
        self.name = name
        self.traits = traits
        self.summary = ""
        self.meaning: Meaning | None = None
        self.folds: list[Fold] = []
        """The algebra by which it gives an existing value or a constant; see `dialects.folds`."""
        self.operands = declared.get("operands", ())
        self.results = declared.get("results", ())
        leading = takewhile(lambda group: group.arity == "one", self.operands)
        self.fixed_positions = {group.name: position for position, group in enumerate(leading)}
        self.has_one_result = [group.arity for group in self.results] == ["one"]
        """If so, its meaning returns an array, and otherwise a sequence of arrays."""
        effects = declared.get("effects", PURE if traits & TERMINATOR else ANYTHING)
        self.effects = _shared_effects(tuple(effects))
        self.flow = declared.get("flow")
        self.shapes = declared.get("shapes")
        self.numbers = declared.get("numbers")
        self.axes = declared.get("axes")
        self.regions = declared.get("regions", ())
        self.successors = declared.get("successors", ())
        self.parents = declared.get("parents", ())
        self.format = declared.get("format")
        inferable = all(map(follows_from_operands, self.results))
        self.infer = declared.get("infer", declared_result_types if inferable else None)
        self.result_hint = declared.get("result_hint")
        self.argument_hint = declared.get("argument_hint")
        varying = sum(group.arity != "one" for group in self.operands)
        self.segmented = varying > 1 and not declared.get("equal_groups")
        """Whether `operandSegmentSizes` says how its operands divide into groups."""
        self.keys = {key.name: key for key in declared.get("attrs", ())}
        if self.segmented:
            self.keys[SEGMENTS.name] = SEGMENTS
        self.type_checks = list(declared.get("check_types", ()))
        self.structure_checks: list[Check] = []
        self.symbol_checks: list[SymbolCheck] = []
        self.module_check: Callable[[Operation], None] | None = None
        """This runs once on a module that contains such an op, and may raise `IRError`."""
        self.imply: Callable[[Operation], None] | None = None
        self.terminator: OpDef | None = None
        """The terminator that its custom form may leave out; see `dialects.regions.ends_in`."""
        self.plain = self
        """For an in-place variant, the op that computes the same into a new buffer."""

    # A file uses few of the ops that its dialects declare, so these wait until they are needed.

    @cached_property
    def operand_positions(self) -> Memo[int | Sequence[int], dict[str, range]]:
        return Memo(partial(place_groups, self.operands))

    @cached_property
    def result_positions(self) -> Memo[int | Sequence[int], dict[str, range]]:
        return Memo(partial(place_groups, self.results))

    @cached_property
    def with_defaults(self) -> Memo[DictAttr, DictAttr]:
        return Memo(self._with_defaults)

    @property
    def dialect_name(self) -> str:
        return self.name.partition(".")[0]

    def checks_types(self, check: Check) -> Check:
        """Adds a check that reads only attributes and the types of operands and results.

        It runs once for each combination of those, however many ops share it.
        """
        self.type_checks.append(check)
        return check

    def checks_structure(self, check: Check) -> Check:
        """Adds a check of the regions, successors, parent or operands' definitions."""
        self.structure_checks.append(check)
        return check

    def checks_symbols(self, check: SymbolCheck) -> SymbolCheck:
        """Adds a check of the symbols that the op refers to."""
        self.symbol_checks.append(check)
        return check

    def infers(self, infer: Inference) -> Inference:
        """Lets `Rewriter.build` work out the result types."""
        self.infer = infer
        return infer

    def flows(self, flow: Flow) -> Flow:
        """Gives the edges along which control and values pass through the op."""
        self.flow = flow
        return flow

    def defines_shapes(self, rule: ShapeRule) -> ShapeRule:
        self.shapes = rule
        return rule

    def defines_numbers(self, rule: NumberRule) -> NumberRule:
        self.numbers = rule
        return rule

    def defines_axes(self, rule: AxesRule) -> AxesRule:
        self.axes = rule
        return rule

    def implies(self, imply: Callable[[Operation], None]) -> Callable[[Operation], None]:
        """Adds to a new op's regions what its custom form leaves out: a terminator, or a body."""
        self.imply = imply
        return imply

    def _with_defaults(self, attrs: DictAttr) -> DictAttr:
        defaults = [key(key.default) for key in self.keys.values() if key.stores_default]
        return DictAttr.of((*defaults, *attrs.entries))

    def __repr__(self) -> str:
        return self.name


@cache
def unknown_op(name: str) -> OpDef:
    """The definition of an op that we know nothing about."""
    return OpDef(
        name, UNKNOWN, operands=[OPERANDS], results=[RESULTS], regions=None, successors=None
    )


class Dialect:
    """A family of ops, types and attributes. If it is `partial`, others of it pass through."""

    def __init__(
        self,
        name: str,
        *,
        partial: bool = False,
        keeps_undeclared: bool = False,
        keeps_misfits: bool = False,
        keeps_malformed: bool = False,
    ) -> None:
        self.name = name
        self.partial = partial
        self.keeps_misfits = keeps_misfits or keeps_malformed
        """Whether an op in generic form that does not fit its declaration passes through as an
        unknown op. It is then taken to come from another version of the dialect."""
        self.keeps_malformed = keeps_malformed
        """Whether that also holds for one that is invalid in any other way, such as in its body.
        This suits a dialect that mlir-opt does not know, and so does not check."""
        self.keeps_undeclared = partial or keeps_undeclared
        """Whether a type or an attribute that it does not declare is kept as text, or refused."""
        self.ops: dict[str, OpDef] = {}
        self.definitions: dict[str, Definition[Any]] = {}
        """Its types as `!name`, and its attributes as `#name`; see `syntax.definitions`."""
        self.constant_op: ConstantChoice = lambda value, type: None

    def makes_constants(self, choose: ConstantChoice) -> ConstantChoice:
        """Says which op, if any, holds a constant that one of this dialect's folds has given.

        That op has the constant as its `value` attribute. By default it is `arith.constant`.
        """
        self.constant_op = choose
        return choose

    def declare(
        self, mnemonic: str, summary: str, traits: int = 0, **declared: Unpack[Declaration]
    ) -> OpDef:
        """Add an op that computes nothing by itself, such as a terminator."""
        defn = self.ops[mnemonic] = OpDef(f"{self.name}.{mnemonic}", traits, **declared)
        defn.summary = summary
        return defn

    def op(
        self, mnemonic: str, traits: int = 0, **declared: Unpack[Declaration]
    ) -> Callable[[Meaning], OpDef]:
        """Add an op. The decorated function is its meaning, and the docstring its summary."""

        def define(meaning: Meaning) -> OpDef:
            defn = self.declare(mnemonic, meaning.__doc__ or "", traits, **declared)
            defn.meaning = meaning
            return defn

        return define


class Interface(Generic[F]):
    """An op interface with one method, of type `F`, which each op may implement."""

    def __init__(self) -> None:
        self._implementations: dict[OpDef, F] = {}
        self.by_definition: Memo[OpDef, F | None] = Memo(
            lambda defn: self._implementations.get(defn.plain) or self._implementations.get(defn)
        )
        """The same as `of`, but faster, since a hit runs no Python code."""

    def on(self, *defns: OpDef) -> Callable[[F], F]:
        """Returns a decorator that implements it for these ops and their in-place variants."""

        def implement(function: F) -> F:
            self._implementations.update(dict.fromkeys(defns, function))
            self.by_definition.clear()
            return function

        return implement

    def of(self, op: Operation) -> F | None:
        return self.by_definition[op.defn]
