"""Runs the installed commands as a user's shell would."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"

MLIR_OPT = shutil.which("mlir-opt-22")
needs_mlir_opt = pytest.mark.skipif(not MLIR_OPT, reason="needs mlir-opt-22")


def environment(**changes):
    """With the commands on its PATH, even if their virtual environment is not active."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    return os.environ | {"PATH": path} | changes


def run(*command, status=0, input="", **env):
    """In the current folder. It must exit with `status`, unless that is None."""
    text = {"encoding": "utf-8", "errors": "surrogateescape"}
    done = subprocess.run(command, input=input, env=environment(**env), capture_output=True, **text)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def pyir_opt_after(code):
    """The start of a command: `pyir-opt`, in a Python that first runs `code`."""
    return sys.executable, "-c", f"{code}\nfrom pyir_opt.cli.opt import main\nmain()"


def modules_imported_by(*args):
    """The names of the Python modules that a run of `pyir-opt` loads."""
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    return run(*pyir_opt_after(listing), *args).stderr.split()
