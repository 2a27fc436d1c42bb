"""The `func` dialect: functions, calls and returns."""

from pyir_opt.dialects.func.calls import *
from pyir_opt.dialects.func.functions import *
