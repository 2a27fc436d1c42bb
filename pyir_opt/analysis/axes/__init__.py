"""Axes: how an op's loops run along its tensors, and which loops several ops can share."""

from pyir_opt.analysis.axes import graph_ops, loop_ops  # noqa: F401  (they register their rules)
from pyir_opt.analysis.axes.interface import AXES, Axes, AxesFinder, Kind
from pyir_opt.analysis.axes.sharing import Layout, Port, SharedAxis, Sharing, whole_read
from pyir_opt.analysis.axes.work import cheap_work, costly_op, stretches

__all__ = [
    "AXES", "Axes", "AxesFinder", "Kind", "Layout", "Port", "SharedAxis", "Sharing", "cheap_work",
    "costly_op", "stretches", "whole_read",
]  # fmt: skip
