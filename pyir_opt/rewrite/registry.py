"""The passes and the named pipelines that a pipeline string may mention."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from typing import NamedTuple

from pyir_opt.rewrite.passes import Pass


class NamedPipeline(NamedTuple):
    summary: str
    text: str


class PassRegistry:
    """A built-in pass `a-b` is the function `a_b` of the module `a_b`, imported on first use."""

    def __init__(
        self, package: str, built_in: Iterable[str], pipelines: dict[str, NamedPipeline]
    ) -> None:
        self.pipelines = pipelines
        self._package = package
        self._passes: dict[str, Pass | None] = dict.fromkeys(built_in)
        self._built_in = {*self._passes, *pipelines}

    @property
    def pass_names(self) -> list[str]:
        return sorted(self._passes)

    @property
    def names(self) -> list[str]:
        return sorted([*self._passes, *self.pipelines])

    def is_built_in(self, name: str) -> bool:
        return name in self._built_in

    def add(self, definition: Pass) -> Pass:
        self._passes[definition.name] = definition
        return definition

    def find(self, name: str) -> Pass | None:
        if name in self._passes and self._passes[name] is None:
            identifier = name.replace("-", "_")
            self.add(getattr(import_module(f"{self._package}.{identifier}"), identifier))
        return self._passes.get(name)
