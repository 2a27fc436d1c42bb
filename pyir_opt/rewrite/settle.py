"""The step after each pass that lets its rules ignore in-place choices.

An op that writes over a tensor in place, as `nn.relu_` does, has made a *choice* of buffer. Rules
pay no heed to it, so a pass may leave it *stale*:

- the buffer is now read later, since `cse` merged it with an equal tensor, say;
- it is now a writable argument's, so the caller would see a write that it did not before;
- it is computed for nothing but to be written over.

A stale choice is turned back, and its op gets a new buffer.
"""

from __future__ import annotations

from pyir_opt.analysis.choices import find_choices, stale_choices
from pyir_opt.analysis.destinations import Destinations, writer_of
from pyir_opt.ir import IRError, Operation, Value, ignored_operands, traits
from pyir_opt.ir.aliasing import updated_values, writable_arguments
from pyir_opt.ir.interfaces import VARIANTS
from pyir_opt.ir.purity import writes_argument
from pyir_opt.rewrite.blanks import Blanks, release_needless
from pyir_opt.rewrite.rewriter import Rewriter
from pyir_opt.rewrite.updates import copy_for_later_uses


class Settler:
    """For one run of a pipeline, made before its first pass."""

    def __init__(self, module: Operation) -> None:
        self.module = module
        destinations = Destinations()
        self._as_given = set(
            stale_choices(find_choices(module, destinations), destinations).values()
        )
        """Destinations that were stale in the input are its author's affair."""
        self._temporary: list[Value] = []
        """Before the pass, in a module with writable arguments, the choices that wrote to none."""

    def before_pass(self) -> None:
        """Note the choices that the caller cannot see, so that they stay that way."""
        if arguments := writable_arguments(self.module):
            updated = updated_values(arguments)
            choices = find_choices(self.module, Destinations())
            self._temporary = [result for result in choices if result not in updated]

    def settle(self, rw: Rewriter) -> None:
        """Turn back the choices that the pass has left stale."""
        if self._temporary:
            self._undo_new_updates(rw)
        destinations = Destinations()
        choices = find_choices(self.module, destinations)
        if not choices:
            return
        if release_needless(rw, choices):
            destinations = Destinations()
            choices = find_choices(self.module, destinations)
        twins, blanks = [], Blanks(rw)
        for result, over in stale_choices(choices, destinations).items():
            assert result.op
            if result.op.defn.traits & traits.IN_PLACE:
                twins.append(result.op)
            elif over not in self._as_given:
                blanks.release(result)
        if twins and not self._verifies(twins[0]):
            _turn_back(rw, twins)
        rw.erase_unused()

    def _undo_new_updates(self, rw: Rewriter) -> None:
        """Turn back those that wrote to a temporary, and now write to a writable argument."""
        updated, blanks = updated_values(writable_arguments(self.module)), Blanks(rw)
        for result in self._temporary:
            op = result.op
            if op and op.block and result in updated and writes_argument(op):
                if op.defn.traits & traits.IN_PLACE:
                    _make_plain(rw, op)
                elif writer_of(result)[1] in ignored_operands(op):
                    blanks.release(result)

    def _verifies(self, twin: Operation) -> bool:
        """Liveness errs on the safe side, and what the verifier accepts may stay."""
        try:
            if check := twin.defn.module_check:
                check(self.module)
        except IRError:
            return False
        return bool(check)


def _turn_back(rw: Rewriter, twins: list[Operation]) -> None:
    for twin in twins:
        if writes_argument(twin):
            copy_for_later_uses(rw, twin)
        else:
            _make_plain(rw, twin)


def _make_plain(rw: Rewriter, twin: Operation) -> None:
    if (variants := VARIANTS.of(twin)) and (plain := variants(twin, None)):
        defn, attrs = plain
        rw.set_attrs(twin, attrs, defn)
