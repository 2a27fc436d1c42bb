"""The rules for `nn`. They see an in-place variant as its plain op."""

from pyir_opt.passes.canonicalize.nn import groups, identities, layouts, values

RULES = [*values.RULES, *layouts.RULES, *identities.RULES, *groups.RULES]
