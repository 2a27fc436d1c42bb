"""The scalar ops inside a linalg op."""

from random_programs.writer import braces, commas

_FLOAT_UNARY = ["arith.negf", "math.tanh", "math.absf", "math.exp", "math.erf"]
_FLOAT_BINARY = ["subf", "addf", "mulf", "subf", "maximumf", "minimumf", "divf"]
_INTEGER_BINARY = ["subi", "addi", "muli", "xori", "andi", "maxsi", "minui"]
_ORDER = ["i32", "f16", "f32", "f64"]


def binary_op(w, element):
    return f"arith.{w.choose(*(_INTEGER_BINARY if element == 'i32' else _FLOAT_BINARY))}"


def reducer(w, element):
    names = ("addi", "maxsi", "muli") if element == "i32" else ("addf", "maximumf", "addf", "subf")
    return f"arith.{w.choose(*names)}"


def convert(w, value, source, target):
    if source == target:
        return value
    if target == "i32":  # fptosi is undefined on a large number
        negative = w.scalar(f"arith.cmpf olt, {value}, {w.constant(0.0, source)} : {source}")
        return w.scalar(f"arith.extui {negative} : i1 to i32")
    widens = _ORDER.index(source) < _ORDER.index(target)
    op = "sitofp" if source == "i32" else "extf" if widens else "truncf"
    return w.scalar(f"arith.{op} {value} : {source} to {target}")


def expression(w, values, element, loops=0):
    """Combines all the values, at times with a loop's index or with something from outside."""
    result, *others = values or [_outsider(w, element, loops)]
    others += [_outsider(w, element, loops) for _ in range(w.choose(0, 0, 1))]
    for other in others:
        a, b = w.shuffled([result, other])
        if w.chance(0.1):
            compare = "cmpi slt" if element == "i32" else "cmpf ult"
            condition = w.scalar(f"arith.{compare}, {a}, {b} : {element}")
            result = w.scalar(f"arith.select {condition}, {a}, {b} : {element}")
        elif w.chance(0.03):
            result = _branch(w, a, b, element)
        else:
            result = w.scalar(f"{binary_op(w, element)} {a}, {b} : {element}")
    if element != "i32" and w.chance(0.3 if others else 0.9):
        result = w.scalar(f"{w.choose(*_FLOAT_UNARY)} {result} : {element}")
    if w.chance(0.04):
        _assert_on(w, result, element)
    return result


def _branch(w, a, b, element):
    condition, made = w.scalar_argument("i1", (1, 0, 1)), w.fresh()
    then = [
        f"{made} = {binary_op(w, element)} {a}, {b} : {element}",
        f"scf.yield {made} : {element}",
    ]
    otherwise = [f"scf.yield {b} : {element}"]
    return w.scalar(f"scf.if {condition} -> {element} {braces(then)} else {braces(otherwise)}")


def _outsider(w, element, loops):
    if loops and w.chance(0.35):
        index = w.scalar(f"linalg.index {w.between(0, loops - 1)} : index")
        return convert(w, w.scalar(f"arith.index_cast {index} : index to i32"), "i32", element)
    readable = [x for x in w.visible if all(extent.least for extent in x.shape)]
    if readable and w.chance(0.15):
        x = w.choose(*reversed(readable))
        at = [w.constant(w.between(0, extent.least - 1), "index") for extent in x.shape]
        value = w.scalar(f"tensor.extract {x}[{commas(at)}] : {x.type}")
        return convert(w, value, x.element, element)
    return w.scalar_argument(element) if w.chance(0.15) else w.constant(w.number(element), element)


def _assert_on(w, value, element):
    """It fails on some edge values, so a pass that drops it shows."""
    if element == "i32":
        holds = w.scalar(f"arith.cmpi ne, {value}, {w.constant(255, element)} : {element}")
    else:
        holds = w.scalar(f"arith.cmpf ord, {value}, {value} : {element}")
    w.lines.append(f'cf.assert {holds}, "an edge value"')
