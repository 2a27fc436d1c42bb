"""Finds GELUs, however they are spread over linalg ops. Load it with `--load`."""

import math

from pyir_opt import Capture, ConstantCapture, define_pass, find_matches, op_pattern

x, c = Capture("x"), ConstantCapture("c")
erf = op_pattern("math.erf")

# Frontends differ in which two of the three factors they multiply first.
GELU = (x * (erf(x / c) + 1) * 0.5).in_any_grouping()


@define_pass(on="func.func")
def find_gelus(func, rw):
    """Make a remark at each GELU."""
    for match in find_matches(GELU, func):
        # The tolerance allows for the square root of two in a type as short as bf16.
        if math.isclose(match[c], math.sqrt(2), rel_tol=1e-3):
            rw.remark(match.op, f"found a GELU of {match[x]}")
