"""The conversions, by the names of their ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pyir_opt.ir import Operation, Value

if TYPE_CHECKING:
    from pyir_opt.passes.one_shot_bufferize.functions import FunctionConverter as Converter

Conversion = Callable[["Converter", Operation], Sequence[Value]]

BY_NAME: dict[str, Conversion] = {}


def converts(*names: str) -> Callable[[Conversion], Conversion]:
    def register(conversion: Conversion) -> Conversion:
        BY_NAME.update(dict.fromkeys(names, conversion))
        return conversion

    return register
