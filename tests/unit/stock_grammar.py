"""The committed `.lark` files as one grammar, for stock Lark."""

from lark import Lark

from pyir_opt.dialects import MODELLED
from pyir_opt.syntax.tables import committed_rules, core_text, definitions_in


def load_lark(dialects=MODELLED, **options):
    """Several dialects may have the same rule, and Lark wants it once."""
    text = "\n".join([core_text(), *map(committed_rules, dialects)])
    grammar = "\n".join(dict.fromkeys(definitions_in(text)))
    return Lark(grammar, parser="lalr", maybe_placeholders=True, **options)
