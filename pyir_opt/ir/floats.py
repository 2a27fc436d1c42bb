"""Binary floating-point formats: between bit patterns, Python floats and MLIR's spelling."""

import math
from typing import Literal, NamedTuple

from pyir_opt.ir.errors import Invalid

Specials = Literal["ieee", "nan is all ones", "nan is negative zero", "finite"]


class FloatFormat(NamedTuple):
    """A sign, an exponent and a fraction, from the highest bit down."""

    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: Specials = "ieee"
    signed: bool = True
    explicit_one: bool = False
    """The leading 1 of a normal number is stored, above the fraction."""

    @property
    def width(self) -> int:
        return self.signed + self.exponent_bits + self.explicit_one + self.fraction_bits

    @property
    def maximum(self) -> float:
        return self.decode(self._largest)

    @property
    def least_normal(self) -> float:
        return 2.0 ** (bool(self.fraction_bits) - self.bias)

    def decode(self, bits: int) -> float:
        """The value of a bit pattern; the nearest double for the formats wider than that."""
        stored = self.fraction_bits + self.explicit_one
        sign = -1.0 if bits >> (stored + self.exponent_bits) else 1.0
        exponent = bits >> stored & _ones(self.exponent_bits)
        fraction = bits & _ones(self.fraction_bits)
        magnitude = exponent << self.fraction_bits | fraction
        if magnitude > self._largest:
            return sign * math.inf if self.specials == "ieee" and not fraction else math.nan
        if self.specials == "nan is negative zero" and sign < 0 and not magnitude:
            return math.nan
        if exponent or not self.fraction_bits:
            fraction |= 1 << self.fraction_bits
        else:
            exponent = 1
        try:
            return sign * math.ldexp(fraction, exponent - self.bias - self.fraction_bits)
        except OverflowError:
            return sign * math.inf

    def encode(self, value: float) -> int:
        """The bit pattern nearest to a value, ties to even."""
        negative = math.copysign(1.0, value) < 0 and (self.signed or value != 0)
        if negative and not self.signed:
            raise Invalid("this floating point type has no negative values")
        magnitude = self._round(abs(value)) if math.isfinite(value) else self._largest + 1
        if magnitude > self._largest:
            magnitude = self._largest + (self.specials != "finite")
            if self.specials == "nan is negative zero":
                return 1 << self.width - 1
            if self.specials == "ieee" and math.isnan(value):
                magnitude |= 1 << self.fraction_bits - 1
        if self.specials == "nan is negative zero" and not magnitude:
            return 0
        if self.explicit_one and (exponent := magnitude >> self.fraction_bits):
            magnitude += (exponent + 1) << self.fraction_bits
        return negative << self.width - 1 | magnitude

    def spell(self, bits: int) -> str:
        """The text that mlir-opt prints: six digits if they suffice, else all, else hex."""
        value = self.decode(bits)
        if math.isfinite(value):
            digits = 2 + (self.fraction_bits + 1) * 59 // 196
            for text in (_six_digits(value), _natural(value, min(digits, 17))):
                if "." in text and self.encode(float(text)) == bits:
                    return text
        return f"0x{bits:0{-(-self.width // 4)}X}"

    @property
    def _largest(self) -> int:
        """The exponent and fraction of the largest finite value."""
        reserved = {"ieee": 1 << self.fraction_bits, "nan is all ones": 1}.get(self.specials, 0)
        return _ones(self.exponent_bits + self.fraction_bits) - reserved

    def _round(self, value: float) -> int:
        if not value:
            return 0
        lowest = 1 if self.fraction_bits else 0
        exponent = max(math.frexp(value)[1] - 1 + self.bias, lowest)
        significand = round(math.ldexp(value, self.fraction_bits + self.bias - exponent))
        # The leading 1 adds one to the exponent field, and a carry out of rounding one more.
        return max((exponent - 1 << self.fraction_bits) + significand, 0)


def _ones(count: int) -> int:
    return (1 << count) - 1


def _significant(value: float, precision: int) -> tuple[str, int]:
    """The leading digits of a value, and the power of ten of the first.

    LLVM cuts the exact digits down by a bit count before it rounds, so that 1e-5 in `f32` comes
    out as 9.99999974E-6. CHECK lines written against mlir-opt depend on that.
    """
    numerator, denominator = abs(value).as_integer_ratio()
    places = denominator.bit_length() - 1
    exact = numerator * 5**places
    spare_bits = exact.bit_length() - (precision * 196 + 58) // 59
    cut = max(spare_bits * 59 // 196, 0)
    kept = exact // 10**cut
    if (excess := len(str(kept)) - precision) > 0:
        kept += 5 * 10 ** (excess - 1)
    return str(kept)[:precision].rstrip("0") or "0", len(str(kept)) - 1 + cut - places


def _six_digits(value: float) -> str:
    digits, exponent = _significant(value, 6)
    return f"{math.copysign(int(digits[0]), value):.0f}.{digits[1:]:0<6}e{exponent:+03}"


def _natural(value: float, precision: int) -> str:
    """Plain notation, unless that would take more than three zeros of padding."""
    digits, exponent = _significant(value, precision)
    sign = "-" if value < 0 else ""
    if exponent < -3 or exponent >= min(precision, len(digits) + 3):
        return f"{sign}{digits[0]}.{digits[1:] or 0}E{exponent:+}"
    whole, fraction = digits[: exponent + 1].ljust(exponent + 1, "0"), digits[exponent + 1 :]
    if exponent < 0:
        whole, fraction = "0", "0" * (-1 - exponent) + digits
    return f"{sign}{whole}.{fraction}".removesuffix(".")


FLOAT_FORMATS = {
    "f16": FloatFormat(5, 10, 15),
    "bf16": FloatFormat(8, 7, 127),
    "tf32": FloatFormat(8, 10, 127),
    "f32": FloatFormat(8, 23, 127),
    "f64": FloatFormat(11, 52, 1023),
    "f80": FloatFormat(15, 63, 16383, explicit_one=True),
    "f128": FloatFormat(15, 112, 16383),
    "f8E5M2": FloatFormat(5, 2, 15),
    "f8E4M3": FloatFormat(4, 3, 7),
    "f8E3M4": FloatFormat(3, 4, 3),
    "f8E4M3FN": FloatFormat(4, 3, 7, "nan is all ones"),
    "f8E5M2FNUZ": FloatFormat(5, 2, 16, "nan is negative zero"),
    "f8E4M3FNUZ": FloatFormat(4, 3, 8, "nan is negative zero"),
    "f8E4M3B11FNUZ": FloatFormat(4, 3, 11, "nan is negative zero"),
    "f8E8M0FNU": FloatFormat(8, 0, 127, "nan is all ones", signed=False),
    "f6E2M3FN": FloatFormat(2, 3, 1, "finite"),
    "f6E3M2FN": FloatFormat(3, 2, 3, "finite"),
    "f4E2M1FN": FloatFormat(2, 1, 1, "finite"),
}
