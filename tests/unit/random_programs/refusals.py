"""Runs a pipeline in which a conversion may refuse the program, as long as it edits nothing."""

import re

import pyir_opt
from pyir_opt.plugins import read_pipeline
from pyir_opt.rewrite import Instrumentation, run_steps

REFUSALS = {
    "convert-scf-to-cf": "must keep one block|has shared outputs|overwrites a writable argument",
    "one-shot-bufferize": "run 'lower' first",
}
"""The only reasons for which each of these passes may refuse a random program."""


class _Witness(Instrumentation):
    def __init__(self):
        self.started, self.before = 0, None

    def before_pass(self, step, module):
        self.started += 1
        self.before = pyir_opt.to_text(module) if step.name in REFUSALS else None


def run_past_refusals(module, pipeline, hooks):
    """The passes after one that refuses still run."""
    steps = read_pipeline(pipeline)
    while steps:
        witness = _Witness()
        try:
            run_steps(module, steps, [witness, *hooks])
        except pyir_opt.IRError as error:
            step = steps[witness.started - 1]
            if witness.before is None or not re.search(REFUSALS[step.name], str(error)):
                raise
            assert pyir_opt.to_text(module) == witness.before, f"{step} edited, then refused"
        steps = steps[witness.started :]
