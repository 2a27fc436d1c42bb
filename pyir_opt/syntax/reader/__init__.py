"""The grammar's actions: a method for each rule or terminal that has a value of its own.

The parser finds each by its name in the `.lark` files, so nothing here calls them.
"""

from pyir_opt.syntax.reader.attributes import (
    AffineReader,
    AttributeReader,
    LocationReader,
    ResourceReader,
)
from pyir_opt.syntax.reader.base import FindDialect
from pyir_opt.syntax.reader.operations import OperationReader
from pyir_opt.syntax.reader.types import TypeReader

__all__ = ["FindDialect", "Reader"]


class Reader(
    OperationReader, TypeReader, AttributeReader, AffineReader, LocationReader, ResourceReader
):
    """Reads one text. An action raises `Invalid`, and the parser adds the place."""
