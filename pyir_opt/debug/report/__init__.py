"""`--report`: one HTML page with the IR after each pass, side by side.

`stages` records a pipeline, `grid` lays its listings out as data, and `page.js` draws that.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from pyir_opt.debug.report.grid import Grid
from pyir_opt.debug.report.stages import Recorder

__all__ = ["Recorder", "render_page"]


def render_page(recorders: Sequence[Recorder]) -> str:
    """There is one recorder for each chunk of the input."""
    runs = [{"title": one.title, **Grid(one.stages).as_data()} for one in recorders if one.stages]
    # With no `<` in it, the user's text cannot end the script that holds it.
    data = json.dumps(runs, separators=(",", ":")).replace("<", "\\u003c")
    html, css, js = (_asset(f"page.{kind}") for kind in ("html", "css", "js"))
    return Template(html).substitute(css=css, js=js, data=data)


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")
