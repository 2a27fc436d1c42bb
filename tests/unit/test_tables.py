"""The parser works whatever state its cache is in."""

import pytest

from pyir_opt.syntax import tables

GRAMMAR = 'start: "a" IDENTIFIER\nIDENTIFIER: /[b-z]+/\n'


@pytest.fixture
def folders(tmp_path, monkeypatch):
    grammar, home = tmp_path / "grammar", tmp_path / "cache"
    grammar.mkdir()
    (grammar / "core.lark").write_text(GRAMMAR)
    monkeypatch.setattr(tables, "_grammar_folder", lambda: str(grammar))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return grammar, home


load = tables.load_tables.__wrapped__


def test_tables_are_saved_beside_the_grammar_and_keyed_by_it(folders):
    grammar, home = folders
    first = load()
    assert load() == first
    (grammar / "more.lark").write_text('%extend start: "a"\n')
    assert load() != first
    assert len(list(grammar.glob("__pycache__/*"))) == 2
    assert not home.exists()


def test_a_damaged_cache_is_rebuilt(folders):
    rules = load()[3]
    (saved,) = folders[0].glob("__pycache__/*")
    saved.write_bytes(saved.read_bytes()[:20])
    assert load()[3] == rules


def test_a_cache_that_still_loads_with_one_byte_changed_is_rebuilt(folders):
    regexes = load()[4]
    (saved,) = folders[0].glob("__pycache__/*")
    saved.write_bytes(saved.read_bytes().replace(b"[b-z]", b"[c-z]", 1))
    assert load()[4] == regexes


def test_the_users_cache_serves_when_the_grammars_folder_cannot(folders):
    grammar, home = folders
    (grammar / "__pycache__").touch()
    load()
    assert len(list(home.glob("pyir-opt/*"))) == 1


def test_no_cache_is_needed(folders):
    grammar, home = folders
    (grammar / "__pycache__").touch()
    home.touch()
    assert [rule[0] for rule in load()[3]] == ["start"]
