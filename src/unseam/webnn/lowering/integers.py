"""Integer arithmetic for which LiteRT has no kernel. Terms are int32 or int64."""

from unseam.ir import DType
from unseam.lowering.terms import Term

_SIGN_BIT = -(2**63)
_EXPONENT_BITS = 6  # a larger power of anything but 0, 1 and -1 overflows every type
_JUST_UNDER_ONE = 1 - 2**-21  # outweighs the rounding of a float32 quotient
_QUOTIENT_STEPS = {"uint32": 2, "int64": 4, "uint64": 5}


def filled(like: Term, value: float) -> Term:
    """A number of the same type."""
    return Term(like.builder, like.builder.constant(value, like.tensor.dtype))


def wrapped(x: Term, data_type: str) -> Term:
    """The low bits that an integer type keeps. Floats, and the widest integers, are unchanged."""
    if data_type == "uint8":  # not by CAST, which saturates on the GPU
        return x.op("FLOOR_MOD", 256)
    if data_type == "int8":
        return (x + 128).op("FLOOR_MOD", 256) - 128
    return x.cast(DType.UINT32) if data_type == "uint32" else x


def ordered(x: Term, data_type: str) -> Term:
    """`x` such that signed comparisons rank it rightly. Done twice, it gives `x` again."""
    return x + _SIGN_BIT if data_type == "uint64" else x


def magnitude(x: Term, data_type: str) -> Term:
    if data_type.startswith("u"):
        return x
    return x.op("MAXIMUM", -x) if x.tensor.dtype is DType.INT64 else abs(x)


def to_float(x: Term, data_type: str) -> Term:
    real = x.cast(DType.FLOAT32)
    return (real + 2.0**64).where(x.op("LESS", 0), real) if data_type == "uint64" else real


def float_to_uint64(x: Term) -> Term:
    upper = (x - 2.0**63).cast(DType.INT64) + _SIGN_BIT
    return upper.where(x.op("GREATER_EQUAL", 2.0**63), x.op("MAXIMUM", 0).cast(DType.INT64))


def quotient(x: Term, y: Term, data_type: str) -> Term:
    """Rounded towards zero. Dividing by zero gives `x`, where the kernel would fail the run."""
    known = y.tensor.value
    if x.tensor.dtype is DType.INT32 and known is not None and (known > 0).all():
        return x / y
    y = filled(y, 1).where(y.op("EQUAL", 0), y)
    if x.tensor.dtype is DType.INT32:
        # The processor traps on the least integer divided by -1.
        negates = y.op("EQUAL", -1)
        return (-x).where(negates, x / filled(y, 1).where(negates, y))
    result = _unsigned_quotient(magnitude(x, data_type), magnitude(y, data_type), data_type)
    if data_type == "int64":
        return (-result).where(x.op("LESS", 0).op("NOT_EQUAL", y.op("LESS", 0)), result)
    return result


def _unsigned_quotient(x: Term, y: Term, data_type: str) -> Term:
    """Long division, in which each digit is a float32 estimate that errs on the low side.

    A step finds 20 bits. After the last, the remainder is less than twice the divisor.
    """
    unsigned = "uint32" if data_type == "uint32" else "uint64"
    divisor, digits = to_float(y, unsigned), []
    for _ in range(_QUOTIENT_STEPS[data_type]):
        digits.append((to_float(x, unsigned) / divisor * _JUST_UNDER_ONE).cast(DType.INT64))
        x -= digits[-1] * y
    last = ordered(x, unsigned).op("GREATER_EQUAL", ordered(y, unsigned))
    return sum(digits, last.cast(DType.INT64))


def power(base: Term, exponent: Term, data_type: str) -> Term:
    """By repeated squaring. A negative exponent gives the reciprocal, rounded towards zero."""
    bound = 2**_EXPONENT_BITS
    remainder = exponent.op("FLOOR_MOD", bound)
    same_parity = exponent.op("FLOOR_MOD", 2) + (bound - 2)
    bits = remainder.where(exponent.op("EQUAL", remainder), same_parity)
    result, square = filled(base, 1), base
    for place in range(_EXPONENT_BITS):
        is_set = bits.op("FLOOR_MOD", 2 << place).op("GREATER_EQUAL", 1 << place)
        result = (result * square).where(is_set, result)
        square *= square
    if data_type.startswith("u"):
        return result
    fractional = exponent.op("LESS", 0).op("LOGICAL_AND", magnitude(base, "int").op("NOT_EQUAL", 1))
    return filled(base, 0).where(fractional, result)
