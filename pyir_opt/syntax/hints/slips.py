"""Recognizes the syntax of older MLIR, and habits from other languages, at the place of an error.

The grammar accepts none of these, so a parser can only say which token it expected. Each slip here
is a pattern for the text. It explains an error that lies within the text that it matches.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from pyir_opt.ir import IRError

_REACH = 400
"""How many characters on each side of the error are searched."""
_GAP = re.compile(r"(?:\s|//.*)+")


class _Slip(NamedTuple):
    text: str
    advice: str
    """It may use the groups of `text`, as in `\\1`."""
    message: str = r"^expected .*found "
    """A pattern for the errors that this slip causes. By default, those of the parser."""


_VALUE = r"%[\w$.#-]+"
_OLDER_MLIR = [
    _Slip(
        r"expand_shape [^:]*\]\]\s*(?:\{[^}]*\}\s*)?:",
        "the result's sizes now follow the groups, as in '[[0, 1]] output_shape [4, %n]'",
        "expected 'output_shape'",
    ),
    _Slip(
        r"(?<![\w.])(?:std\.)?constant +(?![ @{])",
        "a number or a tensor is now made by 'arith.constant'",
    ),
    _Slip(
        r"linalg\.fill ?\(",
        "this is now written 'linalg.fill ins(%value : f32) outs(%dest : tensor<4xf32>)', "
        "with '-> tensor<4xf32>' after it on tensors",
    ),
    _Slip(
        r"(linalg\.(?!yield|index|pack|unpack)\w+) ?[(%]",
        r"its operands go in two lists, as in '\1 ins(%a, ... : types) outs(%dest : type)'",
    ),
    _Slip(r"\)\s*init\(", "'init' is now called 'outs'"),
    _Slip(r"linalg\.generic[^%]*args_in[^%]*%", "the operands now go in 'ins(...) outs(...)'"),
    _Slip(
        r'"std\.',
        "its ops are now in arith, math, cf, func, memref and tensor",
        "dialect 'std'",
    ),
    _Slip(
        r"linalg\.generic",
        'the iterator types are "parallel" and "reduction"',
        "unexpected iterator_type",
    ),
    _Slip(
        r'"(linalg|vector)\.\w+"',
        r"in the generic form, each is now written as '#\1.iterator_type<parallel>'",
        "'iterator_types' failed to satisfy",
    ),
    _Slip(
        r'"[\w.]+"\([\s\S]*?operand_segment_sizes',
        "it is now written 'operandSegmentSizes = array<i32: 1, 2>'",
        "operandSegmentSizes",
    ),
    _Slip(
        r'"[\w.]+"\([\s\S]*?(static_\w+) = \[',
        r"it is now written '\1 = array<i64: 1, 2>'",
        "'static_.*failed to satisfy",
    ),
    _Slip(
        r"tensor\.from_elements [^:]*: (?!tensor)\w",
        "the type after ':' is now the tensor's, not its element's",
        "^(?!use of undeclared)",
    ),
    _Slip(
        r"offset ?: ?([^,]+), ?strides ?: ?(\[[^\]]*\])",
        r"a layout is now written 'strided<\2, offset: \1>'",
    ),
    _Slip(r"![\w.]+ = type\b", "a type alias is now written without the word 'type'"),
    _Slip(
        r"\(\w+(?:, ?\w+)*\)(?:\[[\w, ]*\])? -> \((?=d\d|[a-z]\b)",
        "a map is written 'affine_map<(d0) -> (d0)>'",
        "^expected non-function type",
    ),
    _Slip(r"affine\.\w+ \(", "a map is written 'affine_map<(d0) -> (d0)>'", "'affine_map', found"),
    _Slip(
        r'"pd_op\.',
        "give Paddle's saved .json file, or write the op in the nn dialect",
        "dialect 'pd_op'",
    ),
    _Slip(r"\bopaque<", "such a constant is now written 'dense_resource<__elided__>'"),
    _Slip(
        rf"scf\.reduce ?\(({_VALUE})\) ?: ?(\w+)", r"this is now written 'scf.reduce(\1 : \2)'", ""
    ),
    _Slip(
        r"vector\.extract [^:]*: vector<[^>]*>(?!\s*from)",
        "the result's type now comes first, as in ': f32 from vector<4xf32>'",
    ),
    _Slip(
        r'(vector\.\w*reduction) "(max|min)f?"',
        r"the kind is now written as in '\1 <\2imumf>' for floats, or <\2si> or <\2ui>",
    ),
    _Slip(r'(vector\.\w*reduction) "(\w+)"', r"the kind is now written as in '\1 <\2>'"),
    _Slip(
        r"(?:vector\.[^=]*(?:= #vector\.kind)?<|memref\.atomic_rmw \"?)(max|min)f\b",
        r"'\1f' is now '\1imumf', or '\1numf' to ignore a NaN",
        r"(?:max|min)(?:imum)?f",
    ),
    _Slip(
        r"bufferization\.to_(?:tensor|buffer) [^:]*: memref<.*",
        "both types are now written, the operand's first, with 'to' between them",
        "expected 'to'",
    ),
]

_ELEMENT_TYPES = {
    "float|float32|fp32": "f32",
    "double|float64|fp64": "f64",
    "half|float16|fp16": "f16",
    "bfloat16": "bf16",
    "bool": "i1",
    "int": "i32",
    "long": "i64",
    r"int(8|16|32|64)": r"i\1",
    r"u(?:int)?(8|16|32|64)": r"ui\1",
}
_TYPES = [
    *(
        _Slip(rf"(?<=[\sx<(:])(?:{names})\b", f"this type is written '{ours}'", "^expected .*type")
        for names, ours in _ELEMENT_TYPES.items()
    ),
    _Slip(r"\b(?:Tensor|MemRef|Vector|[FI]\d+)\b", "types are in lower case", "^expected .*type"),
    _Slip(
        r"\b(tensor|memref)<(?:\d+x|\?x)*(?:-1|[A-Za-z]+)x",
        r"an extent that is not known is written '?', as in '\1<?x8xf32>'",
    ),
    _Slip(
        r"\b(tensor|memref|vector)(?:<(?:\d+x|\?x)*[\d?\[(]|[\[(])",
        r"an 'x' follows each extent, and the element type comes last, as in '\1<4x8xf32>'",
        r"^expected (?:non-function type in \w+ type|'<')",
    ),
]

_LITERALS = [
    _Slip(r"(?<![\w.])(\d+)([eE][-+]?\d+)f?\b", r"a float needs a point, as in '\1.0\2'", ""),
    _Slip(r"(?<![\w.])\.(\d+)", r"a float starts with a digit, as in '0.\1'"),
    _Slip(r"\b(\d+\.\d*)f\b", r"a float has no suffix, so write '\1'", ""),
    _Slip(
        r"(?i)-?\b(?:inf|infinity|nan)\b",
        "such a float is written as its bits: in f32, infinity is 0x7F800000, "
        "its negative is 0xFF800000, and a NaN is 0x7FC00000",
    ),
    _Slip(r"\b(?:True|False)\b", "write 'true' or 'false'"),
    _Slip(r"constant (true|false) ?: ?i1", r"'\1' is written without a type"),
    _Slip(
        r"constant (?:-?[\d.]+|true|false|\[[^:]*\]) ?: ?(?:tensor|vector)<",
        "the elements of a constant go in 'dense<...>'",
        "",
    ),
    _Slip(r"\b(parallel|reduction)\b", r'write "\1" in quotes', "^expected attribute value"),
    _Slip("[\u201c\u201d'].", 'a string is written in plain double quotes, as in "text"'),
]

_HABITS = [
    _Slip(
        r"[/%] ?[\w%]",
        "an affine expression has 'floordiv', 'ceildiv' and 'mod'",
        r"^expected '[)\]]'.*found '[/%]'",
    ),
    _Slip(
        r"_slice [^\n]*?\[[\w%, ]*:",
        "a slice is '[offsets] [sizes] [strides]', as in '[0] [4] [1]'",
        "found ':'",
    ),
    _Slip(
        rf"(?:extract|load|into) {_VALUE}\[[^\]]*\]\[",
        "the indices go in one list, as in '[%i, %j]'",
    ),
    _Slip(r"\bnn\.[^:]*= ?\(", "a list is written in square brackets", r"found '\('"),
    _Slip(
        r'\bnn\.[^:]*?(\w+) ?= ?"(\w+)"', r"a setting has no quotes, as in '\1 = \2'", "found '\""
    ),
    _Slip(r"(?m)# |/\*|^ *; *\w", "a comment starts with '//'", "found '[#/;]'"),
    _Slip(r";", "an op ends without ';'", "found ';'"),
    _Slip(r"```", "this is Markdown's fence, which is not part of the program", "found '`'"),
    _Slip(r"\Z", "a '{' is not closed", "known op or '}', found the end"),
    _Slip(r"func(?:\.func)? (\w+) ?\(", r"a function's name starts with '@', as in '@\1'"),
    _Slip(r"func [^{]*?[(,] ?(\w+) ?:", r"a value's name starts with '%', as in '%\1'"),
    _Slip(rf"func [^{{]*?[(,] ?({_VALUE}) ?[,)]", r"an argument needs a type, as in '\1: f32'"),
    _Slip(r"func [^{]*?\) ?:", "the result types follow '->'", "found ':'"),
    _Slip(r"func [^{]*?-> [^({]*,", "several result types go in parentheses", "found ','"),
    _Slip(
        r"(?m)^[ \t]*(\w+) =",
        r"a value's name starts with '%', as in '%\1'",
        "^custom op .* is unknown",
    ),
    _Slip(
        rf"{_VALUE} = [%\d-]",
        "only an op defines a value, as in '%y = arith.addf %a, %b : f32'",
        "^expected operation name",
    ),
    _Slip(r"= nn\.[^:]*?(?:, |\w )-?\d", "a number is a setting, as in 'axis = 1', or a constant"),
    _Slip(
        r"(?<=[\s\[(,])-?\d",
        "an operand is a value, so define the number first with 'arith.constant'",
        "^expected SSA operand",
    ),
    _Slip(r"= \w+\.\w+\(", "this op's operands are written without parentheses", r"found '\('"),
    _Slip(
        r"(?<=[\s\[(,])([a-zA-Z]\w*)(?= ?[,:\])])",
        r"a value's name starts with '%', as in '%\1'",
        r"^expected SSA operand",
    ),
    _Slip(
        rf"(?:return|yield) {_VALUE}(?:, ?{_VALUE})*\s*\}}",
        "the values are followed by their types, as in '%x, %y : f32, f32'",
    ),
    _Slip(
        rf"(?m)= (?:arith|math|nn)\.\w+ [^:\n]*{_VALUE}[ \t\r]*$",
        "the op ends with ':' and a type",
        "^expected .*':'",
    ),
    _Slip(
        r"\bnn\.\w+ [^:]*: ?(?:\(|tensor<[^>]*> ?(?:->|to\b))",
        "an nn op has only its result types after ':'",
        r"found '->'|but got '\(|'to' is unknown",
    ),
    _Slip(
        r"\b(?:arith|math)\.\w+ [^:]*: ?(?:\(|[\w<>?]+ ?,)",
        "this op has one type after ':', which its operands share",
        r"found ','|'\(.*\) -> ",
    ),
    _Slip(r"call @[^:]*: ?\w", "a call has a function type, as in ': (f32, f32) -> f32'"),
    _Slip(
        r"linalg\.(?:transpose|broadcast|reduce|map) [^\n]*->",
        "this op's result has the type of its 'outs', and no '->'",
        "found '->'",
    ),
]

_MEANING = [
    _Slip(
        rf"\.dim {_VALUE}",
        "the type after ':' is that of the operand",
        "prior uses: 'index' vs '(?:tensor|memref)",
    ),
    _Slip(_VALUE, "a value is defined once, so give this one a new name", "^redefinition of SSA"),
    _Slip(
        r"arith\.(add|sub|mul)f\b",
        r"for integers, write 'arith.\1i'",
        r"must be floating-point-like, but got '(?:.*[x<])?(?:i\d|index)",
    ),
    _Slip(
        r"arith\.(add|sub|mul)i\b",
        r"for floats, write 'arith.\1f'",
        r"must be signless-integer-like, but got '(?:.*[x<])?b?f\d",
    ),
    _Slip(
        rf"arith\.cmp[if] [^:]*{_VALUE} ?: ?i1\b",
        "the type after ':' is that of the operands, not of the result",
        "different type than prior uses: 'i1'",
    ),
    _Slip(_VALUE, "'arith.index_cast' converts it", r"prior uses: 'index' vs 'i\d+'"),
    _Slip(
        rf"{_VALUE} = linalg\.(?!yield)[\s\S]*?outs ?\([^:]*: ?(tensor<[^>]*>)",
        r"on tensors, the op ends with '-> \1'",
        "cannot name an operation with no results",
    ),
    _Slip(
        r"linalg\.\w+ ins ?\([^)]*\)(?!\s*outs)",
        "it needs a destination in 'outs(...)', such as a 'tensor.empty'",
        "region expects",
    ),
    _Slip(
        r"linalg\.generic",
        "its block takes one element of each of 'ins' and 'outs'",
        "as many non-induction variable region arguments",
    ),
    _Slip(
        r"return\b",
        "the region of another op ends with that op's yield, such as 'linalg.yield' or 'scf.yield'",
        "'func.return' op expects parent op",
    ),
    _Slip(r"return\b", "a function's result types follow '->'", "enclosing function .* returns 0"),
    _Slip(
        r"\w",
        "a function ends with 'return', and the region of another op with its yield",
        "^block with no terminator|^'func.func' op has an empty block",
    ),
    _Slip(
        r"func\b", "a function with no body is 'func.func private'", "declaration cannot have pub"
    ),
    _Slip(
        r"// -----\n[\s\S]*",
        "to read the parts between '// -----' separately, give --split-input-file",
        "^redefinition of (?:symbol|attribute alias|type alias)",
    ),
]

_SLIPS = [*_OLDER_MLIR, *_TYPES, *_LITERALS, *_HABITS, *_MEANING]


def add_slip_hint(error: IRError) -> None:
    """Appends advice to the error's message, if a known slip is its cause."""
    _, message, origin, _ = error.diagnostic
    if origin.source is None:
        return
    start = max(origin.offset - _REACH, 0)
    text, place = origin.source.text[start : origin.offset + _REACH], origin.offset - start
    # If a line is unfinished, the token that follows it is reported at that line's end.
    gap = _GAP.match(text, place)
    places = (place, gap.end()) if gap else (place,)
    for slip in _SLIPS:
        if not re.search(slip.message, message):
            continue
        for match in re.finditer(slip.text, text):
            if any(match.start() <= one <= match.end() for one in places):
                hinted = f"{message}; {match.expand(slip.advice)}"
                error.diagnostic = error.diagnostic._replace(message=hinted)
                return
