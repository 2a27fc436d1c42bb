"""The ops that we model, one package a dialect, each imported on first use."""

import os
import sys
from importlib import import_module

from pyir_opt.ir import Dialect

MODELLED = sorted(
    name for name in os.listdir(__path__[0]) if os.path.exists(f"{__path__[0]}/{name}/__init__.py")
)
"""Each package in this folder is the dialect of its name."""

# mlir-opt knows these, so their generic ops need no --allow-unregistered-dialect here either.
_UPSTREAM = """
    acc amdgpu amx arm_neon arm_sme arm_sve async dlti emitc gpu irdl
    llvm mpi nvgpu nvvm omp pdl pdl_interp ptr quant rocdl shape shard smt
    sparse_tensor spirv test vector wasmssa x86vector xegpu xevm
"""

OUT_OF_TREE = {"tm_tensor"}
"""These belong to other projects than MLIR. A plugin's dialect of such a name replaces ours."""

BUILT_IN = {*MODELLED, *_UPSTREAM.split()} - OUT_OF_TREE

_loaded = {name: Dialect(name, partial=True) for name in BUILT_IN.difference(MODELLED)}


def find_dialect(name: str) -> Dialect | None:
    if name not in _loaded and name in MODELLED:
        _loaded[name] = import_module(f"{__name__}.{name}").dialect
    return _loaded.get(name)


def is_loaded(name: str) -> bool:
    return f"{__name__}.{name}" in sys.modules


def is_modelled(dialect: Dialect) -> bool:
    """Whether it comes from a package in this folder."""
    package = sys.modules.get(f"{__name__}.{dialect.name}")
    return getattr(package, "dialect", None) is dialect


def add_dialect(dialect: Dialect) -> Dialect:
    """Adds a dialect that a plugin defines."""
    _loaded[dialect.name] = dialect
    return dialect


def from_plugins() -> list[Dialect]:
    declared = (dialect for dialect in _loaded.values() if dialect.ops or dialect.definitions)
    return [dialect for dialect in declared if not is_modelled(dialect)]


def understood() -> list[str]:
    """The names of the dialects whose ops we know."""
    return sorted({*MODELLED, *(dialect.name for dialect in from_plugins())})
