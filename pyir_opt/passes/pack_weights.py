"""Stores the constant weight of a product in the order in which a matrix kernel reads it.

A kernel keeps a few rows and columns of sums in registers, and walks down those columns of the
weight. In a `[terms, columns]` matrix each step of that walk jumps to another cache line. So the
weight is cut into *panels* of a few columns, each of them contiguous, as BLAS libraries do at every
call. The product then has the panels for its batch, and a `linalg.unpack` joins its results:

    %y = linalg.matmul ins(%x, %w)   ->   %p = linalg.batch_matmul ins(%x, %panels)
         [m, k] [k, n]                         [m, k] [n/16, k, 16] -> [n/16, m, 16]
                                          %y = linalg.unpack %p

The last panel is filled up with zeros, whose sums the unpack drops.
"""

from __future__ import annotations

from math import prod
from typing import Annotated, NamedTuple

from pyir_opt.buffers.legality import ALLOWED, Verdict, can_relocate
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.builders import (
    build_cast,
    build_collapse,
    build_constant,
    build_expand,
    build_index,
    build_slice,
)
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.dialects.linalg.packing import OUTER_ORDER, TILED_AXES, TILES
from pyir_opt.dialects.mixed import Mixed, merge, split
from pyir_opt.dialects.numeric import np
from pyir_opt.ir import (
    INDEX,
    AffineMap,
    Attribute,
    Block,
    FloatType,
    Operation,
    Region,
    TensorType,
    Value,
    number_attr,
    splat_of,
    storage_size,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.layers import build_elementwise
from pyir_opt.transforms.members import filling_of
from pyir_opt.transforms.products import most_specific_op, ops_in_order
from pyir_opt.transforms.transposes import Order, Transposer, consecutive_groups, has_plain_tensors
from pyir_opt.transforms.weights import is_weight, read_weight, size_in_bytes, weight_attr

_CACHE_LINE, _CACHE_WAY = 64, 4096
"""In bytes. Addresses that are a whole way apart compete for one set of a first-level cache."""

_BLOCK = 8
"""The rows that a matrix kernel works on at a time."""


class Product(NamedTuple):
    """A contraction of an input with a weight. Its loops are rows, columns and terms."""

    view: linalg.Structured
    side: int
    """Which of the two inputs is the weight."""
    rows: Order
    columns: Order

    @property
    def terms(self) -> Order:
        return self.view.reductions

    @property
    def start(self) -> Value | None:
        """The scalar or the splat at which every sum starts, if there is one."""
        return filling_of(self.view.inits[0])

    @property
    def row_count(self) -> int | None:
        extents = [self.view.extents[loop] for loop in self.rows]
        return None if None in extents else prod(extent or 0 for extent in extents)

    @property
    def input(self) -> Value:
        return self.view.inputs[1 - self.side]

    @property
    def weight(self) -> Value:
        return self.view.inputs[self.side]

    def axes(self, operand: int, loops: Order) -> Order:
        """The axes of an operand that these loops run along."""
        return tuple(map(self.view.maps[operand].positions.index, loops))

    def count(self, loops: Order) -> int:
        """How many trips these loops of the weight make in all."""
        return prod(self.weight.type.shape[axis] or 0 for axis in self.axes(self.side, loops))


def _changes_rounding(func: Operation, **options: int) -> bool:
    products = filter(None, map(_product_of, func.walk()))
    return any(not product.start for product in products)


@define_pass(on="func.func", changes_rounding=_changes_rounding)
def pack_weights(
    func: Operation,
    rw: Rewriter,
    *,
    width: Annotated[int, "The columns of one panel."] = 16,
    min_kib: Annotated[int, "The KiB that a weight must have to be packed."] = 64,
) -> None:
    """Store the constant weights of matrix products in panels, which may change rounding."""
    packer = Packer(rw)
    for op in ops_in_order(func):
        if not (product := _product_of(op)):
            continue
        if not (verdict := _suits(product, width, min_kib) and can_relocate(rw.aliases, op.result)):
            rw.remark(op, f"not packed: {verdict.reason}")
        elif result := packer.build(product, width):
            rw.replace(op, [result])
            rw.commit("pack-weights", op, "its weight is now in panels")


def _product_of(op: Operation) -> Product | None:
    """The op as a product of floats with a weight, if it is one.

    Its result must have the rows before the columns, since any other order would need a transpose.
    """
    view = linalg.structured(op)
    if not (view and view.is_contraction and view.factors and has_plain_tensors(op)):
        return None
    if op.defn is not linalg.generic and not has_implied_body(op):
        return None
    if not all(isinstance(type.element, FloatType) for type in op.operand_types):
        return None
    result = tuple(loop for loop in view.maps[2].positions if loop is not None)
    for side in (1, 0):
        input, weight = set(view.maps[1 - side].positions), set(view.maps[side].positions)
        rows = tuple(loop for loop in result if loop in input)
        columns = tuple(loop for loop in result if loop in weight)
        shares_only_terms = view.reductions and input & weight == set(view.reductions)
        has_rows_first = rows and columns and rows + columns == result
        if shares_only_terms and has_rows_first and is_weight(view.inputs[side]):
            return Product(view, side, rows, columns)
    return None


def _suits(product: Product, width: int, min_kib: int) -> Verdict:
    if splat_of(product.weight) or not product.weight.type.count:
        return Verdict("its weight has no elements to store")
    if size_in_bytes(product.weight.type) < min_kib << 10:
        return Verdict(f"its weight has less than {min_kib} KiB, so it stays in the cache")
    if not 0 < width < product.count(product.columns):
        return Verdict(f"its weight cannot be cut into panels of {width} columns")
    return ALLOWED


class Packer:
    """Builds the packed form of each product of a function."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.transposer = Transposer(rw)
        self._packed: dict[tuple[object, ...], Attribute] = {}
        """Many products may share a weight, as the steps of a recurrent layer do."""

    def build(self, product: Product, width: int) -> Value | None:
        """Builds the product's result, unless NumPy has no type for the weight's elements."""
        rw, t = self.rw, self.transposer
        if product.row_count is not None and product.row_count < _BLOCK:
            width = -(-width // 2)  # With so few rows, narrower panels were measured to be faster.
        if not (panels := self._panels(product, width)):
            return None
        t.before(product.view.op)
        input, weight = self._input_matrix(product), build_constant(rw, panels)
        rows = t.size(input, 0)
        if isinstance(rows, int):
            sums = self._multiply(product, self._pad(input, 0, _extra_terms(product)), weight)
        else:
            sums = self._multiply_blocks(product, input, rows, weight)
        joined = t.empty([rows, product.count(product.columns)], sums.type.element)
        attrs = [OUTER_ORDER((1, 0)), TILED_AXES((1,)), TILES((width,))]
        matrix = rw.build(linalg.unpack, sums, joined, attrs=attrs, types=[joined.type]).result
        return self._finish(product, matrix)

    def _panels(self, product: Product, width: int) -> Attribute | None:
        """The weight as `[panels, terms, width]`."""
        order = product.axes(product.side, product.terms + product.columns)
        terms, extra_terms = product.count(product.terms), _extra_terms(product)
        key = product.weight, order, terms, extra_terms, width
        if key not in self._packed and (array := read_weight(product.weight)) is not None:
            matrix = array.transpose(order).reshape(terms, -1)
            padded = np.pad(matrix, [(0, extra_terms), (0, -matrix.shape[1] % width)])
            panels = padded.reshape(len(padded), -1, width).transpose(1, 0, 2)
            type = TensorType(panels.shape, product.weight.type.element)
            self._packed[key] = weight_attr(panels, type)
        return self._packed.get(key)

    def _input_matrix(self, product: Product) -> Value:
        """The input as `[rows, terms]`."""
        order = product.axes(1 - product.side, product.rows + product.terms)
        groups = consecutive_groups([len(product.rows), len(product.terms)])
        matrix = build_collapse(self.rw, self.transposer.transposed(product.input, order), groups)
        shape = product.row_count, product.count(product.terms)
        return build_cast(self.rw, matrix, TensorType(shape, matrix.type.element))

    def _pad(self, matrix: Value, rows: int | Value, terms: int) -> Value:
        """Appends this many rows and terms of -0.0.

        A new term is then -0.0 times the weight's +0.0, and adding -0.0 changes no sum.
        """
        if rows == terms == 0:
            return matrix
        zero = build_constant(self.rw, number_attr(-0.0, matrix.type.element))
        border = Block([INDEX, INDEX])
        Builder(border, self.rw.origin).build(tensor.yield_, zero)
        high, dynamic = split([rows, terms])
        attrs, regions = [tensor.LOW((0, 0)), tensor.HIGH(high)], [Region(border)]
        return self.rw.build(tensor.pad, matrix, [], dynamic, attrs=attrs, regions=regions).result

    def _multiply_blocks(self, product: Product, input: Value, rows: Value, weight: Value) -> Value:
        """Fills up an unknown number of rows to whole blocks, so that no kernel has a remainder."""
        rw, block = self.rw, build_index(self.rw, _BLOCK)
        blocks = rw.build(arith.ceildivui, rows, block).result
        missing = rw.build(arith.subi, rw.build(arith.muli, blocks, block).result, rows).result
        padded = self._pad(input, missing, _extra_terms(product))
        panels, terms, width = merge(weight.type.shape, ())
        blocked = build_expand(rw, padded, ((0, 1), (2,)), [blocks, _BLOCK, terms])
        sums = build_collapse(rw, self._multiply(product, blocked, weight), ((0,), (1, 2), (3,)))
        sizes: Mixed = [panels, rows, width]
        box = [0, 0, 0], sizes, [1, 1, 1]
        return build_slice(rw, tensor.extract_slice, [sums], box, sums.type).result

    def _multiply(self, product: Product, input: Value, weight: Value) -> Value:
        """Builds the sums as `[panels, rows, width]`. The rows may run along several axes."""
        op, rw, t = product.view.op, self.rw, self.transposer
        element, start = op.result.type.element, product.start
        if start is None or start.type is not element:
            start = build_constant(rw, (start and splat_of(start)) or number_attr(0, element))
        row_sizes = [t.size(input, axis) for axis in range(input.type.rank - 1)]
        empty = t.empty([t.size(weight, 0), *row_sizes, t.size(weight, 2)], element)
        init = rw.build(linalg.fill, [start], [empty]).result

        panel, *rows, column, term = range(init.type.rank + 1)
        inputs = [(input, [*rows, term]), (weight, [panel, term, column])]
        operands = [*(inputs if product.side else inputs[::-1]), (init, [panel, *rows, column])]
        maps = tuple(AffineMap.select(term + 1, loops) for _, loops in operands)
        defn, attrs = most_specific_op(product.view, maps)
        values, body = [value for value, _ in operands], op.regions[0].clone({})
        return rw.insert(Operation(defn, values, [init.type], attrs, [body], (), op.origin)).result

    def _finish(self, product: Product, matrix: Value) -> Value:
        """Gives the sums their old shape, and adds a start that is not uniform."""
        (init,), rw = product.view.inits, self.rw
        groups = consecutive_groups([len(product.rows), len(product.columns)])
        sizes = [self.transposer.size(init, axis) for axis in range(init.type.rank)]
        result = build_expand(rw, matrix, groups, sizes)
        if product.start:
            return result
        body = Block([init.type.element] * 2)
        Builder(body, rw.origin).build(arith.addf, *body.args)
        return build_elementwise(
            rw, body, result, (init, AffineMap.identity(init.type.rank))
        ).result


def _extra_terms(product: Product) -> int:
    """How many zeros to append to the input's rows, so that they do not evict each other."""
    if any(storage_size(type.element) < 2 for type in product.view.op.operand_types):
        return 0  # Some floats of one byte have no -0.0, or no zero at all.
    size = storage_size(product.input.type.element)
    return 0 if product.count(product.terms) * size % _CACHE_WAY else _CACHE_LINE // size
