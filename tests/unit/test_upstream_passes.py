"""The list of mlir-opt's passes, from which we tell a user that we lack one."""

import re
import shutil

import pytest
from commands import run

from pyir_opt.passes import registry
from pyir_opt.rewrite.upstream import NEAREST, upstream_passes


def test_each_nearest_pass_exists_and_stands_for_one_that_we_lack():
    assert set(NEAREST.values()) <= set(registry.names)
    assert set(NEAREST) <= set(upstream_passes()) - set(registry.names)


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")
def test_each_pass_of_mlir_opt_is_listed_or_ours():
    listed = run("mlir-opt-22", "--help").stdout.partition("Passes:")[2]
    names = set(re.findall(r"^ {6}--(\S+)", listed, re.MULTILINE))
    assert "cse" in names
    assert names <= {*upstream_passes(), *registry.names}
