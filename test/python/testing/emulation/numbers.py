"""PTX's types as Python values, and IEEE rounding done with fractions.

An integer is an int, a floating-point number a float, and a packed value a tuple, low half first.
"""

import math
from fractions import Fraction
from typing import NamedTuple


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True

    @property
    def lowest_exponent(self):
        return 2 - 2 ** (self.exponent_bits - 1)

    @property
    def largest(self):
        ulp = 2.0**-self.fraction_bits
        if self.has_infinity:
            return math.ldexp(2 - ulp, 1 - self.lowest_exponent)
        return math.ldexp(2 - 2 * ulp, 2 - self.lowest_exponent)

    def decode(self, bits):
        sign_and_exponent, fraction = divmod(bits, 2**self.fraction_bits)
        sign, exponent = divmod(sign_and_exponent, 2**self.exponent_bits)
        if exponent == 2**self.exponent_bits - 1 and self.has_infinity:
            value = math.nan if fraction else math.inf
        else:
            significand = fraction + (2**self.fraction_bits if exponent else 0)
            power = max(exponent - 1, 0) + self.lowest_exponent - self.fraction_bits
            value = math.ldexp(significand, power)
            value = math.nan if value > self.largest else value
        return -value if sign else value

    def round(self, exact, mode="rn"):
        """Zeros, infinities and NaNs that come as floats pass through."""
        if isinstance(exact, float) and (exact == 0 or not math.isfinite(exact)):
            return exact
        exact, sign = Fraction(exact), -1.0 if exact < 0 else 1.0
        if exact == 0:
            return 0.0
        unit = Fraction(2) ** (max(exponent_of(exact), self.lowest_exponent) - self.fraction_bits)
        magnitude = abs(round_to_integer(exact / unit, mode)) * unit
        if magnitude <= self.largest:
            return sign * float(magnitude)
        stays_finite = mode in ("rz", "rm" if sign > 0 else "rp")
        return sign * (self.largest if stays_finite else math.inf)

    def flush(self, value):
        return math.copysign(0.0, value) if abs(value) < 2.0**self.lowest_exponent else value


FORMATS = {
    "f64": Format(11, 52),
    "f32": Format(8, 23),
    "tf32": Format(8, 10),
    "f16": Format(5, 10),
    "bf16": Format(8, 7),
    "e4m3": Format(4, 3, has_infinity=False),
    "e5m2": Format(5, 2),
}


def exponent_of(value):
    """The floor of the logarithm, to base two, of a nonzero value's magnitude."""
    magnitude = abs(Fraction(value))
    guess = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    return guess if Fraction(2) ** guess <= magnitude else guess - 1


def round_to_integer(value, mode):
    if mode == "rna":
        return math.trunc(value + Fraction(1 if value > 0 else -1, 2))
    return {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](value)


def saturate(value):
    return min(value, 1.0) if value > 0 else 0.0


def element_of(name):
    return name.removesuffix("x2")


def bits_of(name):
    if name.endswith("x2"):
        return 2 * bits_of(element_of(name))
    return {"pred": 1, "e4m3": 8, "e5m2": 8}.get(name) or int(name.lstrip("sufbt"))


def limits_of(name):
    bits = bits_of(name)
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if name[0] == "s" else (0, 2**bits - 1)


def clamp(value, name):
    lowest, highest = limits_of(name)
    return min(max(value, lowest), highest)


def decode(bits, name):
    """The value of the low bits, so an integer of any size wraps around."""
    bits %= 2 ** bits_of(name)
    if name.endswith("x2"):
        high, low = divmod(bits, 2 ** (bits_of(name) // 2))
        return decode(low, element_of(name)), decode(high, element_of(name))
    if name in FORMATS:
        return FORMATS["f32" if name == "tf32" else name].decode(bits)
    return bits - 2 ** bits_of(name) if bits > limits_of(name)[1] else bits


def sample_bits(random, name):
    """Random bits that favor the edges: extremes, subnormals, ties and numbers near one."""
    bits = bits_of(name)
    if name.endswith("x2"):
        return sum(sample_bits(random, element_of(name)) << shift for shift in (0, bits // 2))
    if name not in FORMATS:
        edge = 2 ** random.randrange(bits + 1) + random.randrange(-2, 2)
        magnitude = random.choice([random.getrandbits(bits), edge, edge, random.randrange(70)])
        return random.choice([1, 1, -1]) * magnitude % 2**bits
    exponent_bits, fraction_bits, _ = FORMATS[name]
    top = 2**exponent_bits - 1
    near_one = top // 2 + random.randrange(-3, 4)
    wider = top // 2 + random.choice([-127, -24, -15, -7, 8, 15, 31, 63, 127])
    exponents = [0, 1, top - 1, top, random.randrange(top), wider, wider, *[near_one] * 7]
    exponent = min(max(random.choice(exponents), 0), top)
    noise, zeros = random.getrandbits(fraction_bits), random.randrange(fraction_bits)
    fraction = random.choice([0, 1, 2**fraction_bits - 1, noise, noise, noise >> zeros << zeros])
    return (random.getrandbits(1) << exponent_bits | exponent) << fraction_bits | fraction
