"""The public API: read, transform, run and print IR, and define rules, passes and dialects."""

from pyir_opt.api.building import (
    array_of,
    build_array,
    build_number,
    build_text,
    find_op,
    number_of,
)
from pyir_opt.api.definitions import define_op, define_pass, rule
from pyir_opt.api.dialects import define_dialect, folds
from pyir_opt.api.modules import interpret, parse, parse_attribute, run_pipeline, to_text
from pyir_opt.dialects.numeric import Undefined
from pyir_opt.dialects.regions import ends_in
from pyir_opt.ir import (
    Attribute,
    Block,
    Constraint,
    Derived,
    ElementOf,
    IRError,
    Key,
    Module,
    Operand,
    Operands,
    Operation,
    OptionalOperand,
    OptionalResult,
    Region,
    Result,
    Results,
    Type,
    TypeOf,
    Value,
    constraints,
    effects,
    flow,
    interfaces,
    keys,
    locations,
    optional_key,
    require,
    traits,
    types,
)
from pyir_opt.rewrite import Miss, Rewriter
from pyir_opt.syntax import AttrDef, Element, TypeDef, custom_directive, enum_attribute
