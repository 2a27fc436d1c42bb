"""Runs the installed commands as a user's shell would."""

import os
import subprocess
import sysconfig
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
ENV = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}


def run(*command, status=0):
    """In the current folder, which also gets any temporary files."""
    env = ENV | {"TMPDIR": os.getcwd()}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done
