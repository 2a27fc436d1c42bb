"""Text to IR. Lark's LALR tables make drafts of the ops, and the linker makes operations of those.

The loop here runs the tables. Its tokens are plain strings, and it builds no tree.

The core and each dialect have tables of their own, which call one another as functions do. At an
op's name the loop enters the tables of that op's dialect. Those call back into the core's for a
type, an attribute or a region. All share one stack of values, so deep nesting does not recurse.
"""

from __future__ import annotations

import gc
from typing import Any, cast

from pyir_opt.ir import Invalid, Memo, Module, Operation, Origin, Source
from pyir_opt.syntax.drafts import Draft
from pyir_opt.syntax.linker import Linker
from pyir_opt.syntax.reader import Reader
from pyir_opt.syntax.reader.base import BaseReader, FindDialect
from pyir_opt.syntax.rules import tables_for
from pyir_opt.syntax.shortcuts import Attempt, shortcuts_for
from pyir_opt.syntax.tables import END, LITERAL, Tables, core_tables


def parse_module(source: Source, find_dialect: FindDialect, allow_unregistered: bool) -> Module:
    """Returns the module in a text, not yet verified. Raises `IRError`."""
    reader = Reader(source, find_dialect, allow_unregistered)
    collecting = gc.isenabled()
    gc.disable()  # Nearly all that the parser makes stays alive, so collecting would be wasted.
    try:
        return link_module(reader, run_tables(reader, core_tables(), "start", 0)[0])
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


def run_tables(reader: BaseReader, tables: Tables, rule: str, offset: int) -> tuple[Any, int]:
    """Reads a rule at an offset, and returns its value and its end. Raises `IRError`."""
    try:
        return _shift_and_reduce(reader, tables, rule, offset)
    except Invalid as fault:
        raise reader.error(str(fault), reader.start) from None


def _tables_of(op: Draft, reader: BaseReader) -> Tables:
    dialect = reader.find_dialect(op.defn.dialect_name)
    assert dialect
    assert op.form
    return tables_for(dialect, op.form.entry)


def _shift_and_reduce(
    reader: BaseReader, tables: Tables, name: str, consumed: int
) -> tuple[Any, int]:
    """`consumed` is where the last shifted token ended."""
    text, core = reader.source.text, core_tables()
    state, accepting = tables.entries[name]
    # For each call: the caller's tables, its state, its accepting state, and the rule it awaits.
    callers: list[tuple[Tables, int, int, str]] = []
    actions: Memo[str, Any] = Memo(lambda name: getattr(reader, name, None))
    shortcuts = shortcuts_for(reader)
    attempts: list[Attempt] = []
    # Three stacks of one height: the state before each symbol, its value, and where it starts.
    below: list[int] = []
    values: list[Any] = []
    starts: list[int] = []
    token: str | None = None  # the lookahead; `kind` and `start` describe it
    kind, start = END, 0
    value: Any
    while True:
        patterns, by_text, by_kind, action, gotos = tables.states[state]
        if patterns is not None:
            if token is None:
                matchers = tables.matchers
                start, end = matchers[LITERAL](text, consumed).span(1)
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
            if state != accepting or (patterns is not None and kind != END):
                from pyir_opt.syntax.expectations import syntax_error

                raise syntax_error(
                    reader, tables.states[state], token or "", start, consumed, values
                )
            if not callers:
                return values[0], consumed
            # Return to the caller, which may read the lookahead as another kind of token.
            tables, below[-1], accepting, name = callers.pop()
            _, _, _, _, gotos = tables.states[below[-1]]
            state, token = gotos[name], None
            continue

        if isinstance(action, str):  # call the core's tables, unless a memo has the whole phrase
            shortcut = shortcuts.get(token or "")
            if shortcut and action in shortcut.phrases and (known := shortcut.recall(start, 0, [])):
                value, consumed = known
                below.append(state)
                values.append(value)
                starts.append(start)
                state, token = gotos[action], None
            else:
                callers.append((tables, state, accepting, action))
                tables, (state, accepting) = core, core.entries[action]
            continue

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
                if kind == "OP_NAME":  # call the dialect's tables, and shift it there
                    callers.append((tables, state, accepting, "custom_op"))
                    tables = _tables_of(value, reader)
                    state, accepting = tables.entries["custom_op"]
                    _, _, by_kind, _, _ = tables.states[state]
                    action = cast(int, by_kind[value.form.entry])
            below.append(state)
            values.append(value)
            starts.append(start)
            state, token = action, None
            continue

        # Reduce: the top `length` symbols become one, whose value the rule's action gives.
        name, length, picks, spliced, action_name = tables.rules[~action]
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
        _, _, _, _, gotos = tables.states[below[base]]
        state = gotos[name]
        if attempts and attempts[-1].rule == name and attempts[-1].height == base:
            attempts.pop().remember(value, consumed)
