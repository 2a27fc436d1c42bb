"""How passes are written and run: the Rewriter, rules, pass definitions, pipelines and hooks."""

from importlib import import_module
from typing import TYPE_CHECKING

from pyir_opt.rewrite.hooks import Instrumentation, Remark, StopRewriting
from pyir_opt.rewrite.manager import PassCrash, run_steps
from pyir_opt.rewrite.passes import Pass, Step, define_pass
from pyir_opt.rewrite.pipeline import parse_pipeline, spell_pipeline
from pyir_opt.rewrite.record import Rewrite
from pyir_opt.rewrite.registry import NamedPipeline, PassRegistry
from pyir_opt.rewrite.rules import Miss, Outcome, Rule, named, rule

if TYPE_CHECKING:
    from pyir_opt.rewrite.rewriter import Rewriter
else:

    def __getattr__(name: str) -> type:
        """The Rewriter brings in `buffers`, which a run with no pass does not need."""
        if name != "Rewriter":
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return import_module(f"{__name__}.rewriter").Rewriter
