"""Passes that make the mistakes of a bufferizer and of a memory planner."""

from pyir_opt import define_pass


def ops(module, name):
    return [op for op in module.walk() if op.name == name]


@define_pass()
def drop_frees(module, rw):
    for op in ops(module, "memref.dealloc"):
        rw.erase(op)
        rw.commit("drop-free", module)


@define_pass()
def stack_views(module, rw):
    """Puts every buffer of an arena where the first one is."""
    first, *others = ops(module, "memref.view")
    for op in others:
        rw.replace_uses(op.operands[1], first.operands[1])
        rw.commit("stack-view", op)
