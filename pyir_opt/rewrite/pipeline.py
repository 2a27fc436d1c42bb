"""Reads `cse,fuse` and `builtin.module(func.func(cse{option=1}))` into a flat list of steps."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from pyir_opt.dialects import find_dialect
from pyir_opt.ir import Invalid, IRError, Origin, Source, did_you_mean, require
from pyir_opt.rewrite.passes import EXTERNAL, Pass, Step
from pyir_opt.rewrite.registry import PassRegistry

# Most runs have no options and many have no pipeline, so these are compiled only when used.
_ELEMENT = r"(?P<name>[\w.$-]+)\s*(?:(?P<nest>\()|\{(?P<options>(?:[^{}]|\{[^{}]*\})*)\})?"
_SETTING = r"""([^\s=]+)(?:=(?:\{([^{}]*)\}|"([^"]*)"|'([^']*)'|((?:\{[^{}]*\}|\S)*)))?"""
_SPACE = re.compile(r"\s*")
_COMMON_ANCHORS = ["builtin.module", "func.func", "any"]


def parse_pipeline(text: str, registry: PassRegistry) -> list[Step]:
    """Raises `IRError`, pointing into the text."""
    reader = _PipelineReader(text, registry)
    try:
        return reader.read()
    except Invalid as fault:
        raise IRError(str(fault), Origin(Source(text, "<pipeline>"), reader.offset)) from None


def spell_pipeline(steps: Sequence[Step]) -> str:
    return f"builtin.module({','.join(map(str, steps))})"


def spell_flags(steps: Sequence[Step]) -> list[str]:
    """Returns the arguments with which a command runs these steps."""
    flags: list[str] = []
    for are_external, run in groupby(steps, lambda step: step.is_external):
        if are_external:
            flags += [flag for step in run for flag in step.definition.flags]
        else:
            flags.append(f"--pass-pipeline={','.join(map(str, run))}")
    return flags


class _PipelineReader:
    def __init__(self, text: str, registry: PassRegistry) -> None:
        self.text = text
        self.registry = registry
        self.offset = 0
        self.open: list[str] = []
        """The *anchors* whose `(` is not yet closed: the ops that passes are nested under."""
        self.steps: list[Step] = []

    def read(self) -> list[Step]:
        while mark := self._peek():
            if mark != ")" and self._element():
                continue
            while self._peek() == ")":
                require(self.open, "this ')' closes nothing")
                self.open.pop()
                self.offset += 1
            if mark := self._peek():
                require(mark == ",", "expected ',' between passes, or '{...}' around options")
                self.offset += 1
        require(not self.open, "expected ')'")
        return self.steps

    def _peek(self) -> str:
        if space := _SPACE.match(self.text, self.offset):
            self.offset = space.end()
        return self.text[self.offset : self.offset + 1]

    def _element(self) -> bool:
        """Read a pass, or an anchor and its `(`. True if it was an anchor."""
        match = re.compile(_ELEMENT).match(self.text, self.offset)
        if match is None:
            raise Invalid("expected the name of a pass")
        if match["nest"]:
            _check_anchor(match["name"], self.registry)
            self.open.append(match["name"])
        else:
            self._add_steps(match["name"], match["options"] or "")
        self.offset = match.end()
        return bool(match["nest"])

    def _add_steps(self, name: str, settings: str) -> None:
        # An outermost anchor that fits the module stands for the module itself.
        is_module = self.open[:1] in (["builtin.module"], ["any"])
        anchors = tuple(self.open[1:] if is_module else self.open)
        if named := self.registry.pipelines.get(name):
            require(not settings.strip(), f"the pipeline '{name}' has no options")
            self._add_pipeline(named.text, anchors)
        elif definition := self.registry.find(name):
            options = _read_options(definition, settings)
            sequel = _take_sequel(definition, options)
            self.steps.append(Step(definition, options, anchors))
            self._add_pipeline(sequel, anchors)
        elif name == EXTERNAL:
            raise Invalid("a pipeline never runs a command; give it as --external=COMMAND")
        else:
            from pyir_opt.rewrite.upstream import describe_missing_pass

            unknown = f"'{name}' does not refer to a registered pass or pass pipeline"
            hint = did_you_mean(name, self.registry.names)
            raise Invalid(describe_missing_pass(name) or unknown + hint)

    def _add_pipeline(self, text: str, anchors: tuple[str, ...]) -> None:
        inner = parse_pipeline(text, self.registry)
        self.steps += [step._replace(anchors=anchors + step.anchors) for step in inner]


def _take_sequel(definition: Pass, options: dict[str, Any]) -> str:
    """The pipeline that follows a pass. It becomes steps of its own, so its option is emptied."""
    texts = []
    for name in definition.followed_by:
        default = definition.options[name].default
        texts.append(options.pop(name, default))
        if default:
            options[name] = ""
    return next(filter(None, texts), "")


def _read_options(definition: Pass, settings: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, *spellings in re.findall(_SETTING, settings) if settings else ():
        if name not in definition.options:
            known = list(definition.options)
            hint = did_you_mean(name, known) or f"; it has {', '.join(known) or 'none'}"
            raise Invalid(f"the pass '{definition.name}' has no option '{name}'{hint}")
        option = definition.options[name]
        value = option.parse("".join(spellings).strip())
        values[name] = values.get(name, ()) + value if option.is_list else value
    return values


def _check_anchor(name: str, registry: PassRegistry) -> None:
    """An anchor that names no op would silently match nothing."""
    require(name not in registry.names, f"'{name}' is a pass; its options go in '{{...}}'")
    prefix, dot, mnemonic = name.partition(".")
    dialect, hint = find_dialect(prefix), did_you_mean(name, _COMMON_ANCHORS)
    # An op of a dialect that we do not know is trusted, unless it is close to a common anchor.
    plausible = (dialect.partial or mnemonic in dialect.ops) if dialect else not hint
    require(
        name == "any" or (dot and plausible), f"'{name}' is not an op to nest passes under{hint}"
    )
