"""`--report`: one HTML page with the IR after each pass, side by side.

| File | Job |
|---|---|
| `recorder.py` | The hook, which lists the module after each pass |
| `lineage.py` | Gives each op and value one number for all its life, and says where it went |
| `notes.py` | Puts each rewrite, remark and error at its op |
| `grid.py` | Puts the lines of all the listings on rows, so that an op stays on its row |
| `arenas.py` | Lists the boxes in the drawing of each function's arenas |
| `page/` | The page. Its scripts compare and draw the columns that the reader chooses |
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from pyir_opt.debug.report.recorder import Recorder

__all__ = ["Recorder", "render_page"]

_SCRIPTS = ("run", "view", "rows", "words", "grid", "status", "arena", "controls")


def render_page(recorders: Sequence[Recorder]) -> str:
    """Returns the HTML. There is one recorder for each chunk of the input."""

    def read(name: str) -> str:
        return (files(__name__) / "page" / name).read_text("utf-8")

    runs = [recorder.as_data() for recorder in recorders if recorder.stages]
    # With no `<` in it, the user's text cannot end the script that holds it.
    data = json.dumps(runs, separators=(",", ":")).replace("<", "\\u003c")
    scripts = "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    return Template(read("page.html")).substitute(css=read("page.css"), js=scripts, data=data)
