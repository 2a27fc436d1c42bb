"""The parser works whatever state its cache is in."""

import pytest

from pyir_opt.syntax import tables

RULES = "%declare OP_A\n%extend custom_op: OP_A LETTERS\nLETTERS: /[b-z]+/\n"


@pytest.fixture
def folders(tmp_path, monkeypatch):
    grammar, home = tmp_path / "grammar", tmp_path / "cache"
    grammar.mkdir()
    tables.core_text()  # It is read once, from the real folder.
    monkeypatch.setattr(tables, "_grammar_folder", lambda: str(grammar))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return grammar, home


def load(rules=RULES):
    return tables.load_tables(rules)


def test_tables_are_saved_beside_the_grammar_and_keyed_by_it(folders):
    grammar, home = folders
    first = load()
    assert load() == first
    assert load(RULES + '%extend custom_op: OP_A "a"\n') != first
    assert len(list(grammar.glob("__pycache__/*"))) == 2
    assert not home.exists()


def test_a_damaged_cache_is_rebuilt(folders):
    rules = load()[2]
    (saved,) = folders[0].glob("__pycache__/*")
    saved.write_bytes(saved.read_bytes()[:20])
    assert load()[2] == rules


def test_a_cache_that_still_loads_with_one_byte_changed_is_rebuilt(folders):
    regexes = load()[3]
    (saved,) = folders[0].glob("__pycache__/*")
    saved.write_bytes(saved.read_bytes().replace(b"[b-z]", b"[c-z]", 1))
    assert load()[3] == regexes


def test_the_users_cache_serves_when_the_grammars_folder_cannot(folders):
    grammar, home = folders
    (grammar / "__pycache__").touch()
    load()
    assert len(list(home.glob("pyir-opt/*"))) == 1


def test_no_cache_is_needed(folders):
    grammar, home = folders
    (grammar / "__pycache__").touch()
    home.touch()
    assert {rule[0] for rule in load()[2]} == {"custom_op"}


def test_a_dialects_tables_leave_out_the_cores_large_phrases(folders):
    rules = load('%declare OP_A\n%extend custom_op: OP_A types "=" attribute region\n')[2]
    assert not {"tensor_type", "dict", "operation"} & {rule[0] for rule in rules}
