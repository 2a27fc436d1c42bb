"""What generic code may assume about an op, as bits of `OpDef.traits`.

They are plain ints because testing an `enum.IntFlag` is 40 times slower. What an op does when
it runs is not a trait: see `effects`.
"""

UNKNOWN = 1 << 0
"""It comes from a dialect that we do not model: no other trait may be assumed, nor denied."""

# Algebra and cost.

COMMUTATIVE = 1 << 1
"""Its two operands may swap with no change to any bit of the result."""
CONSTANT = 1 << 2
"""Its result is a constant: its `value` attribute, if it declares one."""
ELEMENTWISE = 1 << 3
"""Each element of a result depends only on the same element of each operand."""
COSTLY = 1 << 4
"""Much dearer than an addition, like exp or a division: it must never run more often."""
READS_LOOP = 1 << 5
"""Its result is the position of the loop around it, so it means something else anywhere else."""

# Buffers.

SHAPE_ONLY = 1 << 6
"""It reads the shape of its first operand, but no element."""
VIEW = 1 << 7
"""Its result may share the buffer of its first operand."""
SLICE = 1 << 8
"""It is a view of only some of the elements."""
MAY_ALIAS = 1 << 9
"""A result may be the very buffer of any operand."""
UNSET = 1 << 10
"""Its result is a new tensor whose elements have no value yet."""
IN_PLACE = 1 << 11
"""It overwrites an operand, which nothing may read afterwards."""
ON_STACK = 1 << 27
"""What it allocates lives until its function returns, so in a loop it piles up."""
INDEXED_ACCESS = 1 << 22
"""It loads its result, or stores an operand, at its `indices`, which follow its memref.

What it stores is its first operand, or its last if the memref comes first.
Its meaning broadcasts over arrays of indices, so the trips of a loop can run it all at once.
"""
TAKES_LANES = 1 << 24
"""It is an op on vectors whose meaning keeps any leading axes, one lane for each trip of a loop."""

# Place in a block.

TERMINATOR = 1 << 12
"""It is the last op of its block, and says where control goes next."""
NO_RETURN = 1 << 23
"""It is a terminator after which control goes nowhere."""
YIELDS = 1 << 13
"""Like a terminator, it only hands values to an op around it: it has no effect, yet must stay."""

# Regions.
ISOLATED = 1 << 14
"""Its regions use no value from outside."""
SINGLE_BLOCK = 1 << 15
"""Each of its regions has at most one block."""
NO_TERMINATOR = 1 << 16
"""Its blocks may end in any op."""
GRAPH = 1 << 17
"""In its regions a use may come before the definition."""
REPEATS = 1 << 18
"""Its regions may run more than once."""
SYMBOL_TABLE = 1 << 19
"""The ops directly inside it have distinct `@names`, by which others refer to them."""
FIXED_BODY = 1 << 20
"""No rule rewrites or moves the ops in its region, and none is added to them.

Either its name says what they compute, or it changes what they mean, as `vector.mask` does.
"""
ONE_KERNEL = 1 << 21
"""The ops in its region run as one loop nest."""

# Syntax.
PRINTS_GENERIC = 1 << 28
"""Its custom form is read but never printed, since other tools may not be able to read it."""
