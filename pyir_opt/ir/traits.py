"""What generic code may assume about an op, as bits of `OpDef.traits`.

They are plain ints because testing an `enum.IntFlag` is 40 times slower.
"""

# Effects. An op with none of these four may do anything.

PURE = 1 << 0
"""No effect of its own; the ops in its regions may have some."""
PURE_ON_TENSORS = 1 << 1
"""Pure unless an operand is a memref."""
ASSERTS = 1 << 2
"""Its only effect is that it may stop the program."""
RANDOM = 1 << 3
"""It draws random numbers, so no two runs of it are the same."""

# Algebra and cost.

PARTIAL = 1 << 4
"""Undefined on some operands, so it must not run where it did not before."""
COMMUTATIVE = 1 << 5
"""Its two operands may swap with no change to any bit of the result."""
CONSTANT = 1 << 6
"""Its result is its `value` attribute."""
ELEMENTWISE = 1 << 7
"""Each element of a result depends only on the same element of each operand."""
COSTLY = 1 << 8
"""Much dearer than an addition, like exp or a division: it must never run more often."""

# Buffers.

SHAPE_ONLY = 1 << 9
"""It reads the shape of its first operand, but no element."""
VIEW = 1 << 10
"""Its result may share the buffer of its first operand."""
UNSET = 1 << 11
"""Its result is a new tensor whose elements have no value yet."""
IN_PLACE = 1 << 12
"""It overwrites an operand, which nothing may read afterwards."""
SLICE = 1 << 25
"""It is a view of only some of the elements."""
MAY_ALIAS = 1 << 26
"""A result may be the very buffer of any operand."""

# Structure.

TERMINATOR = 1 << 13
ISOLATED = 1 << 14
"""Its regions use no value from outside."""
SINGLE_BLOCK = 1 << 15
"""Each of its regions has at most one block."""
NO_TERMINATOR = 1 << 16
GRAPH = 1 << 17
"""In its regions a use may come before the definition."""
REPEATS = 1 << 18
"""Its regions may run more than once."""
SYMBOL_TABLE = 1 << 19
UNKNOWN = 1 << 20
"""It comes from a dialect that we do not model: no rule above may be assumed, nor denied."""
CALLS = 1 << 21
"""It runs a function, and so may do anything."""
READS_LOOP = 1 << 22
"""Its result is the position of the loop around it, so it means something else anywhere else."""
YIELDS = 1 << 23
"""Like a terminator, it only hands values to an op around it: it has no effect, yet must stay."""
FIXED_BODY = 1 << 24
"""Its name says what its region computes, so no rule rewrites the ops in there."""
ONE_KERNEL = 1 << 27
"""The ops in its region run as one loop nest."""
