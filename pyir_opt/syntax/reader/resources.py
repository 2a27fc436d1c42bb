"""Actions for the `{-# ... #-}` at the end of a file, and for the attributes that refer to it."""

from __future__ import annotations

import re

from pyir_opt.ir import Attribute, ResourceAttr, ShapedType, Type, require
from pyir_opt.ir.elements import ELIDED
from pyir_opt.syntax.reader.base import BaseReader

Group = tuple[str, list[tuple[str, str]] | None]


class ResourceReader(BaseReader):
    def resource_attr(self, key: str, type: Type) -> Attribute:
        require(isinstance(type, ShapedType), "`dense_resource` expected a shaped type")
        if key != ELIDED:
            return ResourceAttr(type, self.blobs[key])
        self.elided_read += 1
        return ResourceAttr(type, self.blobs[key], self.elided_read)

    def section(self, name: str, groups: list[Group] | None) -> None:
        known = name in ("dialect_resources", "external_resources")
        require(known, f"unknown key '{name}' in file metadata dictionary")
        for owner, entries in groups or ():
            if name == "dialect_resources":
                self._read_blobs(owner, dict(entries or ()))
            # Builtin blobs belong to the attributes that use them, and go when those do.
            if (name, owner) != ("dialect_resources", "builtin"):
                self.file_metadata.setdefault(name, {}).setdefault(owner, {}).update(entries or ())

    def _read_blobs(self, owner: str, entries: dict[str, str]) -> None:
        dialect = self.find_dialect(owner)
        require(dialect, f"dialect '{owner}' is unknown")
        has_blobs = dialect and (dialect.partial or owner == "builtin")
        require(has_blobs, f"unexpected 'resource' section for dialect '{owner}'")
        for key, literal in entries.items():
            is_blob = re.fullmatch('"0x[0-9a-fA-F]{8,}"', literal) and len(literal) % 2 == 0
            require(is_blob, f"expected hex string blob for key '{key}'")
            alignment = int.from_bytes(bytes.fromhex(literal[3:11]), "little")
            fault = f"expected hex string blob for key '{key}' to encode alignment in first 4 bytes"
            require(alignment.bit_count() <= 1, fault)
            if owner == "builtin":
                self.blobs[key].literal = literal
