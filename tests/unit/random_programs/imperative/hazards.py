"""Two accesses to one cell, and between them a write to it that is easy to overlook."""

from random_programs.imperative import accesses, views
from random_programs.imperative.scalars import condition
from random_programs.imperative.writer import Value, declared
from random_programs.writer import braces, commas, typed, types


def _same(w, x):
    return x


def _whole_window(w, x):
    return views.window(w, x, [0] * x.rank, x.shape, [1] * x.rank) if x.rank else x


def _selected(w, x):
    other = views.apart_from(w, shape=x.shape)
    a, b, either = views.of_one_type(w, *w.shuffled([x, other]))
    return w.emit_buffer(f"arith.select {condition(w)}, {a}, {b} : RESULT", either)


def _any_alias(w, x):
    return w.buffer(lambda y: y.writable and y.shape == x.shape and y.roots & x.roots)


def two_names(w):
    """Two memrefs that are likely to have the same element at the same subscripts."""
    variables = [x for x in w.globals if x.writable and not w.scope.in_parallel]
    if variables and w.chance(0.4):
        variable = w.choose(*variables)
        return views.handle(w, variable), views.handle(w, variable)
    x = views.writable_buffer(w)
    alias = w.choose(_same, _any_alias, _whole_window, _selected, _selected, views.with_any_layout)
    return w.shuffled([x, alias(w, x)])


def _overwrite(w, cell):
    """The cell itself, some cell of its buffer, or all of them."""
    if cell.buffer.rank and w.chance(0.1):
        w.lines.append(f"linalg.fill ins({typed([w.value()])}) outs({typed([cell.buffer])})")
        return
    cell = accesses.cell_in(w, cell.buffer) if w.chance(0.2) else cell
    accesses.write(w, cell, w.combine(w.value(), w.value()))


def _overwrite_in_region(w, cell):
    if w.chance(0.6):
        header = f"scf.if {condition(w)}"
    else:
        header = f"scf.for {w.fresh('i')} = {w.fixed(0)} to {w.index_below(3)} step {w.fixed(1)}"
    with w.region() as lines:
        _overwrite(w, cell)
    w.lines.append(f"{header} {braces(lines)}")


def _overwrite_in_callee(w, cell):
    name, args = w.symbol("fill"), [w.combine(w.value(), w.value()), cell.buffer]
    value, buffer = Value("%value", w.element), Value("%buffer", cell.buffer.type)
    fill = f"linalg.fill ins({typed([value])}) outs({typed([buffer])})"
    w.functions.append(
        f"func.func private {name}({declared([value, buffer])}) {braces([fill, 'return'])}"
    )
    w.lines.append(f"func.call {name}({commas(args)}) : ({types(args)}) -> ()")


def _do_anything(w, cell):
    with w.region() as lines:  # Its own scope keeps it from freeing the cell.
        w.steps(1, 2)
    w.lines += lines


def _access(w, cell, chance_to_read):
    if w.chance(chance_to_read):
        accesses.read(w, cell)
    else:
        accesses.write(w, cell, w.value())


def hazard(w, names=None):
    first, second = names or two_names(w)
    cell = accesses.cell_in(w, first)
    _access(w, cell, 0.65)
    between = w.choose(*[_overwrite] * 4, _overwrite_in_region, _overwrite_in_callee, _do_anything)
    between(w, cell._replace(buffer=second))
    _access(w, cell, 0.9)
