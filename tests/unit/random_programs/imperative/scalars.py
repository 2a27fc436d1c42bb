"""Arithmetic, conditions, and indices whose range is known."""

from random_programs.imperative.writer import Value


def arithmetic(w):
    result = w.combine(w.value(), w.value())
    if w.chance(0.25):
        text = f"arith.select {w.value('i1')}, {result}, {w.value()} : {w.element}"
        result = w.emit(text, w.element)
    if w.chance(0.5):
        w.observe(result)


def condition(w):
    if w.chance(0.4):
        return w.value("i1")
    if w.chance(0.5):
        compare = w.choose("eq", "ne", "slt", "ule", "sge")
        return w.emit(f"index.cmp {compare}({w.index_below(8)}, {w.index_below(4)})", "i1")
    compare = w.choose("cmpi slt", "cmpi eq", "cmpi uge") if w.element == "i32" else "cmpf olt"
    return w.emit(f"arith.{compare}, {w.value()}, {w.value()} : {w.element}", "i1")


def as_element(w, index):
    integer = Value(w.scalar(f"index.casts {index} : index to i32"), "i32")
    if w.element == "f32":
        return w.emit(f"arith.sitofp {integer} : i32 to f32", "f32")
    w.scope.values.append(integer)
    return integer


def index_arithmetic(w):
    a, b, divisor = w.index_below(16), w.index_below(8), w.between(1, 3)
    larger, smaller, total = max(a.most, b.most), min(a.most, b.most), a.most + b.most
    op, right, most = w.choose(
        ("add", b, total),
        ("mul", b, a.most * b.most),
        (w.choose("maxs", "maxu"), b, larger),
        (w.choose("mins", "minu", "and"), b, smaller),
        (w.choose("or", "xor"), b, total),
        (w.choose("divs", "divu", "ceildivs", "ceildivu", "floordivs", "shru"), None, a.most),
        (w.choose("rems", "remu"), None, divisor - 1),
        ("shl", None, a.most << divisor),
    )
    result = w.emit_index(f"index.{op} {a}, {right or w.fixed(divisor)}", most)
    w.observe(as_element(w, result) if w.chance(0.5) else result)


def affine_arithmetic(w):
    """The dividends may be negative, where floordiv and mod differ from C's."""
    a, b, n = w.index_below(16, affine=True), w.index_below(8, affine=True), w.between(2, 4)
    mixed = f"(d0 * {w.choose(1, 2, -1)} - d1 + {w.between(0, 2)})"
    if w.chance(0.5):
        text = f"affine.apply affine_map<(d0, d1) -> ({mixed} mod {n})>({a}, {b})"
        w.observe(w.emit_index(text, n - 1, "dimension"))
    elif w.chance(0.6):
        results = f"{mixed} {w.choose('floordiv', 'ceildiv')} {n}, d1 - 1"
        text = f"affine.{w.choose('min', 'max')} affine_map<(d0, d1) -> ({results})>({a}, {b})"
        w.observe(Value(w.scalar(text), "index"))
    else:
        high, low = w.fresh(), w.fresh()
        w.lines.append(f"{high}, {low} = affine.delinearize_index {a} into (8, {n}) : index, index")
        digits = w.choose(f"[{high}, {low}] by (8, {n})", f"[{low}, {high}] by ({n}, 8)")
        w.observe(w.emit_index(f"affine.linearize_index disjoint {digits} : index", 8 * n - 1))
