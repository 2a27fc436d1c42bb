"""Loads and stores, which often come back to a cell, and ops on whole buffers."""

from typing import NamedTuple

from random_programs.imperative import views
from random_programs.imperative.writer import Buffer, Value
from random_programs.kernels import affine_map
from random_programs.writer import braces, commas, tensor_type, typed


class Cell(NamedTuple):
    dialect: str
    buffer: Buffer
    subscripts: str

    def __str__(self):
        return f"{self.buffer}[{self.subscripts}] : {self.buffer.type}"


def _affine_subscript(w, extent):
    index = w.index_below(extent if w.chance(0.8) else 16, affine=True)
    term = f"symbol({index})" if index.role == "symbol" and w.chance(0.5) else index
    if index.most >= extent:
        return f"({term} + {w.index_below(16, affine=True)} * {w.between(1, 3)}) mod {extent}"
    shifted = f"{term} + {w.between(0, extent - 1 - index.most)}"
    return w.choose(term, term, shifted, shifted, f"{extent - 1} - {term}", f"{term} floordiv 2")


def cell_in(w, x):
    """Often at the subscripts of an earlier access, to this buffer or to another."""
    earlier = [cell for cell in w.scope.cells if cell.buffer.shape == x.shape]
    if earlier and w.chance(0.5):
        cell = w.recent(earlier)._replace(buffer=x)
    elif w.chance(0.5):
        cell = Cell("affine", x, commas([_affine_subscript(w, extent) for extent in x.shape]))
    else:
        cell = Cell("memref", x, commas([w.index_below(extent) for extent in x.shape]))
    w.scope.cells.append(cell)
    return cell


def read(w, cell):
    value = w.emit(f"{cell.dialect}.load {cell}", w.element)
    if w.chance(0.85):
        w.observe(value)
    return value


def write(w, cell, value):
    w.lines.append(f"{cell.dialect}.store {value}, {cell}")


def load(w):
    read(w, cell_in(w, views.any_buffer(w)))


def store(w):
    write(w, cell_in(w, views.writable_buffer(w)), w.combine(w.value(), w.value()))


def update(w, x=None):
    """In a loop, the next trip reads what this one stores."""
    cell = cell_in(w, x or views.writable_buffer(w))
    write(w, cell, w.combine(read(w, cell), w.value()))


def atomic(w):
    x = views.writable_buffer(w)
    kind = w.choose("addi", "maxs", "assign", "ori") if w.element == "i32" else "addf"
    at = commas([w.index_below(extent) for extent in x.shape])
    signature = f"({w.element}, {x.type}) -> {w.element}"
    w.observe(w.emit(f"memref.atomic_rmw {kind} {w.value()}, {x}[{at}] : {signature}", w.element))


def copy(w):
    x = views.any_buffer(w)
    target = views.apart_from(w, x, shape=x.shape)
    w.lines.append(f"memref.copy {x}, {target} : {x.type} to {target.type}")


def kernel(w):
    """A linalg.generic that maps, transposes or reduces."""
    x = views.any_buffer(w)
    axes = w.shuffled(range(x.rank))[w.choose(0, 0, 1) :]
    target = views.apart_from(w, x, shape=tuple(x.shape[axis] for axis in axes))
    kinds = commas('"parallel"' if axis in axes else '"reduction"' for axis in range(x.rank))
    maps = commas([affine_map(x.rank, range(x.rank)), affine_map(x.rank, axes)])
    new, old = Value(w.fresh(), w.element), Value(w.fresh(), w.element)
    with w.region() as lines:
        result = w.combine(w.combine(new, w.value()), old if w.chance(0.7) else new)
        lines.append(f"linalg.yield {typed([result])}")
    w.lines.append(
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        f" ins({typed([x])}) outs({typed([target])})"
        f" {braces(lines, f'^bb0({new}: {w.element}, {old}: {w.element}):')}"
    )


def matmul(w):
    if not (a := w.buffer(lambda x: x.rank == 2)):
        return
    if b := w.buffer(lambda x: x.rank == 2 and x.shape[0] == a.shape[1]):
        target = views.apart_from(w, a, b, shape=(a.shape[0], b.shape[1]))
        w.lines.append(f"linalg.matmul ins({typed([a, b])}) outs({typed([target])})")


def through_tensor(w):
    """Takes a copy as a tensor, changes an element, and takes the new tensor's buffer."""
    x = views.any_buffer(w)
    own = Buffer("", x.shape, w.element, frozenset({w.fresh()}), writable=False)
    memory, type = w.scalar(f"memref.alloc() : {own.type}"), tensor_type(x.shape, w.element)
    w.lines.append(f"memref.copy {x}, {memory} : {x.type} to {own.type}")
    flags = w.choose("restrict", "restrict writable")
    old = w.scalar(f"bufferization.to_tensor {memory} {flags} : {own.type} to {type}")
    here, there = (commas([w.index_below(extent) for extent in x.shape]) for _ in range(2))
    new = w.scalar(f"tensor.insert {w.value()} into {old}[{here}] : {type}")
    w.observe(w.emit(f"tensor.extract {w.choose(old, new)}[{there}] : {type}", w.element))
    w.emit_buffer(f"bufferization.to_buffer {new} read_only : {type} to RESULT", own)
