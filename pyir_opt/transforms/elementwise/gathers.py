"""A `tensor.extract` in a body: an input in disguise, or the reader of a producer."""

from __future__ import annotations

from pyir_opt.analysis.extracts import map_of_extract
from pyir_opt.buffers.legality import can_read, can_relocate
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_index
from pyir_opt.ir import NO_EFFECT, Value
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.nest import Access, Nest, is_plain
from pyir_opt.transforms.elementwise.readers import Readers
from pyir_opt.transforms.elementwise.store import store


def raise_extracts(fuser: Fuser, nest: Nest) -> bool:
    """generic {x[i, j]} -> generic ins(x), if the loops i and j are as long as those axes"""
    op, inputs = nest.op, []
    if not (nest.body.gathers and nest.body.has_indices):
        return False
    for extract in [inner for inner in op.body.ops if inner.defn is tensor.extract]:
        source = extract.operands[0]
        if is_plain(source.type) and (map := map_of_extract(extract, fuser.shapes)):
            arg = Value(extract.result.type, None, 0, op.body)
            inputs.append(Access(source, map, source.type.shape, arg))
            fuser.rw.replace(extract, [arg])
    if inputs:
        store(fuser.rw, nest._replace(inputs=nest.inputs + inputs), nest.yielded)
        fuser.rw.commit("raise-extract", op, "made an input of a tensor that its body read")
    return bool(inputs)


def into_gather(fuser: Fuser, nest: Nest, readers: Readers) -> bool:
    """f(x)[i] -> f(x[i]), if only this one extract in a body reads it"""
    if len(readers.ops) != 1 or (extract := readers.ops[0]).defn is not tensor.extract:
        return False
    host = extract.parent and fuser.nests.of(extract.parent)
    if not host or extract.operands[0].op is not nest.op or not _is_formula(fuser, nest):
        return False
    read = nest.op.operands + nest.op.captures()
    if not can_relocate(fuser.aliases, nest.op.result):
        return False
    if not all(can_read(fuser.aliases, value, host.op) for value in read):
        return False
    if not fuser.policy.is_worth_gathering(nest, host):
        return False

    rw = fuser.rw.before(extract)
    point = dict(zip(nest.outputs[0].map.positions, extract.operands[1:], strict=True))
    values: dict[Value, Value] = {}
    for access in nest.inputs:
        indices = [
            build_index(rw, index.value) if isinstance(index, Constant) else point[loop]
            for index, loop in zip(access.map.results, access.map.positions, strict=True)
        ]
        values[access.arg] = access.value
        if access.value.type is not access.arg.type:
            values[access.arg] = rw.build(tensor.extract, access.value, indices).result
    *ops, end = nest.op.body.ops
    for op in ops:
        if op.defn is linalg.index:
            values[op.result] = point[op[linalg.DIM]]
        else:
            rw.insert(op.clone(values))
    rw.replace(extract, [values.get(value, value) for value in end.operands])
    host.op.origin = host.op.origin.fused_with([nest.op.origin])
    # The host's body is not read again, since it may have an extract for each of many producers.
    body = host.body.joined(nest.body._replace(has_indices=False))
    loads = sum(access.value.type is not access.arg.type for access in nest.inputs)
    fuser.nests.changed(host.op, body._replace(work=body.work + loads - 1))
    fuser.unfolded.add(host.op)
    fuser.rw.commit("fuse-into-gather", nest.op, "fused into the tensor.extract that reads it")
    return True


def _is_formula(fuser: Fuser, nest: Nest) -> bool:
    """Whether any one element can be computed by itself, from extracts of the inputs."""
    if len(nest.outputs) != 1 or nest.body.effect != NO_EFFECT:
        return False
    (out,) = nest.outputs
    indices = [index for access in nest.inputs for index in access.map.results]
    return (
        out.map.is_permutation
        and not out.arg.users
        and all(isinstance(index, Dim | Constant) for index in indices)
    )
