"""The `scf.forall` over a group's shared axes."""

from __future__ import annotations

from pyir_opt.analysis.axes import Port, Sharing
from pyir_opt.analysis.shapes import Size
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import scf
from pyir_opt.dialects.builders import build_empty
from pyir_opt.dialects.mixed import split
from pyir_opt.dialects.scf.threads import LOWER_BOUNDS, STEPS, UPPER_BOUNDS, in_parallel
from pyir_opt.ir import INDEX, Block, Operation, Region, Value
from pyir_opt.passes.lower.groups.extents import ExtentValues
from pyir_opt.passes.lower.groups.members import add_member
from pyir_opt.passes.lower.groups.outputs import Output, plan_outputs
from pyir_opt.passes.lower.groups.rows import Rows
from pyir_opt.rewrite import Miss, Rewriter

_COUNTER_NAMES = "ijklmn"


def build_forall(rw: Rewriter, group: Operation, sharing: Sharing, aliases: Aliases) -> Miss | None:
    """Replaces the group, or says why not and changes nothing."""
    outputs, extents = plan_outputs(group, sharing, aliases), ExtentValues(rw, group, sharing)
    if isinstance(outputs, Miss):
        return outputs
    if not all(map(extents.can_build, _sizes_needed(sharing, outputs))):
        return Miss("an extent is not known before the loop starts")
    inits = [output.init or _new_tensor(output.port, extents) for output in outputs]
    body = _build_body(sharing, outputs, extents)
    trips = [axis.extent for axis in sharing.shared]
    static, dynamic = split([n if isinstance(n, int) else extents[n] for n in trips])
    attrs = [LOWER_BOUNDS((0,) * len(trips)), UPPER_BOUNDS(static), STEPS((1,) * len(trips))]
    rw.before(group)
    loop = rw.build(scf.forall, [], dynamic, [], inits, attrs=attrs, regions=[Region(body)])
    rw.replace(group, loop)
    return None


def _sizes_needed(sharing: Sharing, outputs: list[Output]) -> list[Size]:
    ports = [port for op in sharing.axes for port in sharing.ports(op)]
    sizes = [left for port in ports for _, left in sharing.layout(port)]
    sizes += [size for output in outputs for size in output.port.extents]
    return sizes + [axis.extent for axis in sharing.shared]


def _new_tensor(like: Port, extents: ExtentValues) -> Value:
    type = like.value.type
    dynamic = [extents[size] for size, n in zip(like.extents, type.shape, strict=True) if n is None]
    return build_empty(extents.rw.before(extents.group), type, dynamic)


def _build_body(sharing: Sharing, outputs: list[Output], extents: ExtentValues) -> Block:
    body = Block([INDEX] * len(sharing.shared))
    for counter, name in zip(body.args, _COUNTER_NAMES, strict=False):
        counter.name = f"%{name}"
    rows = Rows(body, sharing, extents)
    wholes = [body.add_argument(output.port.value.type) for output in outputs]
    for output, whole in zip(outputs, wholes, strict=True):
        whole.name = "%whole"
        rows.open(output, whole)
    for member in sharing.axes:
        add_member(member, rows)
    writes = Block()
    for output, whole in zip(outputs, wholes, strict=True):
        rows.close(output, whole, writes)
    rows.build(in_parallel, regions=[Region(writes)])
    return body
