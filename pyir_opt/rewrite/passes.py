"""Pass definitions. A pass is a function, and its keyword arguments are its options."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    get_args,
    get_origin,
    get_type_hints,
)

from pyir_opt.ir import Invalid, Operation

if TYPE_CHECKING:
    from pyir_opt.rewrite.rewriter import Rewriter

EXTERNAL = "external"
"""The name of a step that runs another tool. Only the command line can make one."""

_TRUTH = {"true": True, "1": True, "": True, "false": False, "0": False}

ChangesRounding = bool | Callable[..., bool | list[Operation]]
"""Whether a pass may change how results round, or a function that takes its op and options.

In place of True, the function may list the very ops that it applies to.
"""


class Option(NamedTuple):
    name: str
    """As written in a pipeline, with dashes."""
    type: Any
    """`bool`, `int`, `float`, `str`, a `Literal` of strings, or a list.

    A list is `tuple[str, ...]`, or `tuple[int, ...]` for sizes, which are never negative.
    """
    default: Any
    help: str

    @property
    def is_list(self) -> bool:
        return get_origin(self.type) is tuple

    @property
    def is_sizes(self) -> bool:
        return self.is_list and get_args(self.type)[0] is int

    @property
    def accepted(self) -> str:
        if self.is_list:
            return f"a list{' of sizes from 0 up' * self.is_sizes}, with commas between"
        if get_origin(self.type) is Literal:
            return f"one of {', '.join(get_args(self.type))}"
        return {bool: "true or false", int: "an integer", float: "a number"}.get(self.type, "text")

    def spell(self, value: Any) -> str:
        if self.is_list:
            return ",".join(map(str, value))
        return str(value).lower() if self.type is bool else str(value)

    def parse(self, text: str) -> Any:
        try:
            if self.is_sizes:
                return tuple(map(_read_size, text.split(","))) if text else ()
            if self.is_list:
                return tuple(filter(None, map(str.strip, text.split(","))))
            if get_origin(self.type) is Literal:
                return {choice: choice for choice in get_args(self.type)}[text]
            return _TRUTH[text.lower()] if self.type is bool else self.type(text)
        except (KeyError, ValueError):
            raise Invalid(f"option '{self.name}' takes {self.accepted}, not '{text}'") from None


def _read_size(text: str) -> int:
    if not 0 <= (size := int(text)) < 1 << 63:
        raise ValueError(text)
    return size


class Pass:
    """Made by `define_pass`."""

    rewriter_class: type[Rewriter] | None = None
    """The subclass of `Rewriter` that it gets, if not that class itself."""
    flags: tuple[str, ...] = ()
    """If it runs another tool, the flags that ask for it, since no pipeline can."""

    def __init__(
        self,
        function: Callable[..., None],
        on: str | None,
        changes_rounding: ChangesRounding,
        followed_by: tuple[str, ...] = (),
    ) -> None:
        self.function = function
        self.name = function.__name__.replace("_", "-")
        self.summary = (function.__doc__ or "").strip().partition("\n")[0]
        self.on = on
        self.changes_rounding = changes_rounding
        self.followed_by = followed_by

    @cached_property
    def options(self) -> dict[str, Option]:
        hints, options = get_type_hints(self.function, include_extras=True), {}
        for keyword, default in (self.function.__kwdefaults__ or {}).items():
            hint = hints.get(keyword, type(default))
            kind, help = get_args(hint)[:2] if get_origin(hint) is Annotated else (hint, "")
            name = keyword.replace("_", "-")
            options[name] = Option(name, kind, default, help)
        return options

    def __call__(self, op: Operation, rw: Rewriter, **options: Any) -> None:
        self.function(op, rw, **options)


def define_pass(
    *,
    on: str | None = None,
    changes_rounding: ChangesRounding = False,
    followed_by: tuple[str, ...] = (),
) -> Callable[[Callable[..., None]], Pass]:
    """Make a pass of `function(op, rewriter, *, option: Annotated[bool, "Help."] = True)`.

    It runs on each op named `on`, or else on whatever op the pipeline nests it under.
    Unless it `changes_rounding`, it is held to keeping every bit of every result.
    `followed_by` names options that hold pipelines. The first that is not empty runs after it.
    """
    return lambda function: Pass(function, on, changes_rounding, followed_by)


class Step(NamedTuple):
    """One use of a pass in a pipeline."""

    definition: Pass
    options: Mapping[str, Any]
    """Those that the pipeline sets."""
    anchors: tuple[str, ...] = ()
    """The names of the ops that it is nested under, inside the module."""

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def is_external(self) -> bool:
        return bool(self.definition.flags)

    def rounding_targets(self, module: Operation) -> list[Operation]:
        """The ops in which the pass may change how results round.

        Ask before the pass runs, since it may erase the `fastmath` flags that allow the change.
        """
        changes = self.definition.changes_rounding
        if isinstance(changes, bool):
            return self.targets(module) if changes else []
        options = self.definition.options.values()
        given = {
            one.name.replace("-", "_"): self.options.get(one.name, one.default) for one in options
        }
        found: list[Operation] = []
        for op in self.targets(module):
            answer = changes(op, **given)
            found += answer if isinstance(answer, list) else [op] * bool(answer)
        return found

    def targets(self, module: Operation) -> list[Operation]:
        """The ops that the pass runs on."""
        ops = [module]
        for anchor in self.anchors:
            inside = (child for op in ops for child in op.children if child.regions)
            ops = [child for child in inside if anchor in ("any", child.name)]
        on = self.definition.on
        return [found for op in ops for found in _outermost(op, on)] if on else ops

    def __str__(self) -> str:
        """As it is written in a pipeline."""
        settings = " ".join(f"{name}={_spell(value)}" for name, value in self.options.items())
        text = f"{self.name}{{{settings}}}" if settings else self.name
        return "".join(f"{anchor}(" for anchor in self.anchors) + text + ")" * len(self.anchors)


def _spell(value: object) -> str:
    if isinstance(value, tuple):
        return _spell(",".join(map(str, value)))
    if isinstance(value, str):
        return value if value.replace("-", "").isalnum() else f"{{{value}}}"
    return str(value).lower()


def _outermost(op: Operation, name: str) -> list[Operation]:
    if op.name == name:
        return [op]
    return [found for child in op.children for found in _outermost(child, name)]
