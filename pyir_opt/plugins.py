"""Other people's passes and dialects. Importing a plugin is what adds them.

A plugin is a file, or a module that an installed package names in the entry-point group `GROUP`.
Scanning entry points is slow, so that waits until a pass or a dialect is not found.
"""

from __future__ import annotations

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from pyir_opt import dialects
from pyir_opt.ir import Dialect, IRError
from pyir_opt.passes import registry
from pyir_opt.rewrite import Step, parse_pipeline

GROUP = "pyir_opt.plugins"

files: list[str] = []
"""The paths that `load_file` was given."""
_packages: set[str] = set()
"""The top-level names of the installed plugins."""


class Mistake(TypeError):
    """A plugin has declared or returned something that the API does not allow."""


def load_file(path: str) -> None:
    """Runs a Python file, at most once. It may import its neighbours, as a script may."""
    if os.path.realpath(path) in map(os.path.realpath, files):
        return
    try:
        with open(path, "rb") as file:
            text = file.read()
    except OSError as error:
        raise IRError(f"cannot open the plugin '{path}': {error.strerror}") from None
    files.append(path)
    sys.path.append(_folder_of(path))
    name = _importable_name(path) or f"pyir_plugin_{len(files)}"
    if name in sys.modules:  # An earlier plugin has imported it.
        return
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    try:
        code = compile(text, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as fault:
        raise IRError(f"the plugin '{path}' is not valid Python: {fault}") from None
    exec(code, vars(module))
    _check_syntax()


def _importable_name(path: str) -> str | None:
    """Returns the name by which another plugin would import this file, and so must share it.

    A plugin called `math.py` has none, since that name finds another module.
    """
    name = os.path.basename(path).removesuffix(".py")
    if name in sys.modules:
        found = getattr(sys.modules[name], "__file__", None)
    else:
        spec = find_spec(name) if name.isidentifier() else None
        found = spec.origin if spec else None
    return name if found and os.path.realpath(found) == os.path.realpath(path) else None


def _check_syntax() -> None:
    """Reports a bad format line at once, and not when the first file uses its dialect."""
    from pyir_opt.syntax.conflicts import checked_tables

    for dialect in dialects.from_plugins():
        checked_tables(dialect)


@cache
def load_installed() -> None:
    from importlib.metadata import entry_points

    for name in sorted(entry.module for entry in entry_points(group=GROUP)):
        _packages.add(name.partition(".")[0])
        try:
            import_module(name)
        except (ImportError, SyntaxError) as fault:
            raise IRError(f"the installed plugin '{name}' cannot be imported: {fault}") from None


def owns(module_name: str) -> bool:
    """Whether a Python module is part of an installed plugin, or lies beside a loaded one."""
    if module_name.partition(".")[0] in _packages:
        return True
    path = getattr(sys.modules.get(module_name), "__file__", None)
    return path is not None and _folder_of(path) in map(_folder_of, files)


def _folder_of(path: str) -> str:
    return os.path.dirname(os.path.abspath(path))


def find_dialect(name: str) -> Dialect | None:
    if name in dialects.OUT_OF_TREE or dialects.find_dialect(name) is None:
        load_installed()
    return dialects.find_dialect(name)


def read_pipeline(*texts: str) -> list[Step]:
    """Returns the steps of one or more pipelines, in order. Raises `IRError` for a bad one."""
    try:
        return _steps(texts)
    except IRError:
        load_installed()
        return _steps(texts)


def _steps(texts: tuple[str, ...]) -> list[Step]:
    return [step for text in texts for step in parse_pipeline(text, registry)]
