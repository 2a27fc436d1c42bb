"""The grammar's LALR tables, cached on disk because importing Lark would double start-up."""

from __future__ import annotations

import marshal
import os
import sys
import zlib
from contextlib import suppress
from functools import cache
from importlib import import_module

from pyir_opt.ir import Memo

Action = int
"""A state to shift to, or `~n` to reduce by rule `n`."""

Patterns = tuple[str, ...]
"""The terminals that are regexes and may come next, in the order in which to try them."""

State = tuple[Patterns | None, dict[str, Action], dict[str, Action], Action | None, dict[str, int]]
"""A state has its patterns (None if it reduces whatever comes next), its actions by a token's text,
those by a token's kind, its action for any other token, and the state to go to after each rule."""

Rule = tuple[str, int, tuple[int, ...], tuple[int, ...], str | None]
"""A rule has its name, its length, the parts that it keeps (-1 for an absent one), which of those
are lists to splice in, and the action that gives its value (None to pass its only part on)."""

Tables = tuple[int, int, list[bytes], list[Rule], dict[str, str]]
"""The first state, the accepting state, all states, the rules, and the regex of each token.

These are plain tuples, since `marshal` saves no class. Each state is marshalled by itself, since
a file visits only a few of them.
"""

LITERAL, END = "LITERAL", "END"
"""The kinds of token that any state may meet: a keyword or punctuation, and the end of the text."""

_CHECKSUM_BYTES = 4

_LAYOUT = 5
"""Part of the cache's key. Raise it when the tables of an unchanged grammar would differ."""


def _grammar_folder() -> str:
    return import_module("pyir_opt_grammar").__path__[0]


def grammar_text() -> str:
    """All the `.lark` files as one grammar, with `core.lark` first."""
    folder, parts = _grammar_folder(), []
    for name in sorted(os.listdir(folder), key=lambda name: (name != "core.lark", name)):
        if name.endswith(".lark"):
            with open(os.path.join(folder, name), encoding="utf-8") as file:
                parts.append(file.read())
    return "\n".join(parts)


@cache
def load_tables() -> Tables:
    """Loads the tables from the first cache that has them, or else builds and saves them."""
    grammar = grammar_text()
    name = f"tables-{_LAYOUT}-{zlib.crc32(grammar.encode()):08x}.{sys.implementation.cache_tag}"
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    paths = [
        os.path.join(_grammar_folder(), "__pycache__", name),
        os.path.join(user_cache, "pyir-opt", name),
    ]
    for path in paths:
        with suppress(OSError), open(path, "rb") as file:
            checksum, data = file.read(_CHECKSUM_BYTES), file.read()
            if data and checksum == _checksum(data):
                tables: Tables = marshal.loads(data)
                return tables

    from pyir_opt.syntax.grammar import build_tables

    tables = build_tables(grammar)
    for path in paths:
        with suppress(OSError):
            _save(marshal.dumps(tables), path)
            break
    return tables


states: Memo[int, State] = Memo(lambda number: marshal.loads(load_tables()[2][number]))


def _checksum(data: bytes) -> bytes:
    """Starts a cache file. Damaged tables may well load, and would then refuse valid input."""
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _save(data: bytes, path: str) -> None:
    """Another run may be reading or writing the same path, so the file appears all at once."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = f"{path}.{os.getpid()}"
    try:
        with open(partial, "wb") as file:
            file.write(_checksum(data) + data)
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)
