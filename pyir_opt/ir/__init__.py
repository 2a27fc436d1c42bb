"""The IR: types, attributes, operations, op definitions, and the verifier."""

from pyir_opt.ir import traits
from pyir_opt.ir.affine import AffineExpr, AffineMap, AffineSet
from pyir_opt.ir.attributes import (
    FALSE,
    NO_ATTRS,
    TRUE,
    UNIT,
    ArrayAttr,
    DenseArrayAttr,
    DialectAttr,
    DictAttr,
    DistinctAttr,
    FloatAttr,
    IntAttr,
    NamedAttr,
    StringAttr,
    SymbolRefAttr,
    number_attr,
    scalar_attr,
    wrap,
)
from pyir_opt.ir.constraints import Constraint
from pyir_opt.ir.diagnostics import Diagnostic, IRError, did_you_mean
from pyir_opt.ir.dominance import defined_before
from pyir_opt.ir.elements import (
    DenseAttr,
    DenseStringsAttr,
    ElementsAttr,
    Resource,
    ResourceAttr,
    SparseAttr,
    storage_size,
)
from pyir_opt.ir.errors import Invalid, require
from pyir_opt.ir.floats import FLOAT_FORMATS
from pyir_opt.ir.groups import (
    OPERANDS,
    RESULTS,
    Derived,
    ElementOf,
    Operand,
    Operands,
    OptionalOperand,
    OptionalResult,
    Result,
    Results,
    TypeOf,
)
from pyir_opt.ir.interfaces import (
    IGNORED_OPERANDS,
    constant_of,
    ignored_operands,
    integer_of,
    splat_of,
    written_operands,
)
from pyir_opt.ir.keys import SEGMENTS, Key, Kind, optional_key
from pyir_opt.ir.locations import UNKNOWN_LOC, CallSiteLoc, FileLoc, FusedLoc, Location, NameLoc
from pyir_opt.ir.memo import Memo
from pyir_opt.ir.module import Metadata, Module
from pyir_opt.ir.names import uniquify_names
from pyir_opt.ir.opdef import PROPERTIES, Dialect, Interface, OpDef, unknown_op
from pyir_opt.ir.operation import Block, Operation, Region, Value
from pyir_opt.ir.purity import ANY_EFFECT, MAY_FAIL, NO_EFFECT, effect_of
from pyir_opt.ir.source import NOWHERE, Origin, Source
from pyir_opt.ir.spelling import Attribute, bare_or_quoted, quote
from pyir_opt.ir.symbols import SymbolTables
from pyir_opt.ir.types import (
    BF16,
    F16,
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    INDEX,
    AnyMemRefType,
    AnyTensorType,
    ComplexType,
    DialectType,
    Extent,
    FloatType,
    FunctionType,
    IntegerType,
    MemRefType,
    NoneType,
    Shape,
    ShapedType,
    StridedLayout,
    TensorType,
    TupleType,
    Type,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
    compatible_shapes,
    spell_results,
)
from pyir_opt.ir.verifier import op_error, verify
