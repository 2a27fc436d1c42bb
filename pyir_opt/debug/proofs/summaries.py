"""Ops that a proof steps over, such as a reduction, a reshape or a loop of unknown length.

The source's op gets unknown results. The target's op is paired with one of the same kind in the
source, and gets the same results. That is right if its operands refine the other's, and if its body
refines the other's body at every point and on any carried values, by induction on the trips. Those
conditions become part of what is to be proved, so a wrong pairing can only make the proof fail.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import z3

from pyir_opt.debug.proofs.terms import (
    FALSE,
    TRUE,
    NotModelled,
    Scalar,
    Term,
    any_index,
    describe,
    symbol,
)
from pyir_opt.ir import Operation


class Body(NamedTuple):
    """One run of an op's body, at a point and on carried values that the solver chooses."""

    runs: z3.BoolRef = TRUE
    """The condition that the point is one of the op's."""
    undefined: z3.BoolRef = FALSE
    yielded: Sequence[Term] = ()


class Summary(NamedTuple):
    """All that decides the results of an op."""

    op: Operation
    kind: Hashable
    """What must be the same in the op that it is paired with."""
    reached: z3.BoolRef
    operands: Sequence[Term]
    body: Body = Body()

    @property
    def key(self) -> Hashable:
        """Equal for two ops that plainly give the same results."""
        terms = (*self.operands, *self.body.yielded)
        parts = [self.body.undefined, *(part for term in terms for part in _parts(term))]
        return self.kind, tuple(part.get_id() for part in parts)


def _parts(term: Term) -> Iterator[z3.ExprRef]:
    if not isinstance(term, Scalar):
        yield from term.shape
        term = term.at(any_index(len(term.shape)))
    yield from (term.bits, term.poison)


class Summaries:
    def __init__(self) -> None:
        self.pairs: list[tuple[Summary, Summary]] = []
        """Each op of the target, after the op of the source that it must refine."""
        self._by_key: dict[Hashable, tuple[Summary, list[Term]]] = {}
        self._unpaired: dict[Hashable, dict[Hashable, Summary]] = defaultdict(dict)
        """The source's ops of each kind, by key."""

    def record(self, source: Summary) -> list[Term]:
        """Returns the results of an op of the source."""
        if (key := source.key) not in self._by_key:
            name, types = f"summary {len(self._by_key)}", enumerate(source.op.result_types)
            self._by_key[key] = source, [symbol(f"{name} #{i}", type) for i, type in types]
            self._unpaired[source.kind][key] = source
        return self._by_key[key][1]

    def pair(self, target: Summary) -> list[Term]:
        """Returns the results of an op of the target."""
        key, unpaired = target.key, self._unpaired[target.kind]
        if key not in self._by_key:
            if not unpaired:
                raise NotModelled(f"{describe(target.op)} is new or changed, and is not modelled")
            key = min(unpaired, key=lambda one: unpaired[one].op.origin is not target.op.origin)
        unpaired.pop(key, None)
        source, results = self._by_key[key]
        self.pairs.append((source, target))
        return results
