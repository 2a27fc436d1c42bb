"""The arrangements of affine, scf and cf ops that canonicalize looks for, and near misses."""

from random_programs.imperative.scalars import condition
from random_programs.imperative.writer import Value
from random_programs.writer import braces, commas


def _record(w, value):
    w.observe(Value(str(value), "index"))


def _tally(w):
    """Gives a memref that `_count` writes to, in which the order of the writes shows."""
    tally = w.scalar("memref.alloca() : memref<index>")
    w.lines.append(f"memref.store {w.fixed(1)}, {tally}[] : memref<index>")
    return tally


def _count(w, tally, value):
    old = w.scalar(f"memref.load {tally}[] : memref<index>")
    scaled = w.scalar(f"index.mul {old}, {w.fixed(7)}")
    new = w.scalar(f"index.add {scaled}, {value}")
    w.lines.append(f"memref.store {new}, {tally}[] : memref<index>")


def _record_tally(w, tally):
    _record(w, w.scalar(f"memref.load {tally}[] : memref<index>"))


# ---- Affine maps


def _expression(w, depth):
    """It is often negative. The symbol must be positive."""
    if not depth:
        return w.choose("d0", "d0", "d1", "d1", "s0", w.between(-5, 5))
    x = _expression(w, depth - 1)
    if w.chance(0.4):
        return f"({x} {w.choose('+', '-')} {_expression(w, w.between(0, depth - 1))})"
    return f"({x} {w.choose('*', '*', 'mod', 'floordiv', 'ceildiv')} {w.choose(2, 3, 4, 8, 's0')})"


def composed_maps(w):
    """Maps and sets on the results of other maps, in a loop whose bounds tell about its counter."""
    tally, counter = _tally(w), w.fresh("i")
    size = w.scalar(f"index.add {w.index_below(4, affine=True)}, {w.fixed(1)}")
    symbol = size if not w.scope.depth else w.fixed(w.between(1, 4))
    dims = [counter, w.index_below(8, affine=True)]

    def applied(attribute):
        return f"{attribute}({w.recent(dims)}, {w.choose(*dims)})[{symbol}]"

    def map_of(count):
        results = commas(_expression(w, w.between(0, 3)) for _ in range(count))
        return applied(f"affine_map<(d0, d1)[s0] -> ({results})>")

    with w.region() as lines:
        for _ in range(w.between(1, 3)):
            dims.append(w.scalar(f"affine.apply {map_of(1)}"))
        _count(w, tally, dims[-1])
        _count(w, tally, w.scalar(f"affine.{w.choose('min', 'max')} {map_of(w.between(2, 3))}"))
        with w.region() as arm:
            _count(w, tally, counter)
        test = f"{_expression(w, w.between(0, 2))} {w.choose('>=', '>=', '==')} 0"
        lines.append(f"affine.if {applied(f'affine_set<(d0, d1)[s0] : ({test})>')} {braces(arm)}")
    start, step = w.choose(0, 0, 4, -4, -3, 1), w.choose(1, 1, 2, 4)
    bounds = f"{start} to {start + w.between(0, 3 * step)} step {step}"
    w.lines.append(f"affine.for {counter} = {bounds} {braces(lines)}")
    _record_tally(w, tally)


def digits(w):
    """An index is split, some of its digits are joined, and the result is split again."""

    def basis(sizes):
        spelled = [w.fixed(size) if w.chance(0.2) else size for size in sizes]
        return f"({commas(spelled[w.between(0, 1) :])})"

    def split(index, sizes):
        parts = [w.fresh() for _ in sizes]
        op = f"affine.delinearize_index {index} into {basis(sizes)}"
        w.lines.append(f"{commas(parts)} = {op} : {commas('index' for _ in sizes)}")
        _record(w, w.choose(*parts))
        return parts

    scaled = w.scalar(f"index.mul {w.index_below(16)}, {w.fixed(13)}")
    sizes = [w.choose(1, 2, 3, 4, 6) for _ in range(w.between(2, 4))]
    parts = split(w.scalar(f"index.sub {scaled}, {w.fixed(w.choose(0, 20))}"), sizes)
    start = w.between(0, len(sizes) - 2)
    pairs = list(zip(parts, sizes, strict=True))[start : w.between(start + 2, len(sizes))]
    if w.chance(0.4):
        pairs.insert(w.between(0, len(pairs)), (w.fixed(0), w.choose(1, 5)))
    # Only the digits after the first are sure to lie inside their basis.
    promise = "disjoint" if start and w.chance(0.7) else ""
    parts, sizes = zip(*pairs, strict=True)
    whole = w.scalar(
        f"affine.linearize_index {promise} [{commas(parts)}] by {basis(sizes)} : index"
    )
    _record(w, whole)
    if w.chance(0.5):
        split(whole, [100, *w.choose(sizes[-1:], (2, 3), (2, 2))])


# ---- Branches


def _arm(w, tally, given=None):
    with w.region() as lines:
        if w.chance(0.7):
            _count(w, tally, w.index_below(8))
            w.steps(0, 1)
        if given:
            lines.append(f"scf.yield {w.recent(given)} : index")
    return braces(lines)


def adjacent_branches(w):
    """Each tests one condition or a negation of it, and may pass on an earlier one's result."""
    tally, true, tests = _tally(w), w.scalar("arith.constant true"), [condition(w)]
    for _ in range(2):
        tests.append(w.scalar(f"arith.xori {w.choose(*tests)}, {true} : i1"))
    given = [w.index_below(8), w.index_below(8)]
    for _ in range(w.between(2, 4)):
        if w.chance(0.4):
            arms = f"{_arm(w, tally, given)} else {_arm(w, tally, given)}"
            given.append(w.scalar(f"scf.if {w.choose(*tests)} -> index {arms}"))
        else:
            arms = " else ".join(_arm(w, tally) for _ in range(w.choose(1, 1, 2)))
            w.lines.append(f"scf.if {w.choose(*tests)} {arms}")
    _record(w, given[-1])
    _record_tally(w, tally)


def nested_branches(w):
    """The two ways that skip the inner arm may or may not give the same value."""
    tally, outer, inner = _tally(w), condition(w), condition(w)
    given, result = [w.index_below(8), w.index_below(8)], w.fresh()
    first, second = (f"else {{ scf.yield {w.choose(*given)} : index }}" for _ in range(2))
    nested = f"{result} = scf.if {inner} -> index {_arm(w, tally, given)} {first}"
    body = braces([nested, f"scf.yield {result} : index"])
    _record(w, w.scalar(f"scf.if {outer} -> index {body} {second}"))
    _record_tally(w, tally)


def jumps(w):
    """Blocks that branch forwards on the same few values. Many are empty, or alike."""
    tally, tests = _tally(w), [condition(w), condition(w)]
    flag = w.scalar(f"index.castu {w.index_below(4)} : index to i32")
    given = [w.index_below(8), w.index_below(8)]
    labels = [f"^{w.fresh('bb')[1:]}" for _ in range(w.between(2, 5))]
    with w.region() as lines:
        values = given
        for position, label in enumerate(labels):
            targets = [
                f"{w.choose(*labels[position:])}({w.choose(*values)} : index)" for _ in range(3)
            ]
            cases = zip(["default", *w.shuffled([0, 1, 2])], targets, strict=False)
            jump = w.choose(
                f"cf.br {targets[0]}",
                f"cf.cond_br {w.choose(*tests)}, {commas(targets[:2])}",
                f"cf.switch {flag} : i32, [{commas(f'{case}: {to}' for case, to in cases)}]",
            )
            values = [*given, argument := w.fresh()]
            lines += [jump, f"{label}({argument}: index):"]
            if w.chance(0.5):
                _count(w, tally, w.choose(*values))
        lines.append(f"scf.yield {argument} : index")
    _record(w, w.scalar(f"scf.execute_region -> index {braces(lines)}"))
    _record_tally(w, tally)


# ---- Loops


def testing_loop(w):
    """An `scf.while` whose body compares again what its condition has compared."""
    tally, start, end = _tally(w), w.index_below(4), w.index_below(5)
    x, y, more = w.fresh(), w.fresh(), w.fresh()
    order = w.shuffled([0, 1])
    passed, received = commas([x, y][i] for i in order), [w.fresh(), w.fresh()]
    before = [
        f"{more} = arith.cmpi slt, {x}, {y} : index",
        f"scf.condition({more}) {passed} : index, index",
    ]
    with w.region() as after:
        predicate, operands = w.choose("slt", "sge", "sgt", "eq"), commas(w.shuffled(received))
        again = w.scalar(f"arith.cmpi {predicate}, {operands} : index")
        _count(w, tally, w.scalar(f"arith.index_castui {again} : i1 to index"))
        following = w.scalar(f"index.add {received[0]}, {w.fixed(1)}")
        after.append(f"scf.yield {following}, {received[1]} : index, index")
    label = f"^bb0({commas(f'{received[i]}: index' for i in order)}):"
    results = [w.fresh(), w.fresh()]
    w.lines.append(
        f"{commas(results)} = scf.while ({x} = {start}, {y} = {end})"
        f" : (index, index) -> (index, index) {braces(before)} do {braces(after, label)}"
    )
    _record(w, w.choose(*results))
    _record_tally(w, tally)


def grid(w):
    """Nested `scf.parallel` ops with short axes. Each point writes to an element of its own."""
    type = "memref<3x3x3xindex>"
    marks, counters = w.scalar(f"memref.alloca() : {type}"), [w.fresh("i") for _ in range(3)]
    w.lines.append(f"linalg.fill ins({w.fixed(0)} : index) outs({marks} : {type})")
    lines = [f"memref.store {w.choose(*counters)}, {marks}[{commas(counters)}] : {type}"]
    cut = w.between(1, 2)
    for axes in (counters[cut:], counters[:cut]):
        starts = commas(w.fixed(w.choose(0, 1, 1)) for _ in axes)
        ends = commas(w.choose(w.fixed(2), w.fixed(3), w.index_below(4)) for _ in axes)
        steps = commas(w.fixed(w.choose(1, 1, 2)) for _ in axes)
        header = f"scf.parallel ({commas(axes)}) = ({starts}) to ({ends}) step ({steps})"
        lines = [f"{header} {braces(lines)}"]
    w.lines += lines
    for _ in range(3):
        place = commas(w.fixed(w.choose(0, 1, 1, 2)) for _ in counters)
        _record(w, w.scalar(f"memref.load {marks}[{place}] : {type}"))
