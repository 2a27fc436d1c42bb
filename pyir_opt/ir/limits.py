"""Bounds on what is read, set well above real files, so that a hostile one is refused quickly."""

MAX_NESTING = 1000
"""Levels of regions within regions, or of attributes, types and affine terms within others."""

MAX_DECLARED_NESTING = 32
"""Levels of a dialect's own types and attributes within others. Each level reads its text again."""

MAX_EXPANSION = 64
"""How many times longer than its text a program may be, with every alias written out in full."""

EXPANSION_ALLOWANCE = 1 << 24
"""Characters that are allowed on top of that, so that a small file is seldom affected."""

LOCATION_DISCOUNT = 16
"""A location counts this many times less, since real files give each op a long, shared stack."""

MAX_LITERAL_DIGITS = 4000
"""Digits in one integer literal."""

PYTHON_RECURSION = 20 * MAX_NESTING
"""Python frames that a walk over the deepest input may need."""
