"""What all commands share: mlir-opt's way of spelling arguments, and how a failure is shown."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NoReturn

import click

from pyir_opt import plugins
from pyir_opt.cli import die_of, interrupt_on_termination
from pyir_opt.cli.files import protect, read_arguments
from pyir_opt.cli.options import ExternalCommand, Flags
from pyir_opt.ir import IRError, did_you_mean
from pyir_opt.ir.diagnostics import printable_lines
from pyir_opt.ir.limits import PYTHON_RECURSION
from pyir_opt.passes import registry
from pyir_opt.rewrite import Pass, Step

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_NAME_WIDTH = 26
_TRUTH = {"": True, "true": True, "1": True, "false": False, "0": False}


class ValueFlag(click.Option):
    """`--name[=VALUE]`. Alone it has the value `bare`, and never takes the next argument."""

    def __init__(self, *args: Any, bare: str, **settings: Any) -> None:
        if settings.get("metavar") == "PASSES":
            settings |= {"multiple": True, "callback": self._joined}
        super().__init__(*args, **settings)
        self.bare = bare

    def _joined(self, ctx: click.Context, _: object, lists: tuple[str, ...]) -> str | None:
        """Lists of passes add up, and the bare flag stands for every pass."""
        if not lists:
            return None
        return self.bare if self.bare in lists else ",".join(lists)

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        return record and (f"{self.opts[0]}[={self.metavar}]", record[1])


class Command(click.Command):
    """Use as `@click.command(cls=Command)`. The function may return true to say that it failed."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.context_settings["help_option_names"] = ["-h", "--help"]
        click.version_option(package_name="pyir-opt", message="%(package)s %(version)s")(self)

    def __call__(self) -> NoReturn:
        """Runs the command and exits. Every failure gives a short message and status 1."""
        sys.setrecursionlimit(PYTHON_RECURSION)
        failed = True
        try:
            interrupt_on_termination()
            failed = bool(self.main(standalone_mode=False))
        except click.Abort as abort:
            die_of(abort.__context__)
        except Exception as failure:
            say(_describe_failure(failure))
            say_notes(failure)
        gc.freeze()  # Otherwise Python would spend time freeing the module as it exits.
        sys.exit(int(failed))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            args = list(_with_response_files(args, self._options(ctx)))
            if "load" in self._options(ctx):
                _load_plugins(args)
            args = self._normalized(ctx, iter(args))
        return super().parse_args(ctx, args)

    def _normalized(self, ctx: click.Context, args: Iterator[str]) -> list[str]:
        """Rewrites mlir-opt's spellings for click: one or two dashes, and `=` or a space."""
        options = self._options(ctx)
        switches: dict[str, bool] = {}  # click cannot turn a flag off again.
        others: list[str] = []
        for arg in args:
            name, equals, value = arg.lstrip("-").partition("=")
            if arg == "--":
                others += [arg, *args]
            elif arg == "-" or not arg.startswith("-"):
                others.append(arg)
            elif name not in options:
                others += self.other_flag(name, value, list(options))
            elif options[name].is_flag:
                switches[_long_name(options[name])] = _truth(options[name], value)
            else:
                others += self.valued_flag(options[name], value if equals else None, args)
        return [*(flag for flag, is_on in switches.items() if is_on), *others]

    def _options(self, ctx: click.Context) -> dict[str, click.Option]:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        return {name.lstrip("-"): option for option in options for name in option.opts}

    def valued_flag(
        self, option: click.Option, value: str | None, rest: Iterator[str]
    ) -> list[str]:
        """Returns the arguments for an option, whose value may be the next of the `rest`."""
        if value is None:
            value = option.bare if isinstance(option, ValueFlag) else next(rest, None)
        return [_long_name(option)] if value is None else [_long_name(option), value]

    def other_flag(self, name: str, value: str, known: list[str]) -> list[str]:
        """Returns the arguments that replace an unknown flag, or raises `IRError`."""
        hint = did_you_mean(f"--{name}", [f"--{option}" for option in known if len(option) > 1])
        hint = hint or f"; see '{self.name} --help'"
        raise IRError(f"Unknown command line argument '--{name}'{hint}")


class PipelineCommand(Command):
    """A command that takes passes as flags: `--cse` is short for `--pass-pipeline=cse`."""

    def valued_flag(
        self, option: click.Option, value: str | None, rest: Iterator[str]
    ) -> list[str]:
        match super().valued_flag(option, value, rest):
            case ["--external", command]:
                return ["--pass-pipeline", ExternalCommand(command)]
            case args:
                return args

    def other_flag(self, name: str, value: str, known: list[str]) -> list[str]:
        if name not in registry.names:
            plugins.load_installed()
        if name not in registry.names:
            from pyir_opt.rewrite.upstream import describe_missing_pass

            if missing := describe_missing_pass(name, "--"):
                raise IRError(missing)
            return super().other_flag(name, value, known + registry.names)
        return ["--pass-pipeline", f"{name}{{{value}}}"]

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"\n{pass_list()}")

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        flags = [f"--{name}" for name in registry.names if incomplete]
        passes = [CompletionItem(flag) for flag in flags if flag.startswith(incomplete)]
        return super().shell_complete(ctx, incomplete) + passes


def read_steps(flags: Flags, *, quiet: bool = False) -> list[Step]:
    """Returns the steps that the flags of a `PipelineCommand` ask for, in their order.

    With `quiet`, the stderr of a command that succeeds is not shown.
    """
    steps = []
    for text in flags["pass_pipeline"]:
        if isinstance(text, ExternalCommand):
            from pyir_opt.cli.external import Tool

            steps.append(Tool(text, flags, quiet=quiet).as_step())
        else:
            steps += plugins.read_pipeline(text)
    return steps


def pass_list() -> str:
    """Describes each pass and its options, from their docstrings and annotations."""
    plugins.load_installed()
    lines = ["Passes:"]
    for definition in filter(None, map(registry.find, registry.pass_names)):
        lines += _describe_pass(definition)
    lines += ["", "Pipelines:"]
    for name, pipeline in sorted(registry.pipelines.items()):
        lines += [_row(f"  --{name}", pipeline.summary), _row("", pipeline.text)]
    return "\n".join([*lines, ""])


def _describe_pass(definition: Pass) -> list[str]:
    lines = [_row(f"  --{definition.name}", definition.summary)]
    for option in definition.options.values():
        default = option.spell(option.default)
        lines.append(_row(f"      {option.name}={default}", f"{option.help} ({option.accepted})"))
    return lines


def _row(name: str, description: str) -> str:
    return f"{name:{_NAME_WIDTH}}  {description.strip()}".rstrip()


def _load_plugins(args: list[str]) -> None:
    """Loads the plugins before the arguments are parsed, since their passes are flags too."""
    ours = set(sys.modules)
    for arg, following in pairwise([*args, ""]):
        flag, _, path = arg.partition("=")
        if flag in ("-load", "--load") and (path or following):
            plugins.load_file(path or following)
    # The plugins are inputs, and so is whatever they have imported.
    for name in sys.modules.keys() - ours:
        protect(getattr(sys.modules[name], "__file__", None))


def _with_response_files(
    args: Iterable[str], options: Mapping[str, click.Option], within: tuple[str, ...] = ()
) -> Iterator[str]:
    """Replaces each `@file` by the arguments in it.

    An option's value stays, so that `--entry @main` does not read a file that is called `main`.
    """
    is_value = False
    for arg in args:
        path = arg[1:]
        if is_value or not _names_response_file(arg):
            yield arg
        elif path in within:
            raise IRError(f"recursive expansion of '{arg}'")
        else:
            yield from _with_response_files(read_arguments(path), options, (*within, path))
        option = options.get(arg.lstrip("-")) if arg.startswith("-") and not is_value else None
        is_value = option is not None and not (option.is_flag or isinstance(option, ValueFlag))


def _names_response_file(arg: str) -> bool:
    """`@x` is an ordinary argument if it is itself a file's name, or if there is no file `x`."""
    if not arg.startswith("@") or os.path.exists(arg):
        return False
    return os.path.exists(arg[1:]) and not os.path.isdir(arg[1:])


def _long_name(option: click.Option) -> str:
    return max(option.opts, key=len)


def _truth(option: click.Option, value: str) -> bool:
    if value.lower() not in _TRUTH:
        raise IRError(f"'{_long_name(option)}' takes true or false, not '{value}'")
    return _TRUTH[value.lower()]


def say(message: object) -> None:
    """Writes a line to stderr."""
    print(message, file=sys.stderr)


def say_notes(failure: Exception) -> None:
    for note in getattr(failure, "__notes__", ()):
        say(note)


def _describe_failure(failure: Exception) -> object:
    if isinstance(failure, IRError):
        return failure
    if isinstance(failure, click.ClickException):
        return IRError(failure.format_message())
    if isinstance(failure, MemoryError):
        return IRError("out of memory")
    from pyir_opt.debug.crashes import describe_crash

    return printable_lines(describe_crash(failure))
