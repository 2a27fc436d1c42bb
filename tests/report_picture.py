"""Makes the manual's picture of the report."""

import base64
import io
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from browser import Browser
from commands import ROOT, run
from PIL import Image


def main():
    with TemporaryDirectory() as folder, closing(Browser(f"{folder}/profile")) as browser:
        page = Path(folder, "bert2.html")
        flags = ["--optimize", "--print-compact", f"--report={page}"]
        with chdir(ROOT):
            run("pyir-opt", "examples/bert2.mlir", *flags)
        browser.open(page.as_uri())
        # The GELU of the first layer.
        browser.press(*"/erf", "Enter", "ArrowRight", "/", "Escape")
        picture = browser.send("Page.captureScreenshot")["data"]
    image = Image.open(io.BytesIO(base64.b64decode(picture))).convert("RGB")
    few_colours = image.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    few_colours.save(ROOT / "docs/report.png", optimize=True)


if __name__ == "__main__":
    main()
