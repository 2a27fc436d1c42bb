"""The rules for `tensor`, `memref`, `bufferization` and `linalg`, which share much algebra.

Each module is one family of rules. Its docstring says what they have in common.

    retyping      how an op changes its types in place, which the next three modules build on
    refinement    an op on tensors takes the most static types that are known
    views         the same for ops that make a memref, and chains of views
    reshapes      collapses and expansions, of tensors and of memrefs
    casts         chains of casts, and ops that look through one
    contents      ops that make a tensor, and ops that read one element
    pads          `tensor.pad`
    fills         ops whose result has one value everywhere
    packing       `linalg.pack` and `linalg.unpack`
    structured    other `linalg` ops
    memory        allocations, copies and scopes that have no effect
    borders       the ops of `bufferization`

A program has few kinds of op, so a family is loaded only when one of its ops is met.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module

from pyir_opt.ir import OpDef
from pyir_opt.rewrite import Rule


def rules_of(family: str) -> list[Rule]:
    rules: list[Rule] = import_module(f"{__name__}.{family}").RULES
    return rules


def rules_by_name(defn: OpDef, dialect: str, families: Mapping[str, str]) -> list[Rule]:
    """The rules for an op of the dialect. `families` lists the ops that each family starts from."""
    prefix, _, mnemonic = defn.name.partition(".")
    wanted = [family for family, ops in families.items() if mnemonic in ops.split()]
    return [rule for family in wanted for rule in rules_of(family)] if prefix == dialect else []
