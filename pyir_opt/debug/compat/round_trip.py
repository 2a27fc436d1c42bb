"""`--verify-roundtrip`: the input must print, in both forms, as text that reads back the same."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.ir import IRError, Module, Source
from pyir_opt.plugins import find_dialect
from pyir_opt.rewrite import Instrumentation, Step
from pyir_opt.syntax import PrintOptions, parse_module, print_ir

_EVERYTHING = PrintOptions(generic=True, locations=True, renumber=True)


class RoundTrip(Instrumentation):
    def before_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        original = print_ir(module.clone(), _EVERYTHING)
        for form in ("custom", "generic"):
            text = print_ir(module, PrintOptions(generic=form == "generic", locations=True))
            copy = parse_module(Source(text, f"<{form} form>"), find_dialect, True)
            if print_ir(copy, _EVERYTHING) != original:
                raise IRError(f"the {form} form does not read back as the same IR", module.origin)
