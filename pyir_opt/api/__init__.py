"""The public API: read, transform, run and print IR, and define rules, passes and ops."""

from pyir_opt.api.building import build_number, build_text, find_op, number_of
from pyir_opt.api.definitions import define_op, define_pass, rule
from pyir_opt.api.modules import interpret, parse, parse_attribute, run_pipeline, to_text
from pyir_opt.ir import IRError, Module, Operation, Value, require
from pyir_opt.rewrite import Miss, Rewriter
