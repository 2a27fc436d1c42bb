"""The `scf.forall` over a group's shared axes."""

from __future__ import annotations

from pyir_opt.analysis.axes import Sharing
from pyir_opt.analysis.destinations import Destinations
from pyir_opt.analysis.shapes import Size
from pyir_opt.dialects import scf, tensor
from pyir_opt.dialects.mixed import split
from pyir_opt.dialects.scf.threads import LOWER_BOUNDS, STEPS, UPPER_BOUNDS, in_parallel
from pyir_opt.ir import INDEX, Block, Memo, Operation, Region, Value, traits
from pyir_opt.passes.fuse_elementwise.bodies import build_index
from pyir_opt.passes.lower.groups.outputs import plan_outputs
from pyir_opt.passes.lower.groups.tiles import Tiles, build_empty
from pyir_opt.rewrite import Miss, Rewriter

_COUNTER_NAMES = "ijklmn"


def build_forall(
    rw: Rewriter, group: Operation, sharing: Sharing, destinations: Destinations
) -> Miss | None:
    """Replaces the group, or says why not and changes nothing."""
    outputs = plan_outputs(group, sharing, destinations)
    if isinstance(outputs, Miss):
        return outputs
    sources = _extent_sources(sharing)
    loops = [op for op in sharing.axes if not op.defn.traits & traits.VIEW]
    ports = [port for op in loops for port in sharing.results[op]] + [one.port for one in outputs]
    needed = [axis.extent for axis in sharing.shared] + [n for one in ports for n in one.extents]
    if not all(isinstance(size, int) or size in sources for size in needed):
        return Miss("an extent is not known before the loop starts")

    def build_size(size: Size) -> Value:
        if isinstance(size, int):
            return build_index(rw.before(group), size).result
        value, axis = sources[size]
        return rw.before(group).build(tensor.dim, value, sizes[axis]).result

    sizes: Memo[Size, Value] = Memo(build_size)
    inits = [one.init or build_empty(rw.before(group), one.port, sizes) for one in outputs]
    body = Block([INDEX] * len(sharing.shared) + [init.type for init in inits])
    counters, shared = body.args[: len(sharing.shared)], body.args[len(sharing.shared) :]
    for counter, name in zip(counters, _COUNTER_NAMES, strict=False):
        counter.name = f"%{name}"
    tiles = Tiles(body, sharing, dict(zip(sharing.shared, counters, strict=True)), sizes)
    for output, whole in zip(outputs, shared, strict=True):
        whole.name = "%whole"
        tiles.write_into(output, whole)
    for member in sharing.axes:
        tiles.add(member)
    writes = tiles.build(in_parallel).body
    for output, whole in zip(outputs, shared, strict=True):
        tiles.write_back(writes, output.port, whole)

    extents = [axis.extent for axis in sharing.shared]
    static, dynamic = split([n if isinstance(n, int) else sizes[n] for n in extents])
    attrs = [LOWER_BOUNDS((0,) * len(static)), UPPER_BOUNDS(static), STEPS((1,) * len(static))]
    rw.before(group)
    loop = rw.build(scf.forall, [], dynamic, [], inits, attrs=attrs, regions=[Region(body)])
    rw.replace(group, loop)
    return None


def _extent_sources(sharing: Sharing) -> dict[Size, tuple[Value, int]]:
    """For each extent that some tensor from outside has, the first such tensor and its axis."""
    found: dict[Size, tuple[Value, int]] = {}
    for op, ports in sharing.operands.items():
        for value, port in zip(op.operands, ports, strict=True):
            if port and value.op not in sharing.axes:
                for axis, size in enumerate(port.extents):
                    found.setdefault(size, (value, axis))
    return found
