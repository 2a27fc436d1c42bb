"""A dialect's package star-imports its modules, so no name in one may hide a name in another."""

import ast
import inspect
from importlib import import_module

import pytest

from pyir_opt.dialects import MODELLED


def defined_names(module):
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            yield from (name.id for name in names if isinstance(name.ctx, ast.Store))


@pytest.mark.parametrize("dialect", MODELLED)
def test_the_package_offers_what_its_modules_define(dialect):
    package = import_module(f"pyir_opt.dialects.{dialect}")
    body = ast.parse(inspect.getsource(package)).body
    imports = [one for one in body if isinstance(one, ast.ImportFrom) and one.names[0].name == "*"]
    hidden = [
        f"{module.__name__}.{name}"
        for module in (import_module(statement.module) for statement in imports)
        for name in defined_names(module)
        if name in vars(module) and name[0] != "_"
        if getattr(package, name) is not getattr(module, name)
    ]
    assert not hidden
