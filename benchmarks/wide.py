"""Generators of programs in which one op, block or region grows, and not only the number of ops.

Each uses the same dialects at every level.
"""

from collections.abc import Callable

T = "tensor<8x8xf32>"
_EMPTY = f"%e = tensor.empty() : {T}\n"


def _copies(text: str, count: int) -> list[str]:
    """In each copy of the text, `$` becomes its position and `$+` the next position."""
    return [text.replace("$+", str(i + 1)).replace("$", str(i)) for i in range(count)]


def _list(item: str, count: int) -> str:
    return ", ".join(_copies(item, count))


def _lines(line: str, count: int) -> str:
    return "".join(_copies(f"{line}\n", count))


def _main(args: str, body: str, results: str, types: str) -> str:
    return f"func.func @main({args}) -> ({types}) {{\n{body}return {results} : {types}\n}}\n"


def _named(result: str, op: str, *inputs: str) -> str:
    ins = f"ins({', '.join(inputs)} : {_list(T, len(inputs))})"
    return f"{result} = linalg.{op} {ins} outs(%e : {T}) -> {T}"


def _generic(inputs: list[str], body: str, yielded: list[str]) -> str:
    """An elementwise op. Its results are `%r#0` and so on, and its body's inputs `%in0`."""
    ins, outs = len(inputs), len(yielded)
    return (
        f"%r:{outs} = linalg.generic {{indexing_maps = [{_list('#all', ins + outs)}],"
        ' iterator_types = ["parallel", "parallel"]}'
        f" ins({', '.join(inputs)} : {_list(T, ins)})"
        f" outs({_list('%e', outs)} : {_list(T, outs)}) {{\n"
        f"^bb0({_list('%in$: f32', ins)}, {_list('%out$: f32', outs)}):\n"
        f"{body}linalg.yield {', '.join(yielded)} : {_list('f32', outs)}\n"
        f"}} -> ({_list(T, outs)})\n"
    )


def carried(count: int) -> str:
    """Each of a loop's carried values feeds the one before it, and only the first is used."""
    types = _list("f32", count)
    body = (
        "%one = arith.constant 1 : index\n%end = arith.constant 4 : index\n"
        f"%r:{count} = scf.for %i = %one to %end step %one"
        f" iter_args({_list('%a$ = %x', count)}) -> ({types}) {{\n"
        f"%a{count} = math.sin %x : f32\n{_lines('%b$ = arith.addf %a$, %a$+ : f32', count)}"
        f"scf.yield {_list('%b$', count)} : {types}\n}}\n"
    )
    return _main("%x: f32", body, "%r#0", "f32")


def operands(count: int) -> str:
    """One op reads many producers."""
    constant = f"%c$ = arith.constant dense<$.5> : {T}"
    producers = _lines(f"{constant}\n{_named('%v$', 'add', '%x', '%c$')}", count)
    sums = "%s0 = math.sin %in0 : f32\n" + _lines("%s$+ = arith.addf %s$, %in$ : f32", count)
    reader = _generic(_copies("%v$", count), sums, [f"%s{count}"])
    return _main(f"%x: {T}", _EMPTY + producers + reader, "%r#0", T)


def results(count: int) -> str:
    """One op has many results, each with a reader of its own."""
    sines = "%s0 = math.sin %in0 : f32\n" + _lines("%s$+ = math.sin %s$ : f32", count)
    body = _EMPTY + _generic(["%x"], sines, _copies("%s$", count))
    body += _lines(_named("%v$", "exp", "%r#$"), count)
    return _main(f"%x: {T}", body, _list("%v$", count), _list(T, count))


def gathers(count: int) -> str:
    """One body extracts an element from each of many producers."""
    producers = _lines(_named("%v$", "exp", "%x$"), count)
    extract = f"%g$ = tensor.extract %v$[%i, %i] : {T}"
    sums = "%i = linalg.index 0 : index\n%s0 = math.sin %in0 : f32\n"
    sums += _lines(f"{extract}\n%s$+ = arith.addf %s$, %g$ : f32", count)
    body = _EMPTY + producers + _generic(["%x0"], sums, [f"%s{count}"])
    return _main(_list(f"%x$: {T}", count), body, "%r#0", T)


def negations(count: int) -> str:
    """A chain of negations with a reader each. Fused, they cancel, and leave many equal results."""
    link = f"{_named('%x$+', 'negf', '%x$')}\n{_named('%v$', 'exp', '%x$+')}"
    return _main(f"%x0: {T}", _EMPTY + _lines(link, count), _list("%v$", count), _list(T, count))


def scalar_chain(count: int) -> str:
    """Sums that gather, and selects that each fold once the constants before them are shared."""
    link = (
        "%n$ = arith.constant 1$ : i32\n%x$+ = arith.addi %x$, %n$ : i32\n"
        "%d$ = arith.subi %k$, %n$ : i32\n%s$ = arith.addi %n$, %d$ : i32\n"
        "%m$ = arith.muli %s$, %s$ : i32\n%z$ = arith.subi %m$, %two : i32\n"
        "%k$+ = arith.select %c, %z$, %two : i32"
    )
    body = "%two = arith.constant 2 : i32\n%k0 = arith.constant 2 : i32\n" + _lines(link, count)
    return _main("%x0: i32, %c: i1", body, f"%x{count}, %k{count}", "i32, i32")


def cases(count: int) -> str:
    """An `scf.index_switch` with many cases."""
    arms = _lines("case $ {\n%c = arith.constant 1$ : index\nscf.yield %c : index\n}", count)
    body = f"%r = scf.index_switch %x -> index\n{arms}default {{\nscf.yield %x : index\n}}\n"
    return _main("%x: index", body, "%r", "index")


def successors(count: int) -> str:
    """A `cf.switch` with many targets, each of which takes an argument."""
    values = _lines("%k$ = arith.constant 1$ : i32\n%v$ = arith.muli %x, %k$ : i32", count)
    edges = _list("$: ^b$(%v$ : i32)", count)
    switch = f"cf.switch %x : i32, [default: ^last(%x : i32), {edges}]\n"
    targets = _lines(
        "^b$(%a$: i32):\n%w$ = arith.xori %a$, %x : i32\ncf.br ^last(%w$ : i32)", count
    )
    return _main("%x: i32", f"{values}{switch}{targets}^last(%r: i32):\n", "%r", "i32")


def nested_loops(depth: int) -> str:
    """Loops of blocks, each inside the one before."""
    heads = "cf.br ^head0\n" + _lines("^head$:\ncf.br ^head$+", depth)
    heads += f"^head{depth}:\ncf.br ^latch{depth}\n"
    latches = _lines("^latch$+:\ncf.cond_br %again, ^head$+, ^latch$", depth)
    again = "%again = arith.cmpf ogt, %x, %x : f32\n"
    return _main("%x: f32", f"{again}{heads}{latches}^latch0:\n", "%x", "f32")


def elements(count: int) -> str:
    """A `tensor.from_elements` whose operands, all but the last, fold one by one."""
    whole = f"tensor<{count + 1}xf32>"
    body = _lines("%k$ = arith.constant $.5 : f32\n%v$ = arith.negf %k$ : f32", count)
    body += f"%r = tensor.from_elements {_list('%v$', count)}, %x : {whole}\n"
    return _main("%x: f32", body, "%r", whole)


def casts(count: int) -> str:
    """Static extents travel from one cast along a chain of ops on tensors and a chain of views."""
    vague, view = "tensor<?x?xf32>", "memref<?xf32, strided<[1], offset: ?>>"
    body = (
        f"%t0 = tensor.cast %x : {T} to {vague}\n%m0 = memref.cast %m : memref<8xf32> to {view}\n"
    )
    body += "%zero = arith.constant 0 : index\n%size = arith.constant 8 : index\n"
    body += _lines(f"%t$+ = linalg.abs ins(%t$ : {vague}) outs(%t$ : {vague}) -> {vague}", count)
    body += _lines(f"%m$+ = memref.subview %m$[%zero] [%size] [1] : {view} to {view}", count)
    body += f"%r = memref.load %m{count}[%zero] : {view}\n"
    return _main(f"%x: {T}, %m: memref<8xf32>", body, f"%t{count}, %r", f"{vague}, f32")


def lanes(count: int) -> str:
    """Extracts from the end of a long chain of inserts, and from a chain of transposes."""
    row, square = f"vector<{count + 1}xf32>", "vector<2x2xf32>"
    body = f"%v0 = vector.broadcast %x : f32 to {row}\n%s0 = arith.negf %x : f32\n"
    body += _lines(f"%v$+ = vector.insert %s0, %v$[$] : f32 into {row}", count)
    body += f"%t0 = vector.from_elements %x, %s0, %x, %x : {square}\n"
    step = (
        f"%t$+ = vector.transpose %t$, [1, 0] : {square} to {square}\n"
        f"%a$ = vector.extract %t$+[0, 1] : f32 from {square}\n"
        f"%b$ = vector.extract %v{count}[$] : f32 from {row}\n"
        "%p$ = arith.mulf %a$, %b$ : f32\n%s$+ = arith.addf %s$, %p$ : f32"
    )
    return _main("%x: f32", body + _lines(step, count), f"%s{count}", "f32")


def _helper(name: str, body: str) -> str:
    return f"func.func private @{name}(%x: i32) -> i32 {{\n{body}\nreturn %r : i32\n}}"


def _call(result: str, callee: str, argument: str = "%x") -> str:
    return f"{result} = func.call @{callee}({argument}) : (i32) -> i32\n"


def _helpers(body: str, count: int, last: str = "%r = arith.muli %x, %x : i32") -> str:
    """Functions `@f0`, `@f1` and so on, of which `@main` calls the first."""
    main = _main("%x: i32", _call("%r", "f0"), "%r", "i32")
    return _lines(_helper("f$", body), count) + _helper(f"f{count}", last) + main


def call_chain(count: int) -> str:
    """Each function calls the next."""
    return _helpers(_call("%y", "f$+") + "%r = arith.muli %y, %x : i32", count)


def call_tree(count: int) -> str:
    """Each function calls the next twice, so that inlining them all would never end."""
    return _helpers(_call("%y", "f$+") + _call("%r", "f$+", "%y"), count)


def call_cycle(count: int) -> str:
    """Each function calls the next and the first, so that all are in one recursive component."""
    return _helpers(_call("%y", "f$+") + _call("%r", "f0", "%y"), count, _call("%r", "f0"))


def branching_calls(count: int) -> str:
    """One block with many calls of a function that has several."""
    branches = "%c = arith.trunci %x : i32 to i1\ncf.cond_br %c, ^odd, ^even\n"
    body = branches + "^odd:\nreturn %x : i32\n^even:\n%r = arith.muli %x, %x : i32"
    calls = _lines(_call("%v$+", "f", "%v$"), count)
    return _helper("f", body) + _main("%v0: i32", calls, f"%v{count}", "i32")


_CELLS = "memref<?xf32>"


def _update(cell: str) -> str:
    """Reads one element twice, and then writes it."""
    loads = "".join(f"%{name}$ = affine.load {cell} : {_CELLS}\n" for name in "ab")
    return f"{loads}%s$ = arith.addf %a$, %b$ : f32\naffine.store %s$, {cell} : {_CELLS}"


def buffers(count: int) -> str:
    """One block, in which many buffers and many elements of one are written and later read."""
    fill = f"%m$ = memref.alloc(%n) : {_CELLS}\naffine.store %x, %m$[0] : {_CELLS}"
    read = f"%v$ = affine.load %m$[0] : {_CELLS}\naffine.store %v$, %out[$] : {_CELLS}"
    body = f"%n = arith.constant {count} : index\n%out = memref.alloc(%n) : {_CELLS}\n"
    body += _lines(fill, count) + _lines(read, count) + _lines(_update("%out[$]"), count)
    return _main("%x: f32", body, "%out", _CELLS)


def deep_nest(count: int) -> str:
    """Loops as deep as may be, each with a load and a product that belong outside them all."""
    depth = min(count // 6 + 1, 900)
    level = (
        f"affine.for %i$ = 0 to 1 {{\n%v$ = affine.load %in[0] : {_CELLS}\n"
        f"%w$ = arith.mulf %v$, %x : f32\naffine.store %w$, %out[%i$] : {_CELLS}"
    )
    body = "%n = arith.constant 1 : index\n"
    for name in ("%in", "%out"):
        body += f"{name} = memref.alloc(%n) : {_CELLS}\naffine.store %x, {name}[0] : {_CELLS}\n"
    return _main("%x: f32", body + _lines(level, depth) + "}\n" * depth, "%out", _CELLS)


def block_loops(count: int) -> str:
    """Loops of blocks, one after another. Each reads an element that none of them writes."""
    loop = (
        f"cf.br ^loop$\n^loop$:\n%v$ = affine.load %m[0] : {_CELLS}\n{_update('%m[1]')}\n"
        "%again$ = arith.cmpf ogt, %v$, %x : f32\ncf.cond_br %again$, ^loop$, ^after$\n^after$:"
    )
    body = f"%n = arith.constant 2 : index\n%m = memref.alloc(%n) : {_CELLS}\n"
    body += _lines(f"affine.store %x, %m[$] : {_CELLS}", 2) + _lines(loop, count)
    return _main("%x: f32", body, "%m", _CELLS)


_BOUNDS = "%lo = arith.constant 1 : index\n%hi = arith.constant 4 : index\n"


def carried_constants(count: int) -> str:
    """A row of loops, each of which carries a constant that the one before it gave."""
    loop = (
        "%k$+, %v$+ = scf.for %i$ = %lo to %hi step %lo iter_args(%a$ = %k$, %b$ = %v$)"
        " -> (f32, f32) {\n%s$ = arith.addf %a$, %b$ : f32\nscf.yield %a$, %s$ : f32, f32\n}"
    )
    body = f"{_BOUNDS}%k0 = arith.constant 2.0 : f32\n{_lines(loop, count)}"
    return _main("%v0: f32", body, f"%v{count}", "f32")


def shifted_constants(count: int) -> str:
    """One loop, in which each carried value is constant only once the one before it is."""
    types = _list("i32", count)
    body = (
        f"{_BOUNDS}%k = arith.constant 1 : i32\n%r:{count} = scf.for %i = %lo to %hi step %lo"
        f" iter_args({_list('%a$+ = %k', count)}) -> ({types}) {{\n%a0 = arith.constant 1 : i32\n"
        f"{_lines('%b$ = arith.muli %a$, %a$ : i32', count)}"
        f"scf.yield {_list('%b$', count)} : {types}\n}}\n"
    )
    return _main("", body, f"%r#{count - 1}", "i32")


def affine_chain(count: int) -> str:
    """Each index is a map of the one before it, and every one is used."""
    link = "%i$+ = affine.apply affine_map<(d0) -> ((d0 * 3 + 1) mod 1000 + d0 floordiv 2)>(%i$)"
    body = _lines(link + "\n%s$+ = arith.addi %s$, %i$+ : index", count)
    return _main("%i0: index, %s0: index", body, f"%s{count}", "index")


def ifs(count: int) -> str:
    """A row of branches on one condition, each of which uses the one before it."""
    branch = (
        "%v$+ = scf.if %c -> f32 {\n%s$ = math.sin %v$ : f32\nscf.yield %s$ : f32\n}"
        " else {\nscf.yield %v$ : f32\n}"
    )
    return _main("%c: i1, %v0: f32", _lines(branch, count), f"%v{count}", "f32")


def regions(count: int) -> str:
    """A row of regions of several blocks, some of which only branch on."""
    region = (
        "%v$+ = scf.execute_region -> f32 {\ncf.cond_br %c, ^a, ^b\n^a:\n%s$ = math.sin %v$ : f32\n"
        "scf.yield %s$ : f32\n^b:\nscf.yield %v$ : f32\n}"
    )
    return _main("%c: i1, %v0: f32", _lines(region, count), f"%v{count}", "f32")


def invariant_chain(count: int) -> str:
    """A loop that may not run, around a chain of tensors that may all share one buffer."""
    body = (
        "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"
        "%n = arith.select %p, %c1, %c0 : index\n"
        f"%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %v0) -> {T} {{\n"
    )
    body += _lines(f"%v$+ = arith.select %p, %v$, %v0 : {T}", count)
    body += f"%sum = arith.addf %s, %v{count} : {T}\nscf.yield %sum : {T}\n}}\n"
    return _main(f"%v0: {T}, %p: i1", body, "%r", T)


def _product(result: str, input: str, weight: str) -> str:
    """Its weights are a splat of the given number."""
    ins = f"ins({input}, {result}w : {T}, {T})"
    return (
        f"{result}w = arith.constant dense<{weight}> : {T}\n"
        f"{result} = linalg.matmul {ins} outs(%zeros : {T}) -> {T}"
    )


_ZEROS = f"{_EMPTY}%zeros = arith.constant dense<0.0> : {T}\n"


def norms(count: int) -> str:
    """A product is followed by a long chain of scales, and that by many scaled products."""
    start = f"{_ZEROS}%c = arith.constant dense<-1.0> : {T}\n{_product('%a0', '%x', '0.5')}\n"
    chain = _lines(_named("%a$+", "mul", "%a$", "%c"), count)
    layer = f"{_product('%p$', '%b$', '0.125')}\n{_named('%b$+', 'mul', '%p$', '%c')}"
    layers = f"%b0 = math.sin %a{count} : {T}\n{_lines(layer, count)}"
    return _main(f"%x: {T}", start + chain + layers, f"%b{count}", T)


def heads(count: int) -> str:
    """Many products with constant weights share one input."""
    head = f"{_product('%p$', '%x', '$.5')}\n{_named('%s$+', 'add', '%s$', '%p$')}"
    body = f"{_ZEROS}%s0 = math.sin %x : {T}\n{_lines(head, count)}"
    return _main(f"%x: {T}", body, f"%s{count}", T)


def half_layers(count: int) -> str:
    """A chain of products that read f16, and share one weight."""
    half, wide = "tensor<4x4xf16>", "tensor<4x4xf32>"
    layer = (
        f"%h$ = arith.truncf %x$ : {wide} to {half}\n"
        f"%x$+ = linalg.matmul ins(%h$, %w : {half}, {half}) outs(%zeros : {wide}) -> {wide}"
    )
    body = (
        f"%w = arith.constant dense<{[[0.5, 0.25, 0.125, 0.125]] * 4}> : {half}\n"
        f"%zeros = arith.constant dense<0.0> : {wide}\n"
    )
    return _main(f"%x0: {wide}", body + _lines(layer, count), f"%x{count}", wide)


def convolutions(count: int) -> str:
    """Residual layers that share their filter, their start and one image, of a dynamic batch."""
    image, padded, filter = "tensor<?x4x8xf32>", "tensor<?x4x10xf32>", "tensor<4x4x3xf32>"
    layer = (
        f"%p$ = tensor.pad %x$ low[0, 0, 1] high[0, 0, 1] {{ ^bb0({_list('%i$: index', 3)}):"
        f" tensor.yield %zero : f32 }} : {image} to {padded}\n"
        f"%y$ = linalg.conv_1d_ncw_fcw ins(%p$, %w : {padded}, {filter})"
        f" outs(%start : {image}) -> {image}\n"
        f"%x$+ = linalg.add ins(%y$, %x0 : {image}, {image}) outs(%y$ : {image}) -> {image}"
    )
    body = (
        "%zero = arith.constant 0.0 : f32\n"
        f"%start = linalg.fill ins(%zero : f32) outs(%x0 : {image}) -> {image}\n"
    )
    return _main(f"%x0: {image}, %w: {filter}", body + _lines(layer, count), f"%x{count}", image)


def weights(count: int) -> str:
    """Each of many slices of one weight goes into a chain of constants, and is also read."""
    rows, whole = ", ".join(_copies("$.0, 1.0", 32 * count)), f"tensor<{64 * count}xf32>"
    lines = [f"%w = arith.constant dense<[{rows}]> : {whole}", "%s0 = math.sin %x : tensor<64xf32>"]
    lines.append("%c0 = arith.constant dense<1.0> : tensor<64xf32>")
    for i in range(count):
        lines += [
            f"%w{i} = tensor.extract_slice %w[{64 * i}] [64] [1] : {whole} to tensor<64xf32>",
            f"%c{i + 1} = arith.addf %c{i}, %w{i} : tensor<64xf32>",
            f"%s{i + 1} = arith.mulf %s{i}, %w{i} : tensor<64xf32>",
        ]
    body, results = "\n".join([*lines, ""]), f"%s{count}, %c{count}"
    return _main("%x: tensor<64xf32>", body, results, _list("tensor<64xf32>", 2))


def activations(count: int) -> str:
    """Buffers of many sizes, as in training: half of them are kept until the way back."""
    types = [f"memref<{1 + i * 37 % 101}xf32>" for i in range(count)]
    made = [
        f"%m{i} = memref.alloc() : {type}\nlinalg.fill ins(%x : f32) outs(%m{i} : {type})\n"
        for i, type in enumerate(types)
    ]
    read = [f"%v{i} = memref.load %m{i}[%c0] : {type}\n" for i, type in enumerate(types)]
    forward = "".join(made[i] + read[i - 1] * (i % 2) for i in range(count))
    body = f"%c0 = arith.constant 0 : index\n{forward}{''.join(reversed(read[1::2]))}"
    return _main("%x: f32", body, "%x", "f32")


def merged_buffers(count: int) -> str:
    """Each branch gives a new buffer or the one before, so the last may be any of them."""
    type = "memref<?xf32>"
    branch = (
        f"%m$+ = scf.if %p -> {type} {{\nscf.yield %m$ : {type}\n}} else {{\n"
        f"%new = bufferization.clone %m$ : {type} to {type}\nscf.yield %new : {type}\n}}"
    )
    return _main(f"%p: i1, %m0: {type}", _lines(branch, count), f"%m{count}", type)


GENERATORS: dict[str, Callable[[int], str]] = {
    generator.__name__: generator
    for generator in (
        carried,
        weights,
        operands,
        results,
        gathers,
        negations,
        scalar_chain,
        cases,
        successors,
        nested_loops,
        elements,
        buffers,
        deep_nest,
        block_loops,
        invariant_chain,
        casts,
        lanes,
        norms,
        heads,
        call_chain,
        call_tree,
        call_cycle,
        branching_calls,
        carried_constants,
        shifted_constants,
        affine_chain,
        ifs,
        regions,
        convolutions,
        activations,
        merged_buffers,
        half_layers,
    )
}
