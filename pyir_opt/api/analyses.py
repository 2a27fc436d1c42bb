"""The analyses that the built-in passes use. They load only when a plugin asks for one."""

from pyir_opt.analysis.calls import CallGraph
from pyir_opt.analysis.dataflow import ForwardAnalysis
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.analysis.symbols import SymbolUses
from pyir_opt.buffers.legality import can_move, can_replace, is_dead, may_share
from pyir_opt.ir import ANY_EFFECT, MAY_FAIL, NO_EFFECT, SymbolTables, effect_of
from pyir_opt.ir.dominance import Dominance
from pyir_opt.ir.symbols import symbol_name

__all__ = [
    "ANY_EFFECT", "MAY_FAIL", "NO_EFFECT", "CallGraph", "Dominance", "ForwardAnalysis", "Shapes",
    "SymbolTables", "SymbolUses", "can_move", "can_replace", "effect_of", "is_dead", "may_share",
    "symbol_name",
]  # fmt: skip
