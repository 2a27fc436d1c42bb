"""The page of `--report`, in a real browser at 1280 by 720 pixels."""

import re
from contextlib import closing
from pathlib import Path

import pytest
from browser import CHROMIUM, Browser
from commands import EXAMPLES, run

FAULTY = f"--load={Path(__file__).parents[1] / 'lit/debug/Inputs/faulty.py'}"
SEVEN_PASSES = ["-p", "canonicalize,cse,fold-matmul,fuse,canonicalize,cse,inplace"]
ATTENTION = (EXAMPLES / "attention.ir").read_text()
BERT = (EXAMPLES / "bert2.mlir").read_text()
TWICE = """
func.func @main(%x: i32, %n: index) -> i32 {
  %a = arith.subi %x, %x : i32
  %b = arith.subi %x, %x : i32
  %c = scf.for %i = %n to %n step %n iter_args(%sum = %a) -> i32 {
    scf.yield %sum : i32
  }
  %d = scf.for %i = %n to %n step %n iter_args(%sum = %b) -> i32 {
    %more = arith.addi %sum, %c : i32
    scf.yield %more : i32
  }
  return %d : i32
}
"""
SUBTRACTION = """
func.func @main(%x: i32, %y: i32) -> i32 {
  %square = arith.muli %x, %x : i32
  %less = arith.subi %square, %y : i32
  return %less : i32
}
"""
ODD_PASSES = '''
from pyir_opt import define_pass, find_op, parse, to_text

@define_pass()
def parse_anew(module, rw):
    """Stands for another program, which drops a line and chooses names of its own."""
    lines = [line for line in to_text(module).splitlines() if "%b = " not in line]
    new = parse("\\n".join(lines).replace("%b", "%a").replace("%more", "%0"))
    for op in module.body.ops:
        op.erase()
    for op in new.body.ops:
        op.detach()
        module.body.append(op)

@define_pass()
def square_first(module, rw):
    [op] = [op for op in module.walk() if op.name == "arith.subi"]
    rw.set_operand(op, 0, rw.before(op).build(find_op("arith.muli"), *op.operands).result)
    rw.commit("square", op)

@define_pass()
def swap_directly(module, rw):
    for op in module.walk():
        if op.name == "arith.addi":
            op.set_operands(op.operands[::-1])
'''


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs chromium")
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


@pytest.fixture(autouse=True)
def plain_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_report(text, *flags, name="input.ir", status=0, **env):
    Path(name).write_text(text)
    run("pyir-opt", name, *flags, "--report=page.html", status=status, **env)
    return Path("page.html").resolve()


@pytest.fixture
def report(browser):
    def open_report(*args, **settings):
        browser.open(write_report(*args, **settings).as_uri())
        return browser

    return open_report


@pytest.fixture(scope="module")
def bert_url(tmp_path_factory):
    page = tmp_path_factory.mktemp("bert") / "page.html"
    run("pyir-opt", *SEVEN_PASSES, f"--report={page}", input=BERT)
    return page.as_uri()


@pytest.fixture
def bert(browser, bert_url):
    browser.open(bert_url)
    return browser


def columns(page):
    return page.texts(".heading b")


def count(page):
    return page.texts("#count")[0]


def status(page):
    return " ".join(page.texts("#status")[0].split())


def lines_with(page, selector):
    """For each element that the selector finds, its column's stage and its line's first word."""
    line = "cell.querySelector('.line')?.textContent.trim().split(' ')[0] ?? ''"
    describe = f"(cell) => `${{cell.dataset.column}} ${{{line}}}`"
    return page.map(selector, f"(found) => ({describe})(found.closest('.cell'))")


def is_in_view(page, selector):
    return page.map(selector, """(found) => {
      const { left, top, height } = found.getBoundingClientRect();
      return found.contains(document.elementFromPoint(left + 8, top + Math.min(height / 2, 8)));
    }""") == [True]  # fmt: skip


def follow_from_input(page, name):
    """Clicks the definition of a value in the input, with every column shown."""
    page.evaluate("location.hash = 'columns=0,1,2,3,4,5,6,7'")
    page.press("/", *f"{name} =")
    page.click("[data-column='0'] [data-value]", name)


# ---- Opening the page


def test_it_opens_on_the_pass_that_did_most_with_no_blank_row(bert):
    assert columns(bert) == ["after fold-matmul", "after fuse"]
    assert bert.evaluate("main.scrollWidth <= main.clientWidth")
    rows = bert.texts("[data-row]")
    assert all(rows) and len(rows) <= 200
    assert is_in_view(bert, ".cursor .note:first-of-type")


def test_all_the_passes_of_optimize_are_in_view(report):
    page = report(TWICE, "--optimize")
    assert {"inline", "fuse", "inplace"} <= set(page.texts("#chart th"))
    assert page.map("header", "(header) => header.scrollWidth <= header.clientWidth") == [True]


def test_changes_and_rewrites_sit_on_their_ops_rows(report):
    page = report(TWICE, "--cse", "--dce")
    assert columns(page) == ["input", "after cse"]
    assert lines_with(page, "main .removed") == ["0 %b"]
    assert page.texts("[data-row]:has(.removed) .note b") == ["merge-equal-ops"]
    assert page.texts("main .word") == ["%b", "%a"]


def test_a_column_is_compared_with_the_one_that_is_shown_on_its_left(report):
    page = report(ATTENTION, "-p", "fold-matmul,inplace")
    page.evaluate("location.hash = 'columns=0,2'")
    page.press()
    assert lines_with(page, "main .removed") == ["0 %turned", "0 %scores"]
    assert {"nn.matmul", "nn.add_"} <= set(page.texts("[data-column='2'] .word"))


@pytest.mark.parametrize("flags", [[], ["--dce"], ["--mlir-print-op-generic", "--dce"]])
def test_a_run_that_changes_nothing_shows_its_input(report, flags):
    page = report(SUBTRACTION, *flags)
    page.press(*"np][odmjlc")
    assert columns(page) == ["input"]


def test_a_model_opens_past_its_aliases_and_its_signature_leaves_room(report):
    page = report(BERT)
    assert page.texts(".cursor")[0].startswith("func.func @main")
    assert page.map(".cursor", "(row) => row.offsetHeight") == [6 * 17]


def test_the_time_is_a_figure_only_on_request(report):
    assert "time, ms" not in report(TWICE, "--cse").texts("#chart th")
    page = report(TWICE, "--cse", "--mlir-timing")
    page.press("f")
    shown = page.map("#chart th.faint", "(name) => name.checkVisibility() && name.textContent")
    assert {"rewrites", "ops", "kernels", "bytes moved", "time, ms"} <= set(shown)


# ---- Following a value


def test_a_click_lights_one_value_and_not_its_namesakes(report):
    page = report(TWICE, "--cse")
    page.click("[data-row]:has(.edited) [data-value]", "%sum")
    assert lines_with(page, "main .chosen") == ["0 %d", "1 %d", "0 %more", "1 %more"]
    assert lines_with(page, ".definition") == ["0 %d", "1 %d"]


def test_a_replaced_value_leads_to_its_replacement(report):
    page = report(TWICE, "--cse")
    page.click("[data-value]", "%b")
    assert status(page) == "%b input: defined · cse: replaced with %a by merge-equal-ops"
    assert lines_with(page, "main .stand-in") == ["1 %a", "1 %c", "1 %d"]
    page.click("#status .link", "%a")
    assert "cse: took the place of %b" in status(page)
    page.back()
    page.click("#status .link", "merge-equal-ops")
    assert count(page) == "1 of 1 rewrite"


def test_a_value_that_moves_into_a_group_stays_lit(report):
    page = report(ATTENTION, *SEVEN_PASSES)
    follow_from_input(page, "%masked")
    assert lines_with(page, ".definition") == [f"{stage} %masked" for stage in range(8)]
    assert "fuse: moved" in status(page)
    assert page.texts("main .removed") == []


def test_a_value_that_moves_past_others_stays_lit(bert):
    follow_from_input(bert, "%20")
    assert sorted(lines_with(bert, ".definition")) == [f"{stage} %20" for stage in range(8)]
    assert re.search(r"fuse: moved, absorbed .*%19", status(bert))
    assert bert.texts("main .removed") == []
    bert.press("m")
    assert lines_with(bert, ".cursor .definition")[0] == "4 %20"


def test_a_fused_value_tells_what_it_became(bert):
    follow_from_input(bert, "%19")
    assert status(bert).endswith("fuse: fused into %20 by fuse-producer")
    bert.click("#status .link", "%20")
    assert bert.evaluate("byId('filter').value") == ""
    assert "7 %20" in lines_with(bert, ".cursor .definition")


@pytest.mark.parametrize(
    ("text", "name", "fate"),
    [
        (ATTENTION, "%turned", "fused into %scaled by fold-into-flags"),
        (ATTENTION, "%scores", "fused into %scaled by fold-into-flags"),
        (BERT, "%transposed", "fused into %51 by fold-into-maps"),
        (BERT, "%78", "fused into %transposed_30 by fold-into-maps"),
    ],
    ids=["nn-input", "nn-product", "linalg-input", "linalg-product"],
)
def test_what_is_folded_into_a_product_leads_to_it(report, text, name, fate):
    page = report(text, "--fold-matmul")
    follow_from_input(page, name)
    assert status(page).endswith(fate)


def test_a_name_that_a_later_pass_uses_again_is_another_value(report):
    text = """func.func @main(%x: i32) -> i32 {
      %0 = arith.muli %x, %x : i32
      %less = arith.subi %x, %x : i32
      return %less : i32
    }"""
    Path("odd.py").write_text(ODD_PASSES)
    page = report(text, "--load=odd.py", "--dce", "--square-first")
    follow_from_input(page, "%0")
    assert lines_with(page, "main .chosen") == ["0 %0"]
    assert lines_with(page, "main .added") == ["2 %0"]
    assert page.texts("main .edited, main .stand-in") == []
    assert "dce: removed by" in status(page)


# ---- Stepping, searching and the switches


@pytest.mark.parametrize("url", ["", "compact=1", "columns=0,1,2,3,4"])
def test_next_stops_once_at_each_rewrite_and_in_view(bert, url):
    bert.evaluate(f"location.hash = '{url}&row=0'")
    bert.press()
    rewrites = re.findall(r"(\d+) rewrite", " ".join(bert.texts(".heading")))
    total, numbers = sum(map(int, rewrites)), set()
    for key, stop in [("n", 1), ("n", 2), ("p", 1), *(("p", total - back) for back in range(20))]:
        bert.press(key)
        assert count(bert) == f"{stop} of {total} rewrites"
        assert is_in_view(bert, ".note.current")
        numbers.add(re.match(r"Rewrite (\d+)", status(bert))[1])
    assert len(numbers) == 22
    assert len(bert.texts("[data-row]")) <= 200


def test_the_filter_ignores_case_and_counts(bert):
    declined = int(re.search(r"(\d+) declined", bert.texts(".heading")[1])[1])
    bert.press(*"/Not fused")
    assert count(bert) == f"{declined} matches"
    assert all(text.startswith("not fused") for text in bert.texts(".note"))
    bert.press("x")
    assert status(bert) == "Nothing matches “Not fusedx”."


def test_the_filter_points_to_matches_in_other_passes(bert):
    bert.press(*"/dead buffer")
    assert re.fullmatch(r"Nothing matches .* in these columns, but \d+ in inplace\.", status(bert))
    bert.click("#status .link")
    assert columns(bert)[-1] == "after inplace"
    assert "dead buffer" in bert.texts(".note")[0]


def test_one_switch_shows_all_that_was_declined(bert):
    bert.press(*"[[f")
    figures = bert.texts("#chart tr:has(th.faint)")
    bert.press("d")
    [row] = [at for at, text in enumerate(figures, 2) if text.startswith("declined")]
    total = sum(int(text or 0) for text in bert.texts(f"#chart tr:nth-child({row}) td"))
    assert total and count(bert) == f"{total} declined"
    assert bert.texts(".note") == bert.texts(".note.declined") != []


def test_only_changes_leaves_out_what_is_far_from_any(report):
    page = report(TWICE, "--cse")
    page.press("o")
    assert page.texts(".gap") == ["⋯ 1 unchanged row", "⋯ 4 unchanged rows"]


def test_the_compact_switch_keeps_the_place_and_the_value(bert):
    bert.press(*"/%28 =", "Enter", "ArrowRight", "/", "Escape")
    assert "linalg.generic" in bert.texts(".cursor")[0]
    bert.press("c")
    assert all("= rsqrt(" in line for line in bert.texts(".cursor .line"))
    assert bert.texts(".cursor .definition") == ["%28", "%28"]
    assert is_in_view(bert, ".cursor .cell:first-child")


def test_a_switch_keeps_the_current_rewrite(bert):
    bert.press(*"nnnnn")
    rewrite = status(bert)
    for key in "coc":
        bert.press(key)
        assert status(bert) == rewrite and is_in_view(bert, ".note.current")


def test_print_compact_opens_the_page_so(report):
    page = report((EXAMPLES / "mlp.mlir").read_text(), "--fuse", "--print-compact")
    assert page.evaluate("byId('compact').checked")
    assert not any("linalg.generic" in line for line in page.texts(".line"))


def test_the_keyboard_reaches_the_passes_and_the_links(report):
    page = report(TWICE, "--cse", "--dce")
    page.press("ArrowRight", "Tab", "Tab", "Tab", "Enter")
    assert status(page).startswith("%a ")
    page.evaluate("document.querySelector('#chart input').focus()")
    page.press(" ", "Tab", "Tab", "Tab", "Tab", " ")
    assert columns(page) == ["after cse", "after dce"]
    page.press("?")
    assert page.texts(":popover-open")
    page.press("Escape")
    assert not page.texts(":popover-open") and page.texts("main .chosen")
    page.press("Escape")
    assert not page.texts("main .chosen")


# ---- The URL


def everything_seen(page):
    controls = page.map("input", "(one) => (one.type === 'checkbox' ? one.checked : one.value)")
    return controls, columns(page), count(page), status(page), page.texts(".cursor")


def test_reloading_and_going_back_restore_the_view(bert):
    seen = []
    for keys in (["n", "n"], ["]"], ["c"], ["o"], [*"/func", "Enter"], ["l", "n"], ["d"]):
        bert.press(*keys)
        seen.append(everything_seen(bert))
        bert.reload()
        assert everything_seen(bert) == seen[-1]
    for earlier in reversed(seen[:-1]):
        bert.back()
        assert everything_seen(bert) == earlier


def test_reloading_comes_back_to_where_the_reader_scrolled(bert):
    bert.evaluate("main.scrollTop = 9000")
    bert.evaluate("""new Promise((done) => {
      const poll = () => (location.hash ? done() : setTimeout(poll, 50));
      poll();
    })""")
    cursor = bert.texts(".cursor")
    bert.reload()
    assert bert.texts(".cursor") == cursor != []
    assert bert.evaluate("main.scrollTop") > 4000


def test_a_url_from_another_run_falls_back_on_the_defaults(browser, bert_url):
    browser.open(f"{bert_url}#chunk=3&columns=40,x&row=99999&stop=9999&compact=constructor&a=b")
    assert columns(browser) == ["after fold-matmul", "after fuse"]
    assert browser.texts(".cursor .line") == ["}", "}"]
    assert not browser.evaluate("byId('compact').checked")


# ---- Failures, and passes that leave no record


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--crash"], "the pass 'crash' raised ZeroDivisionError: on purpose"),
        (["--invalidate"], "the pass 'invalidate' left invalid IR:\n'arith.addi' op requires"),
        (["--miscompile", "--bisect"], "rewrite 1, 'add-instead' in the pass 'miscompile'"),
    ],
)
def test_a_failure_is_shown_at_its_op(report, flags, message):
    page = report(SUBTRACTION, FAULTY, "--cse", *flags, status=1)
    assert page.texts(".heading .failed") == [f"after {flags[0][2:]}"]
    assert page.texts(".note.error")[0].startswith(message)
    assert lines_with(page, ".note.error") == ["2 %less"]
    assert is_in_view(page, ".note.error")


def test_each_chunk_has_a_page_and_the_one_that_failed_comes_first(report):
    text = f"func.func private @f()\n// -----{TWICE}"
    page = report(text, "--split-input-file", FAULTY, "--cse", "--crash", status=1)
    assert page.texts("option") == ["input.ir:1", "input.ir:2 (failed)"]
    assert columns(page) == ["after cse", "after crash"]
    page.evaluate("byId('chunk').focus()")
    page.press("ArrowUp")
    page.reload()
    assert "func.func private @f()" in page.texts(".line")


def test_values_are_followed_through_a_step_that_parses_the_module_anew(report):
    Path("odd.py").write_text(ODD_PASSES)
    page = report(TWICE, "--load=odd.py", "--parse-anew")
    assert page.texts(".heading")[1] == "after parse-anew no rewrite recorded"
    assert len(page.texts("main .removed")) == 1 and not page.texts("main .added")
    page.click("[data-value]", "%more")
    assert page.texts(".definition") == ["%more", "%0"]
    assert "renamed to %0" in status(page)


@pytest.mark.parametrize("flag", ["--swap-directly", "--never-commit"])
def test_edits_outside_a_rewrite_are_still_stops(report, flag):
    Path("odd.py").write_text(ODD_PASSES)
    text = SUBTRACTION.replace("arith.muli %x, %x", "arith.addi %x, %y")
    page = report(text, "--load=odd.py", FAULTY, flag)
    page.press("n")
    assert count(page) == "1 of 1 change"
    assert len(page.texts(".cursor .edited")) == 2


# ---- The arena

PLANNED = ["-p", "one-shot-bufferize{bufferize-function-boundaries},plan-memory"]


def layers(name, count):
    """Each result is read by the next op alone, so two buffers live at a time."""
    lines = [f"func.func {name}(%v0: tensor<4x4xf32>) -> f32 {{"]
    for i in range(1, count + 1):
        lines += [
            f"%e{i} = tensor.empty() : tensor<4x4xf32>",
            f"%v{i} = linalg.transpose ins(%v{i - 1} : tensor<4x4xf32>)"
            f" outs(%e{i} : tensor<4x4xf32>) permutation = [1, 0]",
        ]
    lines += ["%c0 = arith.constant 0 : index"]
    lines += [f"%r = tensor.extract %v{count}[%c0, %c0] : tensor<4x4xf32>", "return %r : f32", "}"]
    return "\n".join(lines)


def chosen_box(page):
    (place,) = page.map(".box.chosen", "({ style }) => [style.left, style.top]")
    return [round(float(part.rstrip("%"))) for part in place]


def test_a_click_on_a_box_goes_to_its_view(report):
    page = report(layers("@main", 4), *PLANNED)
    assert "4 buffers in 128 bytes of arena. At most 128 bytes" in page.texts("#caption")[0]
    page.click(".box:last-child")
    (name,) = page.texts(".box.chosen")
    assert f"{name}: 64 bytes at offset 64 of %arena" in page.texts("#caption")[0]
    assert page.texts(".cursor .line")[-1].startswith(f"{name} = memref.view %arena[%c64]")
    page.reload()
    assert page.texts(".box.chosen") == [name]


def test_the_keys_reach_each_of_a_thousand_boxes(report):
    page = report(layers("@main", 1000), *PLANNED)
    assert len(page.texts(".box")) == 1000
    page.press("b", "ArrowRight")
    assert chosen_box(page) == [0, 0]
    page.press("ArrowDown")
    assert chosen_box(page) == [0, 50]
    page.press("End", *"+++++")
    assert chosen_box(page)[0] == 100
    (box,) = page.map(".box.chosen", "(box) => box.getBoundingClientRect().toJSON()")
    assert box["width"] > 20
    assert 0 < box["left"] < 1280
    assert "memref.view" in page.texts(".cursor .line")[-1]


def test_each_function_has_its_drawing_and_its_name_is_text(report):
    page = report(layers("@main", 2) + layers('@"<i>"', 3), *PLANNED)
    assert page.texts("#drawing option") == ["@main", "@<i>"]
    page.evaluate("byId('drawing').focus()")
    page.press("ArrowDown")
    assert len(page.texts(".box")) == 3
    assert page.texts("i") == []
    page.press("a")
    assert page.map("#memory", "(section) => section.hidden") == [True]


def test_a_run_without_an_arena_shows_no_sign_of_one(report):
    page = report(TWICE, "--cse")
    page.press("a", "b", "+")
    assert page.map("#memory, label:has(#arena)", "(one) => one.offsetHeight") == [0, 0]


# ---- The file


def test_the_users_text_is_text(report):
    text = "</script><img src=x onerror=alert(1)><!-- $data ${js}"
    page = report(f'module attributes {{my.text = "{text}"}} {{}}', "--cse", name="<i>&amp;.ir")
    assert page.evaluate("document.title") == "<i>&amp;.ir"
    assert text in page.texts(".line")[0]
    page.press(*"/<i>")
    assert status(page) == "Nothing matches “<i>”."
    assert page.texts("img, i") == []


def test_the_page_loads_nothing_and_has_the_same_bytes_each_time():
    pages = [write_report(BERT, "--optimize", PYTHONHASHSEED=seed).read_bytes() for seed in "12"]
    assert pages[0] == pages[1]
    assert not re.search(rb"https?:|url\(|<link|src=", pages[0])


def test_the_report_does_not_change_the_output():
    flags = ["--optimize", "--lower"]
    plain = run("pyir-opt", *flags, input=BERT).stdout
    assert run("pyir-opt", *flags, "--report=page.html", input=BERT).stdout == plain
