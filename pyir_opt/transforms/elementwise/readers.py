"""Who really reads an op's results. A reshape is seen through, and an ignored `outs` is no use."""

from __future__ import annotations

from itertools import chain

from pyir_opt.buffers.accesses import reads_elements
from pyir_opt.ir import Operation, Value
from pyir_opt.transforms.elementwise.reshapes import RESHAPES


class Readers:
    def __init__(self, op: Operation) -> None:
        self.aliases: dict[Value, int] = {}
        """Each result, and each reshape of one, with the result's number."""
        self.of_result = [self._follow(result) for result in op.results]
        self.ops = list(dict.fromkeys(chain.from_iterable(self.of_result)))

    def _follow(self, result: Value) -> dict[Operation, None]:
        readers: dict[Operation, None] = {}
        aliases = [result]
        for alias in aliases:
            self.aliases[alias] = result.index
            for user in alias.users:
                if user.defn in RESHAPES and user.block is result.block:
                    aliases.append(user.result)
                elif reads_elements(user, alias):
                    readers[user] = None
        return readers
