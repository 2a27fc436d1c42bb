"""Lets `lit examples/unroll/tests` run these tests. `%unroll-opt` is `pyir-opt` with the plugin."""

import os
from pathlib import Path

import lit.formats

config = globals()["config"]  # lit runs this file with its configuration in scope

config.name = "unroll"
config.suffixes = [".ir"]
config.test_format = lit.formats.ShTest()
config.environment["PATH"] = os.environ["PATH"]
config.substitutions.append(
    ("%unroll-opt", f"pyir-opt --load {Path(__file__).parents[1]}/unroll.py")
)
