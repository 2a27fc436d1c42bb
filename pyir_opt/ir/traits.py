"""What generic code may assume about an op, as bits of `OpDef.traits`.

They are plain ints because testing an `enum.IntFlag` is 40 times slower.
"""

# Effects. An op with none of these may do anything, unless it only ends a block.

PURE = 1 << 0
"""No effect of its own; the ops in its regions may have some."""
PURE_ON_TENSORS = 1 << 1
"""Pure unless an operand is a memref."""
ASSERTS = 1 << 2
"""Its only effect is that it may stop the program."""
RANDOM = 1 << 3
"""It draws random numbers, so no two runs of it are the same."""
CALLS = 1 << 4
"""It runs a function, and so may do anything."""
UNKNOWN = 1 << 5
"""It comes from a dialect that we do not model: no other trait may be assumed, nor denied."""

# Algebra and cost.

PARTIAL = 1 << 6
"""Undefined on some operands, so it must not run where it did not before."""
COMMUTATIVE = 1 << 7
"""Its two operands may swap with no change to any bit of the result."""
CONSTANT = 1 << 8
"""Its result is its `value` attribute."""
ELEMENTWISE = 1 << 9
"""Each element of a result depends only on the same element of each operand."""
COSTLY = 1 << 10
"""Much dearer than an addition, like exp or a division: it must never run more often."""
READS_LOOP = 1 << 11
"""Its result is the position of the loop around it, so it means something else anywhere else."""

# Buffers.

SHAPE_ONLY = 1 << 12
"""It reads the shape of its first operand, but no element."""
VIEW = 1 << 13
"""Its result may share the buffer of its first operand."""
SLICE = 1 << 14
"""It is a view of only some of the elements."""
MAY_ALIAS = 1 << 15
"""A result may be the very buffer of any operand."""
UNSET = 1 << 16
"""Its result is a new tensor whose elements have no value yet."""
IN_PLACE = 1 << 17
"""It overwrites an operand, which nothing may read afterwards."""

# Place in a block.

TERMINATOR = 1 << 18
"""It is the last op of its block, and says where control goes next."""
YIELDS = 1 << 19
"""Like a terminator, it only hands values to an op around it: it has no effect, yet must stay."""

# Regions.
ISOLATED = 1 << 20
"""Its regions use no value from outside."""
SINGLE_BLOCK = 1 << 21
"""Each of its regions has at most one block."""
NO_TERMINATOR = 1 << 22
"""Its blocks may end in any op."""
GRAPH = 1 << 23
"""In its regions a use may come before the definition."""
REPEATS = 1 << 24
"""Its regions may run more than once."""
SYMBOL_TABLE = 1 << 25
"""The ops directly inside it have distinct `@names`, by which others refer to them."""
FIXED_BODY = 1 << 26
"""Its name says what its region computes, so no rule rewrites the ops in there."""
ONE_KERNEL = 1 << 27
"""The ops in its region run as one loop nest."""
