"""Unrolls `scf.for` loops that have a small, constant number of trips. Load it with `--load`."""

from typing import Annotated

from pyir_opt import Miss, build_number, define_pass, find_op, number_of, rule

UNSIGNED = find_op("scf.for").keys["unsignedCmp"]
MOST_OPS = 1000  # Each loop of a nest multiplies the size of the code.


def counter_values(loop):
    """The value of the loop's counter on each trip, or None if they are not known."""
    lower, upper, step = map(number_of, loop.operands[:3])
    if None in (lower, upper, step) or step <= 0:
        return None
    if loop[UNSIGNED] and min(lower, upper) < 0:
        return None  # Such a bound stands for a large positive number.
    return range(lower, upper, step)


def unrolled_size(op, max_trips):
    """The most ops that this op can become."""
    inner = [one for region in op.regions for block in region.blocks for one in block.ops]
    numbers = counter_values(op) if op.name == "scf.for" else range(1)
    copies = max_trips if numbers is None else len(numbers[:max_trips])
    return 1 + copies * sum(unrolled_size(one, max_trips) for one in inner)


def copy_trip(loop, rw, number, carried):
    """Copies the body for one value of the counter, and returns what that trip yields."""
    counter, *arguments = loop.body.args
    *ops, terminator = loop.body.ops
    mapping = dict(zip(arguments, carried, strict=True))
    mapping[counter] = build_number(rw, number, counter.type)
    for op in ops:
        rw.clone(op, mapping)
    return [mapping.get(value, value) for value in terminator.operands]


@define_pass(on="func.func")
def unroll(func, rw, *, max_trips: Annotated[int, "Keep longer loops."] = 8):
    """Replace each short loop by one copy of its body for each trip."""

    @rule("scf.for")
    def unroll_loop(loop, rw):
        """for i in 0..n { body(i) } -> body(0), ..., body(n - 1)"""
        numbers = counter_values(loop)
        if numbers is None:
            return Miss("the number of trips is not known")
        if numbers[max_trips:]:
            return Miss(f"the loop has more than {max_trips} trips")
        if unrolled_size(loop, max_trips) > MOST_OPS:
            return Miss(f"the loop could grow past {MOST_OPS} ops")
        carried = loop.operands[3:]
        for number in numbers:
            carried = copy_trip(loop, rw, number, carried)
        return carried

    rw.apply(func, [unroll_loop])
