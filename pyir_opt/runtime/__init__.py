"""The NumPy interpreter, and comparing two programs by running them. Importing it loads NumPy."""

from pyir_opt.runtime.blas import Mode
from pyir_opt.runtime.compare import Tolerance, first_difference
from pyir_opt.runtime.datafile import DataFile
from pyir_opt.runtime.equivalence import Reference, functions_overlapping
from pyir_opt.runtime.expectations import Difference
from pyir_opt.runtime.interpreter import Interpreter, find_entry, functions_in
from pyir_opt.runtime.outcome import CannotRun, FailedAssert, UndefinedBehaviour
