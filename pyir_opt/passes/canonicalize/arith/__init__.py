"""The rules for `arith`. Each family is loaded when the program has an op that it starts from."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module

from pyir_opt.ir import OpDef
from pyir_opt.rewrite import Rule

_FAMILIES = {
    "integers": """addi subi muli andi ori xori maxsi minsi maxui minui
                   addui_extended mulsi_extended mului_extended""",
    "comparisons": "cmpi cmpf select xori",
    "casts": "extsi extui trunci index_cast index_castui extf truncf bitcast",
}


def rules_for(defn: OpDef) -> Sequence[Rule]:
    mnemonic = defn.name.removeprefix("arith.")
    families = [family for family, roots in _FAMILIES.items() if mnemonic in roots.split()]
    return [rule for family in families for rule in import_module(f"{__name__}.{family}").RULES]
