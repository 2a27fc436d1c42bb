"""Hypothesis strategies for every builtin type and attribute."""

from hypothesis import strategies as st

from pyir_opt import ir
from pyir_opt.ir import affine

names = st.text(min_size=1, max_size=4) | st.sampled_from(["mod", "loc", "f32", "true", "a.b"])
integer_types = st.builds(ir.IntegerType, st.integers(1, 70), st.sampled_from(["", "s", "u"]))
float_types = st.builds(ir.FloatType, st.sampled_from(list(ir.FLOAT_FORMATS)))
number_types = integer_types | float_types | st.just(ir.INDEX)
element_types = number_types | st.builds(ir.ComplexType, integer_types | float_types)


def tuples_of(items, min_size=0, max_size=3):
    return st.lists(items, min_size=min_size, max_size=max_size).map(tuple)


static_shapes = tuples_of(st.integers(0, 5))
shapes = tuples_of(st.none() | st.integers(0, 99))


@st.composite
def strided_memrefs(draw):
    shape = draw(shapes)
    stride = st.none() | st.integers(-9, 9)
    layout = ir.StridedLayout(tuple(draw(stride) for _ in shape), draw(stride))
    space = draw(st.sampled_from([None, ir.IntAttr(3), ir.IntAttr(1, ir.I32), ir.StringAttr("l1")]))
    return ir.MemRefType(shape, draw(element_types), layout, space)


types = st.recursive(
    element_types
    | st.just(ir.NoneType())
    | st.sampled_from(["!foo.bar", '!foo.bar<(i32) -> ["a>"]>']).map(ir.DialectType)
    | st.builds(ir.TensorType, shapes, element_types)
    | st.builds(ir.UnrankedTensorType, element_types)
    | st.builds(ir.MemRefType, shapes, element_types)
    | st.builds(ir.UnrankedMemRefType, element_types)
    | strided_memrefs()
    | st.builds(
        ir.VectorType, tuples_of(st.integers(1, 9), 1), number_types, st.sampled_from([(), (0,)])
    ),
    lambda inner: (
        st.builds(ir.TupleType, tuples_of(inner))
        | st.builds(ir.FunctionType, tuples_of(inner), tuples_of(inner))
    ),
    max_leaves=4,
)


def bits_of(type):
    return st.integers(0, (1 << type.bitwidth) - 1)


@st.composite
def scalars(draw):
    type = draw(number_types)
    return ir.scalar_attr(draw(bits_of(type)), type)


@st.composite
def dense_elements(draw):
    element = draw(element_types)
    type = ir.TensorType(draw(static_shapes), element)
    part, parts = (element.part, 2) if isinstance(element, ir.ComplexType) else (element, 1)
    pattern = draw(st.lists(bits_of(part), min_size=1, max_size=4))
    return ir.DenseAttr.from_bits(
        type, [pattern[i % len(pattern)] for i in range(type.count * parts)]
    )


constants = st.builds(affine.Constant, st.integers(-9, 9))
divisors = st.builds(affine.Constant, st.integers(1, 9)) | st.just(affine.Symbol(0))
affine_exprs = st.recursive(
    st.builds(affine.Dim, st.integers(0, 2)) | constants | divisors,
    lambda inner: (
        st.builds(affine.combine, st.just("+"), inner, inner)
        | st.builds(affine.combine, st.just("*"), inner, constants)
        | st.builds(
            affine.combine, st.sampled_from(["mod", "floordiv", "ceildiv"]), inner, divisors
        )
    ),
    max_leaves=5,
)
constraints = st.tuples(affine_exprs, st.sampled_from([">=", "=="]))

line_numbers = st.integers(0, 99)
locations = st.recursive(
    st.just(ir.UNKNOWN_LOC)
    | st.builds(
        ir.FileLoc,
        names,
        line_numbers,
        line_numbers,
        st.none() | st.tuples(line_numbers, line_numbers),
    ),
    lambda inner: (
        st.builds(ir.NameLoc, names, inner)
        | st.builds(ir.CallSiteLoc, inner, inner)
        | st.builds(ir.FusedLoc, tuples_of(inner), st.none() | scalars())
    ),
    max_leaves=4,
)

attributes = st.recursive(
    types
    | scalars()
    | dense_elements()
    | locations
    | st.just(ir.UNIT)
    | st.builds(ir.StringAttr, st.text(max_size=6))
    | st.builds(ir.SymbolRefAttr, tuples_of(names, 1))
    | st.builds(ir.DenseArrayAttr, st.just(ir.I16), tuples_of(st.integers(-99, 99)))
    | st.builds(ir.AffineMap, st.just(3), tuples_of(affine_exprs), st.just(1))
    | st.builds(ir.AffineSet, st.just(3), tuples_of(constraints, 1), st.just(1))
    | st.sampled_from(["#foo.bar", "#foo<{a = (d0) -> (d0)}>"]).map(ir.DialectAttr),
    lambda inner: (
        st.builds(ir.ArrayAttr, tuples_of(inner))
        | st.builds(ir.DictAttr.of, st.dictionaries(names, inner, max_size=3))
    ),
    max_leaves=4,
)
