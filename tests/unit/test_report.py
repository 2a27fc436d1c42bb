"""The page of `--report`, in a real browser."""

import html
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from commands import EXAMPLES, run

CHROMIUM = shutil.which("chromium")
FAULTY = Path(__file__).parents[1] / "lit/debug/Inputs/faulty.py"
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
HARNESS = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((found) => found.textContent.trim());
const lit = () => all("[data-value]").filter(
  (value) => getComputedStyle(value).backgroundColor.startsWith("rgb(255"));
const draw = () => view.batches.slice(0, 2).forEach(drawBatch);
draw();
document.body.dataset.answer = JSON.stringify((() => { SCRIPT })());
</script>"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")


@pytest.fixture(autouse=True)
def plain_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(text, *flags, name="input.ir", status=0):
    Path(name).write_text(text)
    run("pyir-opt", name, *flags, "--report=page.html", status=status)


def in_browser(script):
    """What the script returns, once the page has loaded."""
    page = Path("page.html")
    page.write_text(page.read_text() + HARNESS.replace("SCRIPT", script))
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{what}" for what in quiet)]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    shown = run(CHROMIUM, *flags, "--user-data-dir=profile", "--dump-dom", page.resolve().as_uri())
    return json.loads(html.unescape(re.search(r'data-answer="([^"]*)"', shown.stdout)[1]))


def test_changes_and_remarks_sit_on_their_ops_rows():
    report(TWICE, "--cse", "--dce")
    seen = in_browser("""return {
      columns: texts(".heading"),
      passes: texts("#chart tbody th"),
      measures: texts("#chart thead th"),
      removed: all(".row .removed").map((cell) => [cell.previousSibling.textContent.trim(),
                                                   cell.textContent]),
      words: texts(".row .edited .word"),
    }""")
    assert seen["columns"] == ["input", "cse"]
    assert seen["passes"] == ["input", "cse", "dce (no change)"]
    assert {"ops", "kernels", "bytes moved", "time, ms"} <= set(seen["measures"])
    assert seen["removed"] == [
        ["%b = arith.subi %x, %x : i32", "merged with an equal arith.subi above, %a"]
    ]
    assert seen["words"] == ["%a"]


def test_the_chart_chooses_the_columns():
    report(TWICE, "--cse", "--dce")
    columns = in_browser("""
      all("#chart td").at(-1).click();
      const last = texts(".heading");
      all("#chart input")[0].click();
      return [last, texts(".heading")];""")
    assert columns == [["cse", "dce (no change)"], ["input", "cse", "dce (no change)"]]


def test_a_click_lights_one_value_in_every_column_and_not_its_namesakes():
    report(TWICE, "--cse")
    lines = in_browser("""
      all("[data-value]").findLast((value) => value.textContent === "%sum").click();
      return lit().map((value) => [value.parentElement.textContent.trim().slice(0, 5),
                                   value.classList.contains("definition")]);""")
    assert lines == [["%d = ", True]] * 2 + [["%more", False]] * 2


def test_a_model_is_drawn_as_needed_and_can_be_filtered_and_stepped_through():
    report((EXAMPLES / "bert2.mlir").read_text(), "--optimize")
    seen = in_browser("""
      const drawn = all(".row").length;
      all("[data-value]").find((value) => value.textContent === "%arg30").click();
      byId("next").click();
      const stepped = texts(".current")[0];
      byId("filter").value = "math.erf";
      byId("filter").oninput();
      draw();
      return {drawn, stepped, filtered: texts(".batch .row")};""")
    assert seen["drawn"] < 200
    assert "%arg30 :" in seen["stepped"]
    assert seen["filtered"]
    assert all("math.erf" in row for row in seen["filtered"])


def test_a_model_opens_past_its_aliases_and_its_signature_leaves_room():
    report((EXAMPLES / "bert2.mlir").read_text(), "--cse")
    first, height = in_browser("""
      const top = rowAt(firstOnScreen());
      return [top.firstChild.textContent, top.nextSibling.offsetHeight];""")
    assert first.startswith("module") and height <= 10 * 17


def test_the_users_text_is_text_and_nothing_is_fetched():
    hostile = "</script><img src=x onerror=alert(1)><!-- $data ${js}"
    report(f'module attributes {{my.text = "{hostile}"}} {{}}', "--cse", name="<i>&amp;.ir")
    assert not re.search(r"https?:|url\(|<link", Path("page.html").read_text())
    title, lines, foreign = in_browser('return [document.title, texts(".line"), all("img, i")]')
    assert (title, foreign) == ("<i>&amp;.ir", [])
    assert hostile in lines[0]


def test_each_chunk_has_a_page_even_if_a_pass_fails():
    flags = ["--split-input-file", f"--load={FAULTY}", "--cse", "--crash"]
    report(f"func.func private @f()\n// -----{TWICE}", *flags, status=1)
    chunks, columns = in_browser("""
      byId("chunk").selectedIndex = 1;
      byId("chunk").dispatchEvent(new Event("change"));
      return [texts("option"), texts(".heading")];""")
    assert chunks == ["input.ir:1", "input.ir:2"]
    assert columns == ["input", "cse", "crash (failed)"]
