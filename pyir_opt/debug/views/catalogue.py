"""`--list-passes`: each pass and its options, from their docstrings and annotations."""

from __future__ import annotations

from pyir_opt.rewrite import Pass, PassRegistry

_COLUMN = 26


def describe_passes(registry: PassRegistry) -> str:
    lines = ["Passes:"]
    for definition in filter(None, map(registry.find, registry.pass_names)):
        lines += _describe(definition)
    lines += ["", "Pipelines:"]
    for name, pipeline in sorted(registry.pipelines.items()):
        lines += [_row(f"  --{name}", pipeline.summary), _row("", pipeline.text)]
    return "\n".join([*lines, ""])


def _describe(definition: Pass) -> list[str]:
    lines = [_row(f"  --{definition.name}", definition.summary)]
    for option in definition.options.values():
        default = str(option.default).lower() if option.type is bool else option.default
        lines.append(_row(f"      {option.name}={default}", f"{option.help} ({option.accepted})"))
    return lines


def _row(name: str, description: str) -> str:
    return f"{name:{_COLUMN}}  {description.strip()}".rstrip()
