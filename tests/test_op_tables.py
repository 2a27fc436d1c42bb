"""Keeps the tables of ops in `docs/dialects.md` true. Run this file to write them anew."""

from pathlib import Path

from pyir_opt.dialects import MODELLED, find_dialect

PAGE = Path(__file__).parents[1] / "docs" / "dialects.md"
MARKER = "<!-- The rest is generated: python tests/test_op_tables.py -->\n"


def table(dialect):
    rows = [
        f"| `{name}` | {' '.join(op.summary.split())} |\n"
        for name, op in sorted(dialect.ops.items())
    ]
    return f"\n### {dialect.name}\n\n| Op | Summary |\n|---|---|\n{''.join(rows)}"


def true_page():
    tables = [table(find_dialect(name)) for name in MODELLED if name != "nn"]
    return PAGE.read_text().partition(MARKER)[0] + MARKER + "".join(tables)


def test_the_page_lists_every_op():
    assert PAGE.read_text() == true_page(), "regenerate it: python tests/test_op_tables.py"


if __name__ == "__main__":
    PAGE.write_text(true_page())
