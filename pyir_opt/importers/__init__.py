"""Reads other tools' files as IR. Each importer is loaded only when a file needs it."""

from __future__ import annotations

import re

from pyir_opt.ir import IRError, Module, Source, verify
from pyir_opt.syntax import parse_module
from pyir_opt.syntax.reader.base import FindDialect


def is_paddle_program(source: Source) -> bool:
    """No MLIR text starts as a JSON object does."""
    return source.name.endswith(".json") or bool(re.match(r'\s*\{\s*"', source.text))


def read_module(source: Source, find_dialect: FindDialect, allow_unregistered: bool) -> Module:
    """Parses MLIR text or imports a Paddle program, and verifies it. Raises `IRError`."""
    if source.name.endswith((".pdmodel", ".pdiparams")):
        raise IRError(f"'{source.name}' is binary; give the .json that Paddle 3's jit.save writes")
    if is_paddle_program(source):
        from pyir_opt.importers.paddle import import_program

        module = import_program(source)
        verify(module)
        return module
    return read_text(source, find_dialect, allow_unregistered)


def read_text(source: Source, find_dialect: FindDialect, allow_unregistered: bool) -> Module:
    """Parses MLIR text, and verifies it. Raises `IRError`."""
    try:
        module = parse_module(source, find_dialect, allow_unregistered)
        verify(module)
    except IRError as error:
        from pyir_opt.syntax.hints import add_slip_hint

        add_slip_hint(error)
        raise
    return module
