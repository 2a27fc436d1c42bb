"""The syntax that structured ops share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.dialects.linalg.definition import MAP_LIST
from pyir_opt.dialects.linalg.view import INITS, INPUTS
from pyir_opt.ir import Key, Operation, optional_key
from pyir_opt.syntax import Draft, Form, Printer

CACHED_MAPS = optional_key("linalg.memoized_indexing_maps", MAP_LIST)
"""mlir-opt leaves this cache on convolutions, and shows it only in the generic form."""


OPERAND_RULES = ('?ins: "ins" "(" typed_values ")"', '?outs: "outs" "(" typed_values ")"')


def write_operands(op: Operation, p: Printer) -> str:
    """` ins(%a : f32) outs(%b : tensor<f32>)`"""
    inputs, inits = op[INPUTS], op[INITS]
    text = f" ins({p.typed_values(inputs)})" if inputs else ""
    return f"{text} outs({p.typed_values(inits)})" if inits else text


class NamedForm(Form):
    """`{attrs} ins(...) outs(...) -> type`, with the body left out."""

    rule = "named_operands"
    subrules = (
        *OPERAND_RULES,
        "named_operands: [properties] [dict] ins [outs] [dict] [arrow_types]",
    )

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        properties, attrs, inputs, inits, trailing_attrs, types = parts[0]
        op.add_properties(properties)
        op.add_attrs(attrs)
        op.add_attrs(trailing_attrs)
        op.use_typed(inputs)
        op.use_typed(inits)
        op.add_region(None)
        op.types = types or ()

    def write(self, op: Operation, p: Printer) -> str | None:
        if not has_implied_body(op):
            return None
        prefix, written = self.write_prefix(op, p)
        attrs = p.attrs(op, CACHED_MAPS, *written)
        return f"{prefix}{attrs}{write_operands(op, p)}{p.result_types(op.result_types)}"

    def write_prefix(self, op: Operation, p: Printer) -> tuple[str, Sequence[Key[Any]]]:
        """What comes before the dictionary, and the attributes that this accounts for."""
        return "", ()
