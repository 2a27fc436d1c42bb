"""Rules and passes that pay no heed to buffers."""

from pyir_opt import define_pass, find_op, rule


@rule("linalg.copy")
def drop_copy(op, rw):
    """copy(x) -> x"""
    return op.operands[0]


@rule("nn.abs")
def skip_negation(op, rw):
    """abs(-x) -> abs(x)"""
    if negation := op.operands[0].made_by("nn.neg"):
        return rw.build(find_op("nn.abs"), negation.operands[0])
    return None


@define_pass()
def careless_rules(root, rw):
    rw.apply(root, [drop_copy, skip_negation])


@define_pass()
def careless_edits(root, rw):
    """Drops copies and double negations with no rule, so that nothing can refuse."""
    for op in root.walk():
        if op.name == "linalg.copy":
            rw.replace(op, op.operands[:1])
        elif op.name == "arith.negf" and (inner := op.operands[0].made_by("arith.negf")):
            rw.replace(op, inner.operands)
        else:
            continue
        rw.commit("careless-edit", op)


@define_pass()
def idle(root, rw):
    pass
