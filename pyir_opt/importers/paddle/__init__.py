"""Imports what `paddle.jit.save` writes, as `nn` and `scf` ops.

`document` reads the JSON into nodes, and `translator` converts them in order. `ops/` has one
converter for each Paddle op, which builds `nn` ops through the `Tensor` class in `tensors`.
"""

from __future__ import annotations

from pyir_opt.dialects import builtin
from pyir_opt.importers.paddle.document import read_program
from pyir_opt.importers.paddle.function import build_main
from pyir_opt.ir import Block, Module, Operation, Origin, Region, Source, mend_names


def import_program(source: Source) -> Module:
    """Returns a module with the one function `@main`. Raises `IRError`."""
    origin, top = Origin(source), Block()
    top.append(build_main(read_program(source), origin))
    holder = Operation(builtin.dialect.ops["module"], regions=[Region(top)], origin=origin)
    module = Module.of(holder, {})
    mend_names(module)
    return module
