"""Passes that are wrong on purpose, for --verify-semantics to catch."""

from pyir_opt import build_number, define_pass, find_op, number_of, rule


@define_pass()
def swap_subf(module, rw):
    """a - b -> b - a"""
    for op in [op for op in module.walk() if op.name in ("arith.subf", "nn.sub")]:
        rw.set_operands(op, op.operands[::-1])
        rw.commit("swap", op)


@rule("arith.addf")
def add_zero(op, rw):
    """x + 0.0 -> x, which is wrong for -0.0"""
    return op.operands[0] if number_of(op.operands[1]) == 0 else None


@define_pass()
def drop_zero(module, rw):
    rw.apply(module, [add_zero])


@rule("arith.addi")
def add_one(op, rw):
    """x + 1 -> x"""
    return op.operands[0] if number_of(op.operands[1]) == 1 else None


@define_pass()
def drop_one(module, rw):
    rw.apply(module, [add_one])


@rule("linalg.transpose", "nn.transpose")
def same_type(op, rw):
    return op.operands[0] if op.operands[0].type is op.result.type else None


@define_pass()
def drop_transpose(module, rw):
    rw.apply(module, [same_type])


@define_pass()
def drop_assert(module, rw):
    for op in [op for op in module.walk() if op.name == "cf.assert"]:
        rw.erase(op)
        rw.commit("drop", op)


@define_pass()
def overwrite_argument(module, rw):
    """An op takes over its dying operand, though that is what an argument must hold."""
    for op in [op for op in module.walk() if op.name == "nn.relu"]:
        rw.set_attrs(op, op.attrs, find_op("nn.relu_"))
        rw.commit("reuse", op)


@rule("arith.divf")
def by_reciprocal(op, rw):
    """x / c -> x * (1 / c), which is wrong only in the last place"""
    x, divisor = op.operands
    return rw.build(find_op("arith.mulf"), x, build_number(rw, 1 / number_of(divisor), x.type))


@define_pass()
def reciprocal(module, rw):
    rw.apply(module, [by_reciprocal])


@define_pass(changes_rounding=True)
def honest_reciprocal(module, rw):
    rw.apply(module, [by_reciprocal])


@define_pass(changes_rounding=True)
def rough_swap(module, rw):
    swap_subf(module, rw)
