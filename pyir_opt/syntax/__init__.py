"""Text to IR and back. The language itself is defined by the `.lark` files in `grammar/`."""

from pyir_opt.syntax.definitions import AttrDef, TypeDef, enum_attribute
from pyir_opt.syntax.directives import Element, Reading, custom_directive
from pyir_opt.syntax.drafts import Argument, Draft, Form, Name, RegionDraft, TypedValues
from pyir_opt.syntax.formats import RETURN_LIKE
from pyir_opt.syntax.parser import parse_module
from pyir_opt.syntax.printer import Printer, PrintOptions, print_ir
