"""Branches, and loops of no, one and many trips."""

from random_programs.imperative import accesses, views
from random_programs.imperative.scalars import as_element, condition
from random_programs.imperative.writer import Index, Value, declared
from random_programs.writer import braces, commas, typed, types


def _carried(w):
    """The types that pass in and out of a region: none, or the checksum's and perhaps more."""
    if w.chance(0.3):
        return []
    return ["i32", *w.some([w.element, "i1", f"vector<4x{w.element}>"], 0.3)]


def _give(w, carried):
    return [w.scope.checksum, *map(w.value, carried[1:])] if carried else []


def _take(w, carried):
    """Names the values that arrive, and brings them into scope."""
    values = [Value(w.fresh(), type) for type in carried]
    if values:
        w.scope.checksum, *others = values
        w.scope.values += others
    return values


def _listed(values):
    return typed(values) if values else ""


def _finish(w, carried, text):
    """Writes an op with regions. `ARROW` stands for its result types."""
    results = _take(w, carried)
    text = text.replace("ARROW", f"-> ({commas(carried)})" if carried else "")
    w.lines.append(f"{commas(results)} = {text}" if results else text)
    for result in results[1:]:
        w.observe(result)


def _arm(w, carried, dialect="scf"):
    with w.region() as lines:
        w.steps(0, 3)
        lines.append(f"{dialect}.yield {_listed(_give(w, carried))}")
    return braces(lines)


def _both_arms(w, carried, dialect):
    count = 2 if carried else w.between(1, 2)
    return " else ".join(_arm(w, carried, dialect) for _ in range(count))


def branch(w):
    carried = _carried(w)
    _finish(w, carried, f"scf.if {condition(w)} ARROW {_both_arms(w, carried, 'scf')}")


def affine_branch(w):
    carried, operands = _carried(w), commas(w.index_below(8, affine=True) for _ in range(2))
    tests = w.shuffled(["d0 - d1 >= 0", "d0 - 1 >= 0", "d0 mod 2 == 0", "2 - d0 - d1 >= 0"])
    test = f"affine_set<(d0, d1) : ({commas(tests[: w.between(1, 2)])})>({operands})"
    _finish(w, carried, f"affine.if {test} ARROW {_both_arms(w, carried, 'affine')}")


def switch(w):
    carried = _carried(w)
    arms = f"case {w.between(0, 2)} {_arm(w, carried)} default {_arm(w, carried)}"
    results = f"-> {commas(carried)}" if carried else ""
    _finish(w, carried, f"scf.index_switch {w.index_below(4)} {results} {arms}")


# ---- Loops


def _loop(w, dialect, counter, bounds, body):
    carried = _carried(w)
    inits = _give(w, carried)
    with w.region() as lines:
        w.scope.indices.append(counter)
        bindings = commas(f"{a} = {b}" for a, b in zip(_take(w, carried), inits, strict=True))
        body()
        lines.append(f"{dialect}.yield {_listed(_give(w, carried))}")
    header = f"{dialect}.for {counter} = {bounds}" + f" iter_args({bindings})" * bool(carried)
    _finish(w, carried, f"{header} ARROW {braces(lines)}")


def loop(w):
    start, end = w.index_below(w.choose(1, 1, 3)), w.index_below(5)
    bounds = f"{start} to {end} step {w.fixed(w.choose(1, 1, 2))}"
    _loop(w, "scf", Index(w.fresh("i"), max(end.most - 1, 0)), bounds, w.steps)


def affine_loop(w):
    start, end = w.choose(0, 0, 1), w.choose(4, 3, 2, 1, 0)
    if w.chance(0.25):
        start = f"max affine_map<(d0) -> (d0 - 1, 0)>({w.index_below(4, affine=True)})"
    counter = Index(w.fresh("i"), max(end - 1, 0), "dimension")
    if w.chance(0.35):
        end = f"min affine_map<(d0) -> (d0, {end})>({w.index_below(8, affine=True)})"
    _loop(w, "affine", counter, f"{start} to {end} step {w.choose(1, 1, 2)}", w.steps)


def guarded_loop(w):
    """Its body has work that no trip changes, and that must not be done if there is no trip."""
    trips, x = w.index_below(4), w.buffer(lambda x: x.rank == 1 and x.shape[0] >= 3)
    dividend, one = w.index_below(16), w.fixed(1)
    cell, value = accesses.cell_in(w, views.writable_buffer(w)), w.value()

    def body():
        if w.chance(0.35):
            accesses.write(w, cell, value)
        elif x and w.chance(0.3):
            accesses.read(w, accesses.Cell("memref", x, w.scalar(f"index.sub {trips}, {one}")))
        else:
            op = w.choose("divui", "divsi", "remui", "remsi", "ceildivsi")
            w.observe(w.emit_index(f"arith.{op} {dividend}, {trips} : index", dividend.most))
        w.steps(0, 2)

    _loop(w, "scf", Index(w.fresh("i"), 2), f"{w.fixed(0)} to {trips} step {one}", body)


def changing_loop(w):
    """It carries a flag and an index that start as constants. Later trips take another branch."""
    flag, count = Value(w.fresh(), "i1"), Index(w.fresh(), 3)
    bindings = f"{flag} = {w.scalar('arith.constant true')}, {count} = {w.fixed(0)}"
    bounds = f"{w.fixed(0)} to {w.index_below(4)} step {w.fixed(1)}"
    with w.region() as lines:
        w.scope.values.append(flag)
        w.scope.indices.append(count)
        w.steps(0, 2)
        more = w.scalar(f"index.add {count}, {w.fixed(1)}")
        arms = [f"{{ scf.yield {x} : index }}" for x in w.shuffled([count, more])]
        chosen = w.scalar(f"scf.if {flag} -> index {' else '.join(arms)}")
        lines.append(f"scf.yield {condition(w)}, {chosen} : i1, index")
    results = [Value(w.fresh(), "i1"), Index(w.fresh(), 3)]
    w.lines.append(
        f"{commas(results)} = scf.for {w.fresh('i')} = {bounds} iter_args({bindings})"
        f" -> (i1, index) {braces(lines)}"
    )
    w.observe(results[1])


def swapping_loop(w):
    """Two buffers trade places on each trip."""
    a, b, either = views.pair(w)
    first, second, *results = (either._replace(name=w.fresh()) for _ in range(4))
    bounds = f"{w.fixed(0)} to {w.index_below(4)} step {w.fixed(1)}"
    with w.region() as lines:
        w.scope.buffers += [first, second]
        w.steps()
        lines.append(f"scf.yield {typed([second, first])}")
    w.lines.append(
        f"{commas(results)} = scf.for {w.fresh('i')} = {bounds}"
        f" iter_args({first} = {a}, {second} = {b}) -> ({types(results)}) {braces(lines)}"
    )
    w.scope.buffers += results


def while_loop(w):
    carried, end, zero = _carried(w) or ["i32"], w.index_below(4), w.fixed(0)
    inits, tested, counter = _give(w, carried), Index(w.fresh("i"), 3), Index(w.fresh("i"), 2)
    with w.region() as before:
        arguments = _take(w, carried)
        w.steps(0, 1)
        more = w.scalar(f"index.cmp ult({tested}, {end})")
        before.append(f"scf.condition({more}) {typed([*_give(w, carried), tested])}")
    with w.region() as after:
        w.scope.indices.append(counter)
        label = f"^bb0({declared([*_take(w, carried), counter])}):"
        w.steps()
        following = w.emit_index(f"index.add {counter}, {w.fixed(1)}", 3)
        after.append(f"scf.yield {typed([*_give(w, carried), following])}")
    pairs = zip([*arguments, tested], [*inits, zero], strict=True)
    signature = f"({commas(carried)}, index)"
    w.lines.append(
        f"{commas(_take(w, carried))}, {w.fresh()} ="
        f" scf.while ({commas(f'{a} = {b}' for a, b in pairs)}) : {signature} -> {signature}"
        f" {braces(before)} do {braces(after, label)}"
    )


def nest(w):
    """Loops around nothing but loads, arithmetic and stores, whose trips may depend on another."""
    target = views.writable_buffer(w)
    extents = w.shuffled([*target.shape, w.between(2, 4)])[: w.between(1, 3)]
    counters = [Index(w.fresh("i"), extent - 1, "dimension") for extent in extents]
    with w.region() as lines:
        w.scope.indices, w.scope.cells = counters[:], []
        for _ in range(w.between(1, 2)):
            value = as_element(w, w.choose(*counters)) if w.chance(0.4) else w.value()
            for source in w.some([target, w.buffer(), w.buffer()], 0.6):
                cell = accesses.cell_in(w, source)
                value = w.combine(w.emit(f"{cell.dialect}.load {cell}", w.element), value)
            accesses.write(w, accesses.cell_in(w, target), value)
    for counter in counters:
        lines = [f"affine.for {counter} = 0 to {counter.most + 1} {braces(lines)}"]
    w.lines += lines


def parallel_loop(w):
    """Each trip writes only to its own row of one buffer, and to what it allocates."""
    if not (target := w.buffer(lambda x: x.writable and x.rank)):
        return
    is_affine, trips = w.chance(0.5), w.index_below(target.shape[0] + 1, affine=True)
    counter = Index(w.fresh("i"), max(trips.most - 1, 0), "dimension" * is_affine)
    with w.region() as lines:
        w.hide(target.roots)
        w.scope.buffers = [x._replace(writable=False) for x in w.scope.buffers]
        w.scope.indices.append(counter)
        w.scope.in_parallel = True
        rest = target.shape[1:]
        row = views.window(w, target, [counter] + [0] * len(rest), [1, *rest], [1] * target.rank)
        w.steps()
        accesses.update(w, row)
        part = w.scope.checksum
    if is_affine:
        body = braces([*lines, f"affine.yield {part} : i32"])
        text = f'affine.parallel ({counter}) = (0) to ({trips}) reduce ("addi") -> i32 {body}'
    else:
        a, b, total = (w.fresh() for _ in range(3))
        add = [f"{total} = arith.addi {a}, {b} : i32", f"scf.reduce.return {total} : i32"]
        reduce = f"scf.reduce({part} : i32) {braces(add, f'^bb0({a}: i32, {b}: i32):')}"
        bounds = f"({w.fixed(0)}) to ({trips}) step ({w.fixed(1)}) init ({w.constant(0, 'i32')})"
        text = f"scf.parallel ({counter}) = {bounds} -> i32 {braces([*lines, reduce])}"
    w.observe(Value(w.scalar(text), "i32"))


# ---- Blocks


def _label(w):
    return f"^{w.fresh('bb')[1:]}"


def _diamond(w, carried):
    """One side may go straight to the join."""
    join, test, targets, blocks = _label(w), condition(w), [], []
    for _ in range(2):
        if w.chance(0.3):
            targets.append(f"{join}({typed(_give(w, carried))})")
            continue
        targets.append(_label(w))
        with w.region() as lines:
            w.steps(0, 3)
            lines.append(f"cf.br {join}({typed(_give(w, carried))})")
        blocks += [f"{targets[-1]}:", *lines]
    if w.chance(0.75):
        jump = f"cf.cond_br {test}, {commas(targets)}"
    else:
        number = w.scalar(f"index.castu {w.index_below(3)} : index to i32")
        jump = f"cf.switch {number} : i32, [default: {targets[0]}, 1: {targets[1]}]"
    w.lines += [jump, *blocks, f"{join}({declared(_take(w, carried))}):"]


def _cycle(w, carried):
    head, body, done = _label(w), _label(w), _label(w)
    end, counter = w.index_below(4), Index(w.fresh("i"), 3)
    w.lines.append(f"cf.br {head}({typed([*_give(w, carried), w.fixed(0)])})")
    w.lines.append(f"{head}({declared([*_take(w, carried), counter])}):")
    w.lines.append(f"cf.cond_br {w.scalar(f'index.cmp ult({counter}, {end})')}, {body}, {done}")
    w.scope.indices.append(counter)
    with w.region() as lines:
        w.steps()
        following = w.emit_index(f"index.add {counter}, {w.fixed(1)}", 3)
        lines.append(f"cf.br {head}({typed([*_give(w, carried), following])})")
    w.lines += [f"{body}:", *lines, f"{done}:"]


def blocks(w):
    """A branch or a loop in `cf`: in the function's own region, or else in one made for it."""
    write, carried = w.choose(_diamond, _diamond, _cycle), _carried(w) or ["i32"]
    if not w.scope.depth:
        write(w, carried)
        return
    with w.region() as lines:
        write(w, carried)
        lines.append(f"scf.yield {typed(_give(w, carried))}")
    _finish(w, carried, f"scf.execute_region ARROW {braces(lines)}")
