"""`arith` and `math` ops that are applied to whole tensors."""

from random_programs import bodies
from random_programs.writer import Tensor, tensor_type


def _operand(w, x):
    """Another tensor of the same type, which is at times a splat constant."""
    if any(extent.dynamic for extent in x.shape) or w.chance(0.75):
        return w.tensor_of(x.shape, x.element)
    return w.emit(f"arith.constant dense<{w.number(x.element)}> : RESULT", x.shape, x.element)


def arithmetic(w, x):
    for _ in range(w.between(1, 3)):
        if x.is_float and w.chance(0.35):
            text = f"{w.choose('arith.negf', 'math.tanh', 'math.absf')} {x}"
        elif x.is_float or w.chance(0.7):
            a, b = w.shuffled([x, _operand(w, x)])
            text = f"{bodies.binary_op(w, x.element)} {a}, {b}"
        else:
            halves = [Tensor("", x.shape, x.element)] * 2
            text = f"arith.mulsi_extended {x}, {_operand(w, x)} : {x.type}"
            x = w.choose(*w.emit_many(text, halves))
            continue
        x = w.emit(f"{text} : RESULT", x.shape, x.element)
    if x.element != "f32" and w.chance(0.3):
        cast = {"i32": "sitofp", "f16": "extf", "f64": "truncf"}[x.element]
        w.emit(f"arith.{cast} {x} : {x.type} to RESULT", x.shape, "f32")


def selection(w, x):
    """Its condition is a comparison of the tensors, or one scalar."""
    other = _operand(w, x)
    if w.chance(0.4):
        condition, types = w.scalar_argument("i1", (1, 0, 1)), x.type
    else:
        compare = "cmpf ult" if x.is_float else "cmpi slt"
        condition = w.scalar(f"arith.{compare}, {x}, {other} : {x.type}")
        types = f"{tensor_type(x.shape, 'i1')}, {x.type}"
    w.emit(f"arith.select {condition}, {x}, {other} : {types}", x.shape, x.element)
