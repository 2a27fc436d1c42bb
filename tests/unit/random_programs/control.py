"""Loops, branches and repeated ops, which both levels have."""

from random_programs.writer import ONE, ZERO, Extent, braces, commas, typed, types

_MOST_DEPTH = 2


def repeat(w, x):
    """An earlier op again, to the letter."""
    if texts := [text for text in w.remembered if isinstance(text, str)]:
        text = w.choose(*reversed(texts))
        w.emit_many(text, w.remembered[text])


def _body(w, like):
    """Some steps, and then tensors of these types to hand on."""
    for _ in range(w.between(0, 3)):
        w.step()
    return [w.tensor_of(x.shape, x.element) for x in like]


def _values(w, x):
    return [x, *(w.choose(*w.visible) for _ in range(w.choose(0, 0, 1, 2)))]


def _trips(w):
    if w.chance(0.5):
        return w.scalar_argument("index", (2, 0, 3))
    return w.constant(w.choose(2, 1, 0, 3), "index")


def branch(w, x):
    if w.depth == _MOST_DEPTH:
        return
    constant = w.scalar(f"arith.constant {w.choose('true', 'false')}") if w.chance(0.2) else None
    condition = constant or w.scalar_argument("i1", w.choose((1, 0, 1), (0, 1, 1)))
    like, sides = _values(w, x), []
    for _ in range(2):
        with w.region() as lines:
            w.visible.append(x)
            lines.append(f"scf.yield {typed(_body(w, like))}")
        sides.append(braces(lines))
    w.emit_many(f"scf.if {condition} -> (RESULT) {' else '.join(sides)}", like)


def switch(w, x):
    """A choice by number, or between blocks."""
    if w.depth == _MOST_DEPTH:
        return
    like, arms = _values(w, x), []
    for _ in range(2):
        with w.region() as lines:
            lines.append(f"scf.yield {typed(_body(w, like))}")
        arms.append(lines)
    if w.chance(0.5):
        cases = f"case 2 {braces(arms[0])} default {braces(arms[1])}"
        w.emit_many(f"scf.index_switch {_trips(w)} -> RESULT {cases}", like)
    else:
        jump = f"cf.cond_br {w.scalar_argument('i1', (0, 1, 0))}, ^first, ^second"
        blocks = braces([jump, "^first:", *arms[0], "^second:", *arms[1]])
        w.emit_many(f"scf.execute_region -> (RESULT) {blocks}", like)


def call(w, x):
    """Of a function that gives back its argument, so the two share a buffer."""
    name = f"@same{len(w.functions)}"
    body = f"{{ return %x : {x.type} }}"
    w.functions.append(f"func.func private {name}(%x: {x.type}) -> {x.type} {body}")
    w.emit(f"func.call {name}({x}) : ({x.type}) -> RESULT", x.shape, x.element)


def _carry(w, inits):
    """The loop's names for its values, and the text that binds them."""
    carried = [x._replace(name=w.fresh("carried")) for x in inits]
    return carried, commas(f"{a} = {b}" for a, b in zip(carried, inits, strict=True))


def loop(w, x):
    if w.depth == _MOST_DEPTH:
        return
    inits, index = _values(w, x), w.fresh("i")
    carried, bindings = _carry(w, inits)
    start, end, step = w.constant(0, "index"), _trips(w), w.constant(1, "index")
    with w.region() as lines:
        w.visible += reversed(carried)
        results = _body(w, carried)
    if w.chance(0.75):
        body = braces([*lines, f"scf.yield {typed(results)}"])
        header = f"scf.for {index} = {start} to {end} step {step} iter_args({bindings})"
        w.emit_many(f"{header} -> (RESULT) {body}", inits)
    else:
        _while_loop(w, inits, carried, (index, start, end, step), lines, results)


def _while_loop(w, inits, carried, counter, lines, results):
    index, start, end, step = counter
    tested, bindings = _carry(w, inits)
    signature, count, more, after = f"index, {types(inits)}", *(w.fresh("n") for _ in range(3))
    test = [
        f"{more} = arith.cmpi slt, {count}, {end} : index",
        f"scf.condition({more}) {count}, {commas(tested)} : {signature}",
    ]
    body = [
        *lines,
        f"{after} = arith.addi {index}, {step} : index",
        f"scf.yield {after}, {commas(results)} : {signature}",
    ]
    label = f"^bb0({index}: index, {commas(f'{x}: {x.type}' for x in carried)}):"
    outputs = [x._replace(name=w.fresh()) for x in inits]
    w.lines.append(
        f"{w.fresh()}, {commas(outputs)} = scf.while ({count} = {start}, {bindings})"
        f" : ({signature}) -> ({signature}) {braces(test)} do {braces(body, label)}"
    )
    w.visible += outputs


def tiled(w, x):
    """A loop that updates a tensor row by row, in order or in parallel."""
    if w.depth == _MOST_DEPTH or not x.rank or ZERO in x.shape:
        return
    (whole,), binding = _carry(w, [x])
    index, rows, shape = w.fresh("i"), w.size(x.shape[0]), [ONE, *x.shape[1:]]
    rest = x.rank - 1
    sizes = commas([w.size(Extent.of(extent)) for extent in shape])
    where = f"[{commas([index] + [0] * rest)}] [{sizes}] [{commas([1] * x.rank)}]"
    with w.region() as lines:
        source = w.choose(whole, w.tensor_of(x.shape, x.element))
        row = w.emit(f"tensor.extract_slice {source}{where} : {x.type} to RESULT", shape, x.element)
        (row,) = _body(w, [row])
    insertion = f"insert_slice {row} into {whole}{where} : {row.type} into {x.type}"
    if w.chance(0.4):
        body = braces([*lines, f"scf.forall.in_parallel {{ tensor.parallel_{insertion} }}"])
        w.emit_many(
            f"scf.forall ({index}) in ({rows}) shared_outs({binding}) -> (RESULT) {body}", [x]
        )
        return
    end = rows if x.shape[0].dynamic else w.constant(rows, "index")
    bounds = f"{w.constant(0, 'index')} to {end} step {w.constant(1, 'index')}"
    updated = w.fresh()
    body = braces([*lines, f"{updated} = tensor.{insertion}", f"scf.yield {updated} : {x.type}"])
    w.emit_many(f"scf.for {index} = {bounds} iter_args({binding}) -> (RESULT) {body}", [x])
