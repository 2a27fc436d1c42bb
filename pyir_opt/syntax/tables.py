"""The LALR tables of the core and of each dialect.

They are cached on disk by the text of their rules, because importing Lark would double start-up.
"""

from __future__ import annotations

import marshal
import os
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from pyir_opt.ir import Memo

Action = int | str
"""A state to shift to, `~n` to reduce by rule `n`, or a phrase to read with the core's tables."""

Patterns = tuple[str, ...]
"""The terminals that are regexes and may come next, in the order in which to try them."""

State = tuple[Patterns | None, dict[str, Action], dict[str, Action], Action | None, dict[str, int]]
"""A state has its patterns (None if it reduces whatever comes next), its actions by a token's text,
those by a token's kind, its action for any other token, and the state to go to after each rule."""

Rule = tuple[str, int, tuple[int, ...], tuple[int, ...], str | None]
"""A rule has its name, its length, the parts that it keeps (-1 for an absent one), which of those
are lists to splice in, and the action that gives its value (None to pass its only part on)."""

Entries = dict[str, tuple[int, int]]
"""For each rule that the tables can read by itself: its first state, and its accepting state."""

SavedTables = tuple[Entries, list[bytes], list[Rule], dict[str, str], list[str]]
"""The entries, the states, the rules, the regex of each token, and the tokens that are ambiguous.

These are plain tuples, since `marshal` saves no class. Each state is marshalled by itself, since
a file visits only a few of them.
"""

LITERAL, END = "LITERAL", "END"
"""The kinds of token that any state may meet: a keyword or punctuation, and the end of the text."""

_CHECKSUM_BYTES = 4

_LAYOUT = 6
"""Part of the cache's key. Raise it when the tables of an unchanged grammar would differ."""


class BadGrammar(Exception):
    """Lark has refused some rules."""


class Tables:
    """The tables for a dialect's rules, or without those for the core."""

    def __init__(self, rules: str | None = None) -> None:
        self.entries, states, self.rules, regexes, self.conflicts = load_tables(rules)
        self.states: Memo[int, State] = Memo(lambda number: marshal.loads(states[number]))
        # Compiling a regex takes longer than reading a small file, so each waits until it is tried.
        self.matchers: Memo[str, Any] = Memo(lambda kind: _matcher(kind, regexes[kind]))
        if entry := self.entries.get("custom_op"):
            _, _, terminals, _, _ = self.states[entry[0]]
            self.entries |= dict.fromkeys(terminals, entry)


def _matcher(kind: str, regex: str) -> Callable[[str, int], re.Match[str] | None]:
    match = re.compile(regex).match
    if kind != "STRING":
        return match
    match_all = re.compile(".*", re.DOTALL).match  # This takes constant time.

    def match_string(text: str, start: int) -> re.Match[str] | None:
        """Weights are strings of many megabytes, which `find` crosses far faster than a regex."""
        if not text.startswith('"', start):
            return None
        end = text.find('"', start + 1)
        is_plain = end > 0 and text.find("\\", start, end) < 0 and text.find("\n", start, end) < 0
        return match_all(text, start, end + 1) if is_plain else match(text, start)

    return match_string


@cache
def core_tables() -> Tables:
    return Tables()


def _grammar_folder() -> str:
    return import_module("pyir_opt_grammar").__path__[0]


def _read_grammar(name: str) -> str:
    with open(os.path.join(_grammar_folder(), f"{name}.lark"), encoding="utf-8") as file:
        return file.read()


@cache
def core_text() -> str:
    return _read_grammar("core")


def committed_rules(dialect: str) -> str | None:
    """Returns the rules of a built-in dialect."""
    with suppress(FileNotFoundError):
        return _read_grammar(dialect) if dialect != "core" else None
    return None


def definitions_in(grammar: str) -> list[str]:
    """Splits a grammar into its lines, keeping together the alternatives of a rule."""
    return re.split(r"\n(?!\s+\|)", grammar)


def load_tables(rules: str | None) -> SavedTables:
    """Loads the tables from the first cache that has them, or else builds and saves them."""
    key = zlib.crc32(f"{core_text()}{rules}".encode())
    name = f"tables-{_LAYOUT}-{key:08x}.{sys.implementation.cache_tag}"
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    paths = [
        os.path.join(_grammar_folder(), "__pycache__", name),
        os.path.join(user_cache, "pyir-opt", name),
    ]
    for path in paths:
        with suppress(OSError), open(path, "rb") as file:
            checksum, data = file.read(_CHECKSUM_BYTES), file.read()
            if data and checksum == _checksum(data):
                tables: SavedTables = marshal.loads(data)
                return tables

    from pyir_opt.syntax.grammar import build_tables

    tables = build_tables(core_text(), rules)
    for path in paths:
        with suppress(OSError):
            _save(marshal.dumps(tables), path)
            break
    return tables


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
