"""What mlir-opt calls passes and reports, so that CHECK lines written for it match."""

from __future__ import annotations

from pyir_opt.rewrite import Step

_IRREGULAR = {
    "canonicalize": "Canonicalizer",
    "cse": "CSE",
    "dce": "DCE",
    "inline": "Inliner",
    "symbol-dce": "SymbolDCE",
}
_RULE = f"==={'-' * 73}==="


def pass_title(step: Step) -> str:
    return _IRREGULAR.get(step.name) or step.name.title().replace("-", "")


def report_heading(title: str) -> str:
    return "\n".join([_RULE, f"... {title} ...".center(len(_RULE)).rstrip(), _RULE])
