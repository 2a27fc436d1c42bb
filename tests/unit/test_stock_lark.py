"""The fast driver, with its memos, reads the same language as Lark itself does."""

import random
import re
from functools import cache
from pathlib import Path

import lark
import pytest
from lark.lexer import PatternRE, PatternStr
from random_programs import generate
from stock_grammar import load_lark

from pyir_opt.dialects import find_dialect
from pyir_opt.ir import Invalid, IRError, Source, verify
from pyir_opt.syntax import PrintOptions, parse_module, print_ir
from pyir_opt.syntax.parser import link_module
from pyir_opt.syntax.reader import Reader

ROOT = Path(__file__).parents[2]
FILES = sorted(
    [
        *ROOT.glob("examples/*.mlir"),
        *ROOT.glob("examples/*.ir"),
        *ROOT.glob("tests/lit/syntax/**/*.ir"),
        *ROOT.glob("tests/lit/dialects/**/*.ir"),
    ]
)


def chunks_of(path):
    return [re.sub(r"(?m)^\s*//.*\n", "", chunk) for chunk in path.read_text().split("// -----")]


def give_keywords_a_boundary(terminal):
    if isinstance(terminal.pattern, PatternStr) and terminal.pattern.value.isidentifier():
        terminal.pattern = PatternRE(rf"{terminal.pattern.value}(?![\w$.])")
        terminal.priority = 3


def give_op_its_shape(token):
    reader = Reader(Source(""), find_dialect, True)
    reader.default_dialects += ("transform",)
    return token.update(type=reader.OP_NAME(str(token)).form.entry)


@cache
def stock_parser():
    return load_lark(
        edit_terminals=give_keywords_a_boundary,
        lexer_callbacks={"OP_NAME": give_op_its_shape},
        propagate_positions=True,
    )


def evaluate(node, reader):
    """Run the reader's actions over Lark's tree."""
    if node is None:
        return None
    if isinstance(node, lark.Token):
        declared = node.type not in {terminal.name for terminal in stock_parser().terminals}
        action = getattr(reader, "OP_NAME" if declared else node.type, str)
        reader.start = node.start_pos
        return action(str(node))
    children = [evaluate(child, reader) for child in node.children]
    if not node.meta.empty:
        reader.start, reader.end = node.meta.start_pos, node.meta.end_pos
    action = getattr(reader, node.data, None)
    return action(*children) if action else children


def with_stock_lark(text):
    reader = Reader(Source(text), find_dialect, True)
    return link_module(reader, evaluate(stock_parser().parse(text), reader))


def with_fast_driver(text):
    return parse_module(Source(text), find_dialect, True)


def outcome(parse, text):
    """The IR with every op's line and column, or None if it is refused."""
    try:
        module = parse(text)
    except (lark.UnexpectedInput, Invalid, IRError):
        return None
    return print_ir(module, PrintOptions(generic=True, locations=True))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_both_parsers_agree(path):
    for chunk in chunks_of(path):
        assert outcome(with_fast_driver, chunk) == outcome(with_stock_lark, chunk), chunk


def test_a_repeated_statement_keeps_what_differs():
    text = """
        %a = "foo.op"() {s = "%a"} : () -> i32
        %b = "foo.op"() {s = "%b"} : () -> i32
        %c = "foo.op"(%a) : (i32) -> i32
        %d = "foo.op"(%b) : (i32) -> i32
        %e = "foo.op"(%c) : (i32) -> i32
          loc("elsewhere")
        %f = "foo.op"(%d) : (i32) -> i32
    """
    assert outcome(with_fast_driver, text) == outcome(with_stock_lark, text) is not None


def mutate(text, rng):
    tokens = re.findall(r"[\w%^#@!.]+|\s+|.", text)
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(tokens))
        oddities = ["", "-1", "0", "?", "9" * 30, "i0", "index", "tensor<*xf32>", "{}", "[]", '"']
        tokens[at] = rng.choice([rng.choice(tokens), rng.choice(oddities)])
    return "".join(tokens)


def test_mutated_text_is_read_or_refused_with_a_place():
    rng = random.Random(0)
    chunks = [chunk for path in FILES for chunk in chunks_of(path) if 0 < len(chunk) < 2000]
    chunks += [generate(random.Random(seed), "mixed").text for seed in range(20)]
    for _ in range(3000):
        text = mutate(rng.choice(chunks), rng)
        try:
            module = with_fast_driver(text)
            verify(module)
        except IRError as error:
            assert re.match(r"<string>:\d+:\d+: error: ", str(error)), text
        else:
            printed = print_ir(module)
            assert print_ir(with_fast_driver(printed)) == printed, text
