"""Lets `lit tests/lit` find the commands of the Python environment that runs it."""

import os
import shutil
import sysconfig

import lit.formats

config = globals()["config"]  # lit runs this file with its configuration in scope

config.name = "pyir-opt"
config.suffixes = [".ir", ".test"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
config.environment.update(
    (name, value) for name, value in os.environ.items() if name.startswith("COVERAGE_")
)

if mlir_opt := shutil.which("mlir-opt-22"):
    config.available_features.add("mlir-opt")
    config.substitutions.append(("%mlir-opt", mlir_opt))
