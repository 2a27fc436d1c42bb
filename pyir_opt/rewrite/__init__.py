"""How passes are written and run: the Rewriter, rules, pass definitions, pipelines and hooks."""

from pyir_opt.rewrite.hooks import Instrumentation, Remark, StopRewriting
from pyir_opt.rewrite.manager import PassCrash, run_steps
from pyir_opt.rewrite.passes import Pass, Step, define_pass
from pyir_opt.rewrite.pipeline import parse_pipeline, spell_pipeline
from pyir_opt.rewrite.record import Rewrite
from pyir_opt.rewrite.registry import NamedPipeline, PassRegistry
from pyir_opt.rewrite.rewriter import Rewriter
from pyir_opt.rewrite.rules import Miss, Outcome, Rule, rule
