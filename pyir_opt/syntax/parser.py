"""Text to IR: the tables make drafts, and the linker makes operations of them."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyir_opt.ir import Module, Operation, Origin, Source
from pyir_opt.syntax.driver import run_tables
from pyir_opt.syntax.linker import Linker
from pyir_opt.syntax.reader import FindDialect, Reader


def parse_module(source: Source, find_dialect: FindDialect, allow_unregistered: bool) -> Module:
    """Returns the module in a text, not yet verified. Raises `IRError`."""
    reader = Reader(source, find_dialect, allow_unregistered)
    with _collector_paused():
        return link_module(reader, run_tables(reader))


def link_module(reader: Reader, items: list[Any]) -> Module:
    """Links the value of the `start` rule, and wraps it in a module unless it is one."""
    builtin = reader.find_dialect("builtin")
    assert builtin
    top = Linker(reader).link_file([item for item in items if isinstance(item, tuple)])
    ops = top.blocks[0].ops
    if len(ops) == 1 and ops[0].defn is builtin.ops["module"]:
        return Module.of(ops[0], reader.file_metadata)
    wrapper = Operation(builtin.ops["module"], regions=[top], origin=Origin(reader.source))
    return Module.of(wrapper, reader.file_metadata)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that the parser makes stays alive, so looking for garbage is wasted time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
