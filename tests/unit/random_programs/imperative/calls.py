"""Private functions: called twice, with constants, with overlapping memrefs, or by themselves."""

from typing import NamedTuple

from random_programs.imperative import hazards, views
from random_programs.imperative.writer import OUTSIDE, Index, Scope, Value, declared
from random_programs.writer import braces, commas, typed, types

_MOST_CALLEES = 3


class Callee(NamedTuple):
    """It takes the checksum, an index below 3, an element, a condition and some buffers."""

    name: str
    buffers: list


def _call(w, callee, index, buffers):
    args = [w.scope.checksum, index, w.value(), w.value("i1"), *buffers]
    checksum, result = Value(w.fresh(), "i32"), Value(w.fresh(), w.element)
    signature = f"({types(args)}) -> (i32, {w.element})"
    w.lines.append(f"{checksum}, {result} = func.call {callee.name}({commas(args)}) : {signature}")
    w.scope.checksum = checksum
    w.scope.values.append(result)
    w.observe(result)


def _recur(w, callee, index):
    """The index falls with each call, so the recursion ends."""
    more, before = w.scalar(f"index.cmp ne({index}, {w.fixed(0)})"), w.scope.checksum
    with w.region() as lines:
        _call(w, callee, w.emit_index(f"index.sub {index}, {w.fixed(1)}", 1), callee.buffers)
        lines.append(f"scf.yield {w.scope.checksum} : i32")
    text = f"scf.if {more} -> i32 {braces(lines)} else {{ scf.yield {before} : i32 }}"
    w.scope.checksum = Value(w.scalar(text), "i32")


def _define(w, like):
    buffers = [x._replace(name=w.fresh("arg"), roots=OUTSIDE) for x in like]
    callee, index = Callee(w.symbol("callee"), buffers), Index(w.fresh("arg"), 2, "symbol")
    checksum, *values = (Value(w.fresh("arg"), type) for type in ("i32", w.element, "i1"))
    with w.region(Scope(checksum, values[:], [index], buffers[:])) as lines:
        if len(buffers) == 2 and buffers[0].shape == buffers[1].shape and w.chance(0.8):
            hazards.hazard(w, buffers)
        if w.chance(0.3):
            _recur(w, callee, index)
        w.steps(0, 3)
        lines.append(f"return {typed([w.scope.checksum, w.value()])}")
    signature = f"({declared([checksum, index, *values, *buffers])}) -> (i32, {w.element})"
    attributes = "attributes {no_inline}" * w.chance(0.15)
    w.functions.append(f"func.func private {callee.name}{signature} {attributes} {braces(lines)}")
    w.callees.append(callee)
    return callee


def _arguments(w, callee):
    """Buffers for an earlier function, with None where there is no such buffer in scope."""
    return [
        w.buffer(lambda x, p=p: x.writable and (x.type, x.shape) == (p.type, p.shape))
        for p in callee.buffers
    ]


def call(w):
    if w.scope.in_parallel:
        return
    callee = w.choose(*w.callees) if w.callees and w.chance(0.5) else None
    if not callee or not all(buffers := _arguments(w, callee)):
        if len(w.callees) >= _MOST_CALLEES:
            return
        if w.chance(0.6):
            buffers = hazards.two_names(w)
        else:
            buffers = [views.writable_buffer(w) for _ in range(w.between(0, 2))]
        callee = _define(w, buffers)
    if w.chance(0.92):  # Otherwise it may be dead, with all that only it names.
        _call(w, callee, w.index_below(3), buffers)


def returned_buffer(w):
    """A callee gives back one of its two arguments."""
    (a, b, either), name = views.pair(w), w.symbol("either")
    body = braces([f"%r = arith.select %c, %a, %b : {a.type}", f"return %r : {a.type}"])
    parameters = f"%c: i1, %a: {a.type}, %b: {a.type}"
    w.functions.append(f"func.func private {name}({parameters}) -> {a.type} {body}")
    text = f"func.call {name}({w.value('i1')}, {a}, {b}) : (i1, RESULT, RESULT) -> RESULT"
    w.emit_buffer(text, either)
