"""The op at the top of a file."""

from __future__ import annotations

from pyir_opt.ir.operation import Operation, Value

Metadata = dict[str, dict[str, dict[str, str]]]
"""A file's `{-# section: { group: { key: literal } } #-}`, with each literal as written."""


class Module(Operation):
    """The `builtin.module` at the top of a file, with the file's resources."""

    __slots__ = ("metadata",)

    metadata: Metadata

    def clone(self, mapping: dict[Value, Value] | None = None) -> Module:
        return Module.of(super().clone(mapping), self.metadata)

    @staticmethod
    def of(op: Operation, metadata: Metadata) -> Module:
        """Takes over the regions of a `builtin.module`."""
        module = Module(op.defn, op.operands, op.result_types, op.attrs, op.regions, (), op.origin)
        module.metadata = metadata
        return module
