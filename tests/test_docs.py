"""Runs the examples in the manual, each page in a folder of its own that holds `examples/`.

A code block whose first line is a comment with a file name is saved as that file. In a `console`
block each `$ command` is run, and must print the lines under it, where `...` stands for any text.
"""

import doctest
import re
import shutil

import pytest
from commands import EXAMPLES, MLIR_OPT, ROOT, run

import pyir_opt

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?://|#) ([\w.-]+\.\w+)\n")
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def page_id(page):
    return page.relative_to(ROOT).as_posix()


def run_session(session):
    for command, expected in COMMAND.findall(session):
        done = run("bash", "-c", f"exec 2>&1; {command}", status=None)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        same = doctest.OutputChecker().check_output(expected, done.stdout, flags)
        assert same, f"$ {command}\n{done.stdout}"


@pytest.mark.parametrize("page", [p for p in PAGES if "```console" in p.read_text()], ids=page_id)
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    commands = [command for command, _ in COMMAND.findall(page.read_text())]
    if not MLIR_OPT and any("mlir-opt-22" in command for command in commands):
        pytest.skip("needs mlir-opt-22")
    if any("--verify-semantics=prove" in command for command in commands):
        pytest.importorskip("z3")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, "examples")
    for language, text in BLOCK.findall(page.read_text()):
        if language == "console":
            run_session(text)
        elif name := FILE_NAME.match(text):
            (tmp_path / name[1]).write_text(text)


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_each_public_name_is_in_the_manual():
    pages = [ROOT / "docs/plugins.md", *ROOT.glob("docs/plugins/*.md")]
    words = set(re.findall(r"`@?(\w+)", "".join(page.read_text() for page in pages)))
    assert [name for name in pyir_opt.__all__ if name not in words] == []


def test_the_readmes_diff_is_what_optimize_does():
    blocks = dict(BLOCK.findall((ROOT / "README.md").read_text()))
    lines = blocks["diff"].splitlines()
    before, after = ("\n".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    assert before in (ROOT / "examples/attention.ir").read_text()
    module = pyir_opt.parse(before)
    pyir_opt.run_pipeline(module, "optimize")
    assert pyir_opt.to_text(module) == pyir_opt.to_text(pyir_opt.parse(after))
