"""Text to IR. Lark's LALR tables make drafts of the ops, and the linker makes operations of those.

The loop here runs the tables. Its tokens are plain strings, and it builds no tree.
"""

from __future__ import annotations

import gc
import re
from typing import Any

from pyir_opt.ir import Invalid, Memo, Module, Operation, Origin, Source
from pyir_opt.syntax.linker import Linker
from pyir_opt.syntax.reader import Reader
from pyir_opt.syntax.reader.base import FindDialect
from pyir_opt.syntax.shortcuts import Attempt, shortcuts_for
from pyir_opt.syntax.tables import END, LITERAL, load_tables, states


def parse_module(source: Source, find_dialect: FindDialect, allow_unregistered: bool) -> Module:
    """Returns the module in a text, not yet verified. Raises `IRError`."""
    reader = Reader(source, find_dialect, allow_unregistered)
    collecting = gc.isenabled()
    gc.disable()  # Nearly all that the parser makes stays alive, so collecting would be wasted.
    try:
        return link_module(reader, _run_tables(reader))
    finally:
        if collecting:
            gc.enable()


def link_module(reader: Reader, items: list[Any]) -> Module:
    """Links the value of the `start` rule, and wraps it in a module unless it is one."""
    builtin = reader.find_dialect("builtin")
    assert builtin
    top = Linker(reader).link_file([item for item in items if isinstance(item, tuple)])
    ops = top.blocks[0].ops
    if len(ops) == 1 and ops[0].defn is builtin.ops["module"]:
        return Module.of(ops[0], reader.file_metadata)
    wrapper = Operation(builtin.ops["module"], regions=[top], origin=Origin(reader.source))
    return Module.of(wrapper, reader.file_metadata)


def _run_tables(reader: Reader) -> Any:
    """Returns the value of the `start` rule. Raises `IRError` at the first fault."""
    try:
        return _shift_and_reduce(reader, reader.source.text)
    except Invalid as fault:
        raise reader.error(str(fault), reader.start) from None


def _shift_and_reduce(reader: Reader, text: str) -> Any:
    state, accepting, _, rules, regexes = load_tables()
    # Compiling a regex takes longer than reading a small file, so each waits until it is tried.
    matchers: Memo[str, Any] = Memo(lambda kind: re.compile(regexes[kind]).match)
    any_token = matchers[LITERAL]
    actions: Memo[str, Any] = Memo(lambda name: getattr(reader, name, None))
    shortcuts = shortcuts_for(reader)
    attempts: list[Attempt] = []
    # Three stacks of one height: the state before each symbol, its value, and where it starts.
    below: list[int] = []
    values: list[Any] = []
    starts: list[int] = []
    token: str | None = None  # the lookahead; `kind` and `start` describe it
    kind, start = END, 0
    consumed = 0  # where the last shifted token ended
    value: Any
    while True:
        patterns, by_text, by_kind, action, gotos = states[state]
        if patterns is not None:
            if token is None:
                start, end = any_token(text, consumed).span(1)
                for kind in patterns:
                    if match := matchers[kind](text, start):
                        token = match[0]
                        break
                else:
                    token, kind = text[start:end], LITERAL if start < end else END
            if token in by_text:
                action, kind = by_text[token], LITERAL
            else:
                action = by_kind.get(kind, action)
        if action is None:
            if state == accepting and kind == END:
                return values[0]
            from pyir_opt.syntax.expectations import syntax_error

            raise syntax_error(reader, states[state], token or "", start, consumed, values)

        if action >= 0:  # shift the token, or the whole of a phrase that was read before
            assert token is not None
            reader.start = start
            shortcut = shortcuts.get(token if kind == LITERAL else kind)
            known = None
            if shortcut and shortcut.rule in gotos:
                known = shortcut.recall(start, len(values), attempts)
            if shortcut and known:
                value, consumed = known
                action = gotos[shortcut.rule]
            else:
                convert = actions[kind]
                value, consumed = convert(token) if convert else token, start + len(token)
                if kind == "OP_NAME":
                    if value.form.terminal not in by_kind:
                        raise Invalid(f"'{token}' has no rule yet; run grammar/generate.py")
                    action = by_kind[value.form.terminal]
            below.append(state)
            values.append(value)
            starts.append(start)
            state, token = action, None
            continue

        # Reduce: the top `length` symbols become one, whose value the rule's action gives.
        name, length, picks, spliced, action_name = rules[~action]
        if not length:
            below.append(state)
            values.append(None)
            starts.append(consumed)
        base = len(values) - (length or 1)
        if action_name is None:
            value = values[base + picks[0]]
        else:
            value = [None if index < 0 else values[base + index] for index in picks]
            for index in spliced:
                if index:
                    value[index : index + 1] = value[index]
                else:  # a list that grows by left recursion is extended, never copied
                    value[0] += value[1:]
                    value = value[0]
            if build := actions[action_name]:
                reader.start, reader.end = starts[base], consumed
                value = build(*value)
        if length > 1:
            del below[base + 1 :], values[base + 1 :], starts[base + 1 :]
        values[base] = value
        _, _, _, _, gotos = states[below[base]]
        state = gotos[name]
        if attempts and attempts[-1].rule == name and attempts[-1].height == base:
            attempts.pop().remember(value, consumed)
