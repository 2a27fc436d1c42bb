"""A fusion on paper: the body of one nest, the guest, in the loops of a later one, the host."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from pyir_opt.ir import AffineMap
from pyir_opt.transforms.elementwise.nest import Access, Nest, idle_loops


class Plan(NamedTuple):
    guest: Nest
    host: Nest
    loops: AffineMap
    """From the host's loops to the guest's."""
    forwarded: list[tuple[Access, int]]
    """The host's reads that the guest's body will answer, with the number of the result."""
    kept: list[int]
    """The guest's results that are still needed, and so become results of the host."""

    @property
    def idle(self) -> tuple[int, ...] | None:
        """The host's loops that run the guest's body again. None if it may miss a point."""
        return idle_loops(self.loops, self.guest.extents, self.host.extents)

    def fused(self) -> Nest:
        guest, host, loops = self.guest, self.host, self.loops
        answered, kept = {access.arg for access, _ in self.forwarded}, set(self.kept)
        inputs = [access.through(compose(access.map, loops)) for access in guest.inputs]
        outputs = list(host.outputs)
        for number, out in enumerate(guest.outputs):
            if number in kept:
                outputs.append(out.through(compose(out.map, loops)))
            elif out.arg.users:
                inputs.append(self._as_input(out))
        inputs += [access for access in host.inputs if access.arg not in answered]
        if host.unbounded(outputs) and host.unbounded(inputs + outputs):
            # Only the guest's result said how long a loop is. Now its `outs` will.
            unread = [out for i, out in enumerate(guest.outputs) if i not in kept]
            inputs += [self._as_input(out) for out in unread if not out.arg.users]
        reductions = host.reductions
        if guest.reductions:
            reductions = tuple(sorted({*reductions, *self.reductions}))
        body = host.body.joined(guest.body)
        return Nest(host.op, host.extents, reductions, inputs, outputs, body)

    def _as_input(self, out: Access) -> Access:
        return out._replace(map=compose(out.map, self.loops), result=None)

    @property
    def reductions(self) -> tuple[int, ...]:
        """The host's loops that the guest's reduction loops become, in the guest's order."""
        own = reducing(self.guest)
        return tuple([loop for old in own for loop in self.loops.results[old].dims])


compose = cache(AffineMap.compose)


def reducing(nest: Nest) -> tuple[int, ...]:
    """Its reduction loops, less those that run once."""
    return tuple([loop for loop in nest.reductions if nest.extents[loop] != 1])
