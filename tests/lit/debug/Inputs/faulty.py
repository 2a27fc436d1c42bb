"""Passes that go wrong, each in its own way, on `arith.subi`."""

from pyir_opt import define_pass, find_op, number_of, parse_attribute, rule


@rule("arith.addi")
def commute(op, rw):
    left, right = op.operands
    if number_of(left) is not None and number_of(right) is None:
        return rw.build(op.defn, right, left)
    return None


@rule("arith.subi")
def add_instead(op, rw):
    return rw.build(find_op("arith.addi"), *op.operands)


@rule("arith.subi")
def widen(op, rw):
    return rw.build(find_op("arith.addi"), *op.operands, types=[parse_attribute("i64")])


@rule("arith.subi")
def fail(op, rw):
    raise ZeroDivisionError("on purpose")


@rule("arith.minui")
def never_equal(op, rw):
    """min(x ^ c, 1) -> 1, which is wrong for one value in four billion"""
    flipped, one = op.operands[0].made_by("arith.xori"), op.operands[1]
    if not flipped or number_of(one) != 1:
        return None
    x, c = map(number_of, flipped.operands)
    return one if x is None and c is not None and c > 1000 else None


@define_pass()
def miscompile(module, rw):
    rw.apply(module, [commute, add_instead])


@define_pass()
def invalidate(module, rw):
    rw.apply(module, [commute, widen])


@define_pass()
def crash(module, rw):
    rw.apply(module, [commute, fail])


@define_pass()
def rarely_wrong(module, rw):
    rw.apply(module, [never_equal])


@define_pass()
def never_commit(module, rw):
    for op in module.walk():
        if op.name == "arith.subi":
            rw.set_operands(op, op.operands[::-1])
