from hypothesis import given
from hypothesis import strategies as st

from pyir_opt.debug.alignment import Row, align, changed_words, small_edits
from pyir_opt.debug.diff import hunks

LINES = st.lists(st.sampled_from(["}", "a", "b", "%0 = x", "%0 = y", "%1 = x", "func.func @f()"]))


@given(LINES, LINES)
def test_rows_hold_both_sides_in_order(old, new):
    rows = align(old, new)
    assert [row.old for row in rows if row.old is not None] == old
    assert [row.new for row in rows if row.new is not None] == new


@given(LINES, LINES)
def test_hunks_turn_the_old_text_into_the_new(old, new):
    patched, position = [], 0
    for hunk in hunks(align(old, new)):
        patched += old[position : hunk.old_start]
        assert len(patched) == hunk.new_start
        patched += [row.new for row in hunk.rows if row.new is not None]
        position = hunk.old_start + sum(row.old is not None for row in hunk.rows)
    assert patched + old[position:] == new


def test_an_edited_op_meets_its_old_self_among_repeated_lines():
    old = ["%1 = op %0", "body", "}", "%2 = op %1", "body", "}", "%3 = op %2", "body", "}"]
    new = ["%2 = op %0", "body", "}", "%3 = op %2", "body", "}"]
    assert [row for row in align(old, new) if row.changed] == [
        Row("%1 = op %0", None),
        Row("body", None),
        Row("}", None),
        Row("%2 = op %1", "%2 = op %0"),
    ]


def test_a_small_edit_is_cut_out_and_a_large_one_is_not():
    assert small_edits("%2 = add %10, %b", "%2 = add %11, %b") == [
        ("%2 = add ", "%2 = add "),
        ("%10", "%11"),
        (", %b", ", %b"),
    ]
    assert small_edits("%2 = add %10, %b", "%7 = exp %a") == []


@given(st.text("ab %,", max_size=30), st.text("ab %,", max_size=30))
def test_small_edits_hold_both_lines(old, new):
    if parts := small_edits(old, new):
        assert ["".join(side) for side in zip(*parts, strict=True)] == [old, new]


def test_only_the_words_that_differ_are_marked():
    def marked(line, other):
        return [text.strip() for text, differs in changed_words(line, other) if differs]

    assert marked("%2 = add %10, %b", "%2 = add %11, %b") == ["%10"]
    assert marked("ins(%a, %b : f32, f32)", "ins(%a : f32)") == [", %b", "f32,"]
