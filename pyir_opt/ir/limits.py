"""Bounds on what is read, set well above real files, so that a hostile one is refused quickly."""

MAX_NESTING = 1000
"""Levels of regions within regions, or of attributes, types and affine terms within others."""

MAX_ALIAS_GROWTH = 1 << 24
"""Characters by which one alias, written out in full, may be longer than its whole file."""

MAX_LITERAL_DIGITS = 4000
"""Digits in one integer literal."""

PYTHON_RECURSION = 20 * MAX_NESTING
"""Python frames that a walk over the deepest input may need."""
