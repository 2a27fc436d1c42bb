"""Decides which bodies can be vectorized: run once, with an array of lanes for each scalar."""

from pyir_opt.ir import Block, Operation, ShapedType


def runs_in_lanes(block: Block) -> bool:
    return not block.successors and all(map(_broadcasts, block.ops[:-1]))


def _broadcasts(op: Operation) -> bool:
    """A tensor or a region would differ from lane to lane, and effects must stay in their order."""
    makes_scalars = not any(isinstance(result.type, ShapedType) for result in op.results)
    effects = op.defn.effects
    return not (effects.accesses or effects.draws_random) and makes_scalars and not op.regions
