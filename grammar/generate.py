"""Writes each dialect's `.lark` file from the declarations of its ops.

Run `python grammar/generate.py` after adding an op or changing its syntax.
"""

from collections.abc import Iterator
from pathlib import Path
from textwrap import wrap

from pyir_opt.dialects import MODELLED, find_dialect
from pyir_opt.ir import Dialect
from pyir_opt.syntax.drafts import Form
from pyir_opt.syntax.formats import forms


def dialect_grammars() -> dict[str, str]:
    """Returns the text of each file by its name.

    All the files make one grammar, so a rule stands only in the first file that needs it.
    """
    homes: dict[str, str] = {}
    dialects = filter(None, map(find_dialect, MODELLED))
    return {f"{one.name}.lark": "\n".join(_lines(one, homes)) + "\n" for one in dialects}


def _lines(dialect: Dialect, homes: dict[str, str]) -> Iterator[str]:
    """`homes` has the dialect in whose file each definition so far stands."""
    by_rule: dict[str, tuple[Form, list[str]]] = {}
    for defn in dialect.ops.values():
        if form := forms[defn]:
            by_rule.setdefault(form.rule, (form, []))[1].append(defn.name)

    yield f"// Generated from pyir_opt/dialects/{dialect.name}/ by generate.py. Do not edit."
    for form, names in by_rule.values():
        yield ""
        yield from wrap(
            ", ".join(sorted(names)), 100, initial_indent="// ", subsequent_indent="// "
        )
        if form.rule in homes:
            yield f"// See {form.terminal} in {homes[form.rule]}.lark."
            continue
        yield f"%declare {form.terminal}"
        yield f"%extend custom_op: {form.terminal} {form.rule}"
        yield from (subrule for subrule in form.subrules if subrule not in homes)
        for definition in (form.rule, *form.subrules):
            homes.setdefault(definition, dialect.name)


if __name__ == "__main__":
    for name, text in dialect_grammars().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
