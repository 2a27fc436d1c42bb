"""The rules for `vector`. Its folds are in `dialects/vector/folds.py`.

Most ops of this dialect only move elements. In place of a rule for each pair of them, `windows`
traces a block of elements back to where it came from, and the other modules build on that:

    moves         an op takes its elements from as far back as it can
    insertions    inserts and writes that change nothing, or that are overwritten
    scalars       `from_elements` and `to_elements`
    masks         ops that make a mask, and ops whose mask is all on or all off
    transfers     `transfer_read` and `transfer_write`
    reductions    reductions that have nothing to combine
"""

from pyir_opt.passes.canonicalize.vector import (
    insertions,
    masks,
    moves,
    reductions,
    scalars,
    transfers,
)

RULES = [
    rule
    for family in (moves, insertions, scalars, masks, transfers, reductions)
    for rule in family.RULES
]
