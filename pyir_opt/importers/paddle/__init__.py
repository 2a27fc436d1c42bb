"""Imports what `paddle.jit.save` writes, as `nn` and `scf` ops.

The program becomes the function `@main`. Its arguments are Paddle's inputs and parameters, and its
results are the values that Paddle fetches.

`document` reads the JSON into nodes, and `translator` converts them in order. `ops/` has one
converter for each Paddle op, which builds `nn` ops through the `Tensor` class in `tensors`.
"""

from __future__ import annotations

import re

from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import is_dead
from pyir_opt.dialects import builtin, func
from pyir_opt.importers.paddle.broadcasting import drop_needless_stretches
from pyir_opt.importers.paddle.document import Body, Node, read_program
from pyir_opt.importers.paddle.tensors import Tensor
from pyir_opt.importers.paddle.translator import Translator
from pyir_opt.ir import (
    Block,
    DictAttr,
    FunctionType,
    Invalid,
    Module,
    Operation,
    Origin,
    Region,
    Source,
    StringAttr,
    Value,
    require,
    uniquify_names,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.symbols import SYM_NAME

INPUT, PARAMETER, SCRATCH = "paddle.input", "paddle.parameter", "paddle.scratch"
"""The argument attributes that hold Paddle's names. A scratch parameter has no saved value."""

_ROLES = {"data": INPUT, "parameter": PARAMETER, "scratch": SCRATCH}


def import_program(source: Source) -> Module:
    """Returns a module with the one function `@main`. Raises `IRError`."""
    origin, top = Origin(source), Block()
    top.append(_build_main(read_program(source), origin))
    holder = Operation(builtin.dialect.ops["module"], regions=[Region(top)], origin=origin)
    module = Module.of(holder, {})
    uniquify_names(module)
    return module


def _build_main(program: Body, origin: Origin) -> Operation:
    body = Block()
    translator = Translator(body)
    roles: list[DictAttr] = []
    fetched: dict[int, Value] = {}
    for node in program.nodes:
        with translator.at(node):
            if node.name in _ROLES:
                roles.append(_add_argument(node, body, translator))
            elif node.name == "fetch":
                _fetch(node, fetched, translator)
            else:
                translator.translate(node)
    results = [fetched[column] for column in sorted(fetched)]
    Builder(body, origin).build(func.return_, results)
    type = FunctionType(body.arg_types, tuple(result.type for result in results))
    attrs = [SYM_NAME("main"), func.FUNCTION_TYPE(type)]
    attrs += [func.ARG_ATTRS(tuple(roles))] if roles else []
    main = Operation(func.func, attrs=DictAttr.of(attrs), regions=[Region(body)], origin=origin)
    _erase_dead_ops(main)  # The shape analysis must not learn from ops that will never run.
    drop_needless_stretches(main)
    _erase_dead_ops(main)
    return main


def _erase_dead_ops(main: Operation) -> None:
    aliases = Aliases()
    for op in reversed(main.walk()):  # Most are constants that have become attributes.
        if op is not main and op.block and not op.regions and is_dead(aliases, op):
            op.erase()


def _add_argument(node: Node, body: Block, translator: Translator) -> DictAttr:
    name, type = node.attrs.get("name"), node.results[0].type if node.results else None
    if not isinstance(name, str) or type is None:
        raise Invalid("needs a name, and must give a tensor")
    argument = body.add_argument(type)
    argument.name = "%" + re.sub(r"[^\w.]|^(?![a-zA-Z_])", "_", name, flags=re.ASCII)
    translator.write(node.results[0].id, Tensor(translator.builder, argument))
    return DictAttr.of({_ROLES[node.name]: StringAttr(name.encode(errors="replace").decode())})


def _fetch(node: Node, fetched: dict[int, Value], translator: Translator) -> None:
    column = node.attrs.get("col")
    if not isinstance(column, int) or column in fetched:
        raise Invalid("needs a number of its own for 'col'")
    require(len(node.operands) == 1, "needs one operand")
    fetched[column] = translator.tensors(node.operands)[0].value
