"""Reading input and writing output, for all commands. `-` is stdin or stdout.

A command may overwrite an input only with a complete version of that same program. So every input
is recorded here, and every write is checked against that record. Files are compared by device and
inode, so links and redirections are recognized too.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING

from pyir_opt.importers import is_paddle_program, read_module
from pyir_opt.ir import IRError, Module, Source
from pyir_opt.ir.diagnostics import printable_lines
from pyir_opt.plugins import find_dialect

if TYPE_CHECKING:
    from pyir_opt.cli.options import Flags
    from pyir_opt.dialects.numeric import Array
    from pyir_opt.runtime import DataFile

BYTECODE_MAGIC = b"ML\xefR"
_STDIN, _STDOUT = 0, 1
_PIECE = 1 << 20

_programs: list[str | int] = []
"""The path or the descriptor of each program that was read."""
_other_inputs: list[str] = []


def protect(path: str | None) -> None:
    """Notes an input that is not a program. Nothing may be written over it."""
    if path:
        _other_inputs.append(path)


def read_source(path: str) -> Source:
    name = "<stdin>" if path == "-" else path
    _programs.append(_STDIN if path == "-" else path)
    with _explained(f"cannot open input file '{name}'"), _open(_programs[-1], "rb") as file:
        data = file.read()
    if data.startswith(BYTECODE_MAGIC):
        raise IRError(f"'{name}' is MLIR bytecode; pipe it through mlir-opt to get text")
    source = Source(data.decode("utf-8-sig", "surrogateescape"), name)
    if is_paddle_program(source):
        protect(f"{os.path.splitext(path)[0]}.pdiparams")
    return source


def read_arguments(path: str) -> list[str]:
    """Returns the words of a response file, which are quoted as in a shell."""
    import shlex

    protect(path)
    with _explained(f"cannot open '@{path}'"), _open(path, "rb") as file:
        text = file.read().decode("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise IRError(f"cannot read arguments from '{path}': it is not text")
    try:
        return shlex.split(text)
    except ValueError as fault:
        raise IRError(f"cannot read arguments from '{path}': {str(fault).lower()}") from None


def load_module(source: Source, flags: Flags) -> Module:
    """Returns the verified module that a command's input holds, as the `READING` options ask."""
    module = read_module(source, find_dialect, flags["allow_unregistered_dialect"])
    if flags["embed_weights"]:
        _embed_weights(source, module, flags["file"])
    return module


def _embed_weights(source: Source, module: Module, path: str) -> None:
    if not is_paddle_program(source):
        raise IRError(f"--embed-weights is for a Paddle program, and '{source.name}' is MLIR text")
    if path == "-":
        raise IRError("--embed-weights needs the program's file name, to find its .pdiparams")
    from pyir_opt.importers.paddle.weights import weights_beside
    from pyir_opt.transforms.arguments import bind_arguments

    (main,) = module.children
    bind_arguments(main, weights_beside(path, module, required=True))


def load_inputs(path: str, source: Source, get_module: Callable[[], Module]) -> DataFile:
    """Reads the file of `--inputs`, and adds the weights of a Paddle program."""
    from pyir_opt.runtime import DataFile

    data = DataFile.load(path)
    if not is_paddle_program(source):
        return data
    from pyir_opt.importers.paddle.weights import with_weights

    return with_weights(data, get_module(), source.name)


def load_weights(source: Source, module: Module) -> dict[int, Array]:
    """Returns the arguments that are saved beside a Paddle program, by position."""
    if not is_paddle_program(source):
        return {}
    from pyir_opt.importers.paddle.weights import weights_beside

    return weights_beside(source.name, module)


def is_input(path: str) -> bool:
    """Whether writing there would change a file that the command has read."""
    return _is_among(path, [*_programs, *_other_inputs])


def check_output(path: str | None, same_program: bool = False) -> None:
    """Refuses to overwrite an input. A command calls this early, so that no work is wasted.

    `same_program` says that the output is the whole of the input program, which it may replace.
    """
    if path is None:
        return
    may_replace = same_program and not is_stream(path) and not _is_among(path, _other_inputs)
    if not may_replace and is_input(path):
        raise IRError(
            f"cannot write '{_output_name(path)}': it is an input of this command, "
            "and what it holds would be lost"
        )


def _is_among(output: str, inputs: Iterable[str | int]) -> bool:
    identity = _identity(_STDOUT if output == "-" else output)
    return identity is not None and identity in map(_identity, inputs)


def _identity(file: str | int) -> tuple[int, int] | None:
    """Returns the device and inode of a regular file. Others, such as terminals, hold no data."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(file)).st_mode):
            return status.st_dev, status.st_ino
    return None


def _output_name(path: str) -> str:
    return "<stdout>" if path == "-" else path


def write_output(path: str, content: str | bytes, same_program: bool = False) -> None:
    """A regular file is replaced whole or not at all. Anything else is opened and written."""
    check_output(path, same_program)
    with _explained(f"cannot write '{_output_name(path)}'"):
        if path == "-":
            print(end="", flush=True)  # what a plugin has printed comes first
            _write(_STDOUT, content)
        elif _is_replaceable(path):
            _replace(os.path.realpath(path), content)
        else:
            _write(path, content)


def _encoded(content: str | bytes) -> Iterator[bytes]:
    """Encodes the content piece by piece, so that a large model is not held in memory twice."""
    for start in range(0, len(content), _PIECE):
        piece = content[start : start + _PIECE]
        yield piece.encode(errors="surrogateescape") if isinstance(piece, str) else piece


def is_stream(path: str) -> bool:
    """Whether it is a device, a pipe, or a name such as `/dev/stdout` for an open file."""
    if path == "-" or os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path)


def _is_replaceable(path: str) -> bool:
    return not is_stream(path) and (not os.path.exists(path) or os.access(path, os.W_OK))


def _open(target: str | int, mode: str) -> IO[bytes]:
    return open(target, mode, closefd=isinstance(target, str))


def _write(target: str | int, content: str | bytes) -> None:
    with _open(target, "ab") as file:
        if file.isatty():
            if isinstance(content, bytes):
                raise IRError("binary data is not written to a terminal; name a file")
            content = printable_lines(content)
        file.writelines(_encoded(content))


def _replace(path: str, content: str | bytes) -> None:
    draft = os.path.join(os.path.dirname(path), f".pyir-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(draft, os.stat(path).st_mode)
            file.writelines(_encoded(content))
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has closed the pipe, and click then ends the run in silence.
    except OSError as error:
        raise IRError(f"{failure}: {error.strerror}") from None
