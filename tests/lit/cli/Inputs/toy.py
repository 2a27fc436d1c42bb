from typing import Annotated

from pyir_opt import Miss, build_number, define_op, define_pass, find_op, number_of, require, rule


@define_op("toy.square", like="math.sqrt", pure=True)
def square(op, x):
    """x * x"""
    return x * x


@define_op("toy.swap", operands=2, results=2)
def swap(op, x, y):
    return y, x


@swap.checks_types
def same_types(op):
    require(op.result_types == op.operand_types[::-1], "must swap its operands' types")


@rule("arith.mulf")
def make_square(op, rw):
    """x * x -> square(x)"""
    left, right = op.operands
    return rw.build(square, left) if left is right else Miss("the operands differ")


@rule("arith.divf")
def halve(op, rw):
    """x / 2 -> x * 0.5"""
    x, divisor = op.operands
    if number_of(divisor) != 2:
        return None
    return rw.build(find_op("arith.mulf"), x, build_number(rw, 0.5, x.type))


@define_pass(on="func.func")
def play(func, rw, *, halves: Annotated[bool, "Halve by multiplying."] = False):
    """Find squares."""
    rw.apply(func, [halve] if halves else [make_square])


@rule("arith.mulf")
def stumble(op, rw):
    return op.operands[7]


@define_pass()
def crash(module, rw):
    rw.apply(module, [stumble])


@define_pass(on="func.func")
def spoil(func, rw):
    rw.erase(func.body.terminator)
