"""Shrinks a program while it stays interesting, by delta debugging.

Each edit in `EDITS` is tried at all of its sites at once, then at half of them, and so on down to
one. No edit keeps the program's meaning, and some leave it invalid. A candidate counts only if it
is valid IR and smaller than the best so far.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar

from pyir_opt.dialects import cf, func
from pyir_opt.ir import (
    NO_ATTRS,
    Block,
    DictAttr,
    FunctionType,
    IRError,
    Module,
    Operation,
    Region,
    Value,
    traits,
)
from pyir_opt.ir.opdef import PROPERTIES
from pyir_opt.passes.canonicalize.blocks import erase_unreachable, merge_chains
from pyir_opt.rewrite import PassCrash, Rewriter, Step, define_pass, run_steps
from pyir_opt.runtime import functions_in
from pyir_opt.runtime.compare import returns_of
from pyir_opt.syntax import print_ir

Site = TypeVar("Site")


class Reducer:
    """Keeps the program as text, so that what is tested is exactly what the user will get."""

    def __init__(
        self, module: Module, read: Callable[[str], Module], is_interesting: Callable[[str], bool]
    ) -> None:
        self.text = print_ir(module)
        """The smallest interesting program so far."""
        self.ops = count_ops(module)
        self.read = read
        self.is_interesting = is_interesting

    def shrink(self) -> Iterator[None]:
        """Yields after each success, and ends when no edit helps."""
        before = None
        while before != self.text:
            before = self.text
            for edit in EDITS:
                yield from self._sweep(edit)

    def _sweep(self, edit: Edit[Any]) -> Iterator[None]:
        """Tries an edit from the last site backwards, since an op's users must go first."""
        width = end = sites = self._count_sites(edit)
        while width:
            start = max(end - width, 0)
            if self._try(edit, slice(start, end)):
                sites = self._count_sites(edit)
                yield
            end = min(start, sites)
            if end == 0:
                width, end = min(width, sites) // 2, sites

    def _count_sites(self, edit: Edit[Any]) -> int:
        return len(edit.sites(self.read(self.text)))

    def _try(self, edit: Edit[Any], chosen: slice) -> bool:
        @define_pass()
        def apply(root: Operation, rw: Rewriter) -> None:
            edit.apply(edit.sites(root)[chosen], rw)

        module = self.read(self.text)
        try:
            run_steps(module, [Step(apply, {})])
        except PassCrash as crash:
            if isinstance(crash.__cause__, IRError):
                return False  # the verifier has refused it
            raise
        text, ops = print_ir(module), count_ops(module)
        if (ops, len(text)) >= (self.ops, len(self.text)) or not self.is_interesting(text):
            return False
        self.text, self.ops = text, ops
        return True


def count_ops(module: Module) -> int:
    return len(module.walk()) - 1


class Edit(NamedTuple, Generic[Site]):
    sites: Callable[[Operation], list[Site]]
    """Finds the places in a module where the edit can be made, in the order of the text."""
    apply: Callable[[Sequence[Site], Rewriter], None]


def _removable(root: Operation) -> Iterator[Operation]:
    for op in root.walk()[1:]:
        fixed = op.parent and op.parent.defn.traits & traits.FIXED_BODY
        if not (fixed or op.defn.traits & traits.TERMINATOR):
            yield op


def _unused_ops(root: Operation) -> list[Operation]:
    """Returns the ops that have no users, such as functions and asserts."""
    return [op for op in _removable(root) if not op.is_used]


def _erase(ops: Sequence[Operation], rw: Rewriter) -> None:
    for op in ops:
        if op.block:
            rw.erase(op)


def _outer_ops(root: Operation) -> list[Operation]:
    """Returns a function's top-level ops, except constants and the like, which many rules match."""
    return [op for op in _removable(root) if op.operands and op.parent is _function_around(op)]


def _any_ops(root: Operation) -> list[Operation]:
    return [op for op in _removable(root) if _function_around(op)]


def _cut(ops: Sequence[Operation], rw: Rewriter) -> None:
    """Erases the ops. Their results become arguments, and what only they used is returned."""
    used = [value for op in ops for inner in op.walk() for value in inner.operands]
    with _Signatures(rw) as signatures:
        for op in reversed(ops):
            for result in op.results:
                signatures.take_as_argument(result)
            rw.erase(op)
        for value in used:
            if not value.users and value.op and value.op.operands:
                signatures.give_as_result(value)


def _bypasses(root: Operation) -> list[tuple[Operation, int]]:
    """Returns each op with the position of an operand that could replace its result."""
    return [
        (op, index)
        for op in _removable(root)
        for index, type in enumerate(op.operand_types)
        if op.result_types == (type,)
    ]


def _bypass(bypasses: Sequence[tuple[Operation, int]], rw: Rewriter) -> None:
    for op, index in bypasses:
        if op.block:
            rw.replace(op, [op.operands[index]])


def _inner_regions(root: Operation) -> list[Region]:
    regions = [region for op in _any_ops(root) for region in op.regions]
    return [region for region in regions if len(region.blocks) == 1]


def _unwrap(regions: Sequence[Region], rw: Rewriter) -> None:
    """Replaces a loop, a branch or a linalg op with one of its bodies, which then runs once."""
    with _Signatures(rw) as signatures:
        for region in regions:
            (body,), op = region.blocks, region.op
            if not (op and op.block):
                continue
            for arg in body.args:
                signatures.take_as_argument(arg)
            rw.before(op)
            for inner in body.ops:
                if not inner.defn.traits & traits.TERMINATOR:
                    rw.move(inner)
            yielded = body.last.operands if body.last else []
            if body.last and body.last.operand_types == op.result_types:
                rw.replace(op, yielded)
                continue
            for value in yielded:
                signatures.give_as_result(value)
            for result in op.results:
                signatures.take_as_argument(result)
            rw.erase(op)


def _edges(root: Operation) -> list[tuple[Operation, int]]:
    branches = [op for op in root.walk() if op.successors and op.defn.flow]
    return [(op, index) for op in branches for index in range(len(op.successors))]


def _straighten(edges: Sequence[tuple[Operation, int]], rw: Rewriter) -> None:
    """Replaces each branch with a `cf.br` along the chosen edge."""
    regions = dict.fromkeys(op.block.region for op, _ in edges if op.block)
    for op, index in edges:
        if op.block:
            values, target = cf.successor_operands(op)[index], op.successors[index]
            rw.before(op).build(cf.br, values, successors=[target])
            rw.erase(op)
    for region in filter(None, regions):
        erase_unreachable(region, rw)
        merge_chains(region, rw)


def _results(root: Operation) -> list[tuple[Operation, int]]:
    functions = functions_in(root).values()
    return [(op, i) for op in functions for i in range(len(op[func.FUNCTION_TYPE].outputs))]


def _drop_results(results: Sequence[tuple[Operation, int]], rw: Rewriter) -> None:
    with _Signatures(rw) as signatures:
        for function, index in reversed(results):
            signatures.drop_result(function, index)


def _unused_arguments(root: Operation) -> list[Value]:
    return [arg for op in functions_in(root).values() for arg in op.body.args if not arg.users]


def _drop_arguments(args: Sequence[Value], rw: Rewriter) -> None:
    with _Signatures(rw) as signatures:
        for arg in args:
            signatures.drop_argument(arg)


def _annotations(root: Operation) -> list[tuple[Operation, str]]:
    """Returns the attributes that an op can do without."""
    optional = (func.ARG_ATTRS.name, func.RES_ATTRS.name)
    return [
        (op, name)
        for op in root.walk()
        for name in op.attrs.by_name
        if name in optional or name not in (PROPERTIES, *op.defn.keys)
    ]


def _drop_annotations(annotations: Sequence[tuple[Operation, str]], rw: Rewriter) -> None:
    for op, name in annotations:
        rw.set_attrs(op, op.attrs.without(name))


EDITS: list[Edit[Any]] = [
    Edit(_edges, _straighten),  # First, since a cut returns values only within one block.
    Edit(_outer_ops, _cut),  # Early, since each success may halve a model.
    Edit(_unused_ops, _erase),
    Edit(_results, _drop_results),
    Edit(_unused_arguments, _drop_arguments),
    Edit(_bypasses, _bypass),
    Edit(_inner_regions, _unwrap),
    Edit(_any_ops, _cut),
    Edit(_annotations, _drop_annotations),
]


def _function_around(op: Operation) -> Operation | None:
    parent = op.parent
    while parent and parent.defn is not func.func:
        parent = parent.parent
    return parent


class _Signatures:
    """Adds and drops the arguments and results of functions, and leaves their callers as they are.

    It is a context manager. On exit, each function that was edited gets its new type.
    """

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.edited: dict[Operation, dict[Value, DictAttr]] = {}
        """Maps each edited function to the attributes of its original arguments."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for function, arg_attrs in self.edited.items():
            returns = returns_of(function)
            outputs = returns[0].operand_types if returns else ()
            attrs = function.attrs.without(func.ARG_ATTRS.name, func.RES_ATTRS.name)
            attrs = attrs.updated(
                func.FUNCTION_TYPE(FunctionType(function.body.arg_types, outputs))
            )
            each = tuple(arg_attrs.get(arg, NO_ATTRS) for arg in function.body.args)
            if any(one.entries for one in each):
                attrs = attrs.updated(func.ARG_ATTRS(each))
            self.rw.set_attrs(function, attrs)

    def take_as_argument(self, value: Value) -> None:
        """Replaces a value with a new argument. `FaultTest` finds its contents by its name."""
        if value.users and (function := self._edit(value.block)):
            arg = function.body.add_argument(value.type)
            arg.name = value.name
            self.rw.replace_uses(value, arg)

    def give_as_result(self, value: Value) -> None:
        """Adds a value to its function's results, if it is in the block of the only `return`."""
        function = self._edit(value.block)
        returns = returns_of(function) if function else []
        if len(returns) == 1 and returns[0].block is value.block:
            self.rw.set_operands(returns[0], [*returns[0].operands, value])

    def drop_argument(self, arg: Value) -> None:
        if function := self._edit(arg.block):
            self.rw.erase_values(function, [arg])

    def drop_result(self, function: Operation, index: int) -> None:
        self._edit(function.body)
        for op in returns_of(function):
            self.rw.set_operands(op, op.operands[:index] + op.operands[index + 1 :])

    def _edit(self, block: Block | None) -> Operation | None:
        """Marks the function that holds the block as edited, and returns it."""
        function = _function_around(block.first) if block and block.first else None
        if function and function not in self.edited:
            pairs = zip(function.body.args, func.argument_attrs(function), strict=True)
            self.edited[function] = dict(pairs)
        return function
