"""Lets `lit examples/gelu/tests` run these tests. `%gelu-opt` is `pyir-opt` with the plugin."""

import os
from pathlib import Path

import lit.formats

config = globals()["config"]  # lit runs this file with its configuration in scope

config.name = "gelu"
config.suffixes = [".ir"]
config.test_format = lit.formats.ShTest()
config.environment["PATH"] = os.environ["PATH"]
config.substitutions.append(("%gelu-opt", f"pyir-opt --load {Path(__file__).parents[1]}/gelu.py"))
