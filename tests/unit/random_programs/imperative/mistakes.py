"""Mistakes that passes on memory, calls and loops are known to make. The programs must show each.

Each function edits a module as a pass with that one mistake would.
"""

from pyir_opt import number_of

_LOADS = ("memref.load", "affine.load")
_STORES = ("memref.store", "affine.store")


def _named(module, *names):
    return [op for op in module.walk() if op.name in names]


def _later(op):
    return op.block.ops[op.block.ops.index(op) + 1 :]


def _may_write(op):
    """Errs on the safe side, so that a function below makes no mistake but its own."""
    has_memref = any(str(type).startswith("memref") for type in op.operand_types)
    return op.name not in _LOADS and bool(has_memref or op.regions or op.name == "func.call")


def _merge_loads(module, is_overlooked):
    for load in _named(module, *_LOADS):
        for op in _later(load):
            if (op.name, op.operands, op.attrs) == (load.name, load.operands, load.attrs):
                op.result.replace_uses(load.result)
            elif _may_write(op) and not is_overlooked(op, load.operands[0]):
                break


def _overlook_stores(module, are_taken_to_differ):
    def is_overlooked(op, read):
        written = op.name in _STORES and op.operands[1]
        return written and written is not read and are_taken_to_differ(read, written)

    _merge_loads(module, is_overlooked)


def overlook_a_view(module):
    _overlook_stores(module, lambda *both: any(x.made_by("memref.subview") for x in both))


def overlook_a_select(module):
    _overlook_stores(module, lambda *both: any(x.made_by("arith.select") for x in both))


def overlook_a_second_handle(module):
    _overlook_stores(module, lambda *both: all(x.made_by("memref.get_global") for x in both))


def take_arguments_to_differ(module):
    arguments = {arg for function in _named(module, "func.func") for arg in function.body.args}
    _overlook_stores(module, lambda *both: arguments.issuperset(both))


def overlook_a_call(module):
    _merge_loads(module, lambda op, _: op.name == "func.call")


def overlook_a_conditional_store(module):
    _merge_loads(module, lambda op, _: op.name in ("scf.if", "affine.if"))


def take_unknown_indices_to_differ(module):
    def is_overlooked(op, read):
        is_store = op.name == "memref.store" and op.operands[1] is read
        return is_store and any(number_of(index) is None for index in op.operands[2:])

    _merge_loads(module, is_overlooked)


def _hoist(module, *names):
    for loop in _named(module, "scf.for", "affine.for"):
        for op in loop.body.ops:
            is_invariant = all(x.block is not loop.body for x in op.operands)
            if op.name in ("arith.constant", *names) and is_invariant:
                op.detach()
                loop.block.insert(op, loop)


def hoist_a_division(module):
    _hoist(module, "arith.divsi", "arith.divui")


def hoist_a_load(module):
    _hoist(module, *_LOADS)


def hoist_a_store(module):
    _hoist(module, *_STORES)


def trust_the_first_trip(module):
    for loop in _named(module, "scf.for"):
        for carried, init in zip(loop.body.args[1:], loop.operands[3:], strict=True):
            if init.made_by("arith.constant"):
                carried.replace_uses(init)


MISTAKES = [
    overlook_a_view,
    overlook_a_select,
    overlook_a_second_handle,
    take_arguments_to_differ,
    overlook_a_call,
    overlook_a_conditional_store,
    take_unknown_indices_to_differ,
    hoist_a_division,
    hoist_a_load,
    hoist_a_store,
    trust_the_first_trip,
]
