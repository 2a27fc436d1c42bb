"""Reproducers: a module, followed by the pipeline to run on it, in mlir-opt's layout."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from pyir_opt import plugins
from pyir_opt.ir import IRError, Module, quote
from pyir_opt.rewrite import Step, spell_pipeline
from pyir_opt.syntax import PrintOptions, print_ir
from pyir_opt.syntax.literals import read_string

_SECTION, _GROUP = "external_resources", "mlir_reproducer"


def spell_reproducer(module: Module, steps: Sequence[Step], locations: bool = False) -> str:
    """Returns the text of a reproducer. It adds the pipeline to the module, so pass a copy."""
    pipeline = quote(spell_pipeline(steps))
    settings = {"pipeline": pipeline, "disable_threading": "true", "verify_each": "true"}
    section = module.metadata.get(_SECTION, {}) | {_GROUP: settings}
    module.metadata = module.metadata | {_SECTION: section}
    return print_ir(module, PrintOptions(locations=locations))


def replay_command(path: str, *flags: str) -> str:
    """Returns the shell command that replays a reproducer, with the plugins that are loaded now."""
    loads = [f"--load={file}" for file in plugins.files]
    return shlex.join(["pyir-opt", path, "--run-reproducer", *loads, *flags])


def take_pipeline(module: Module) -> list[Step]:
    """Removes the pipeline from a reproducer, and returns its steps."""
    literal = module.metadata.get(_SECTION, {}).pop(_GROUP, {}).get("pipeline", "")
    if not literal.startswith('"'):
        raise IRError(f"this is not a reproducer: it has no '{_GROUP}' pipeline", module.origin)
    return plugins.read_pipeline(read_string(literal))
