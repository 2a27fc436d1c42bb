"""The rules of the `affine` dialect.

The rules for accesses, loops and branches are in `users`, and those for an index and its digits are
in `digits`. The algebra of maps is in `transforms.affine`, since fusion needs it too.
"""

from pyir_opt.passes.canonicalize import carried
from pyir_opt.passes.canonicalize.affine import digits, users

RULES = [*users.RULES, *digits.RULES, *carried.RULES]
