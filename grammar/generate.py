"""Writes each dialect's `.lark` file from its declarations.

Run `python grammar/generate.py` after adding an op, a type or an attribute, or changing its syntax.
"""

from pathlib import Path

from pyir_opt.dialects import MODELLED, find_dialect
from pyir_opt.syntax.rules import dialect_rules

_HEADER = "// Generated from pyir_opt/dialects/{}/ by generate.py. Do not edit.\n"


def dialect_grammars() -> dict[str, str]:
    """Returns the text of each file by its name. Each needs only `core.lark`."""
    dialects = filter(None, map(find_dialect, MODELLED))
    return {f"{one.name}.lark": _HEADER.format(one.name) + dialect_rules(one) for one in dialects}


if __name__ == "__main__":
    for name, text in dialect_grammars().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
