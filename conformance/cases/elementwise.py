"""Ops that work on each element alone, with broadcasting."""

from typing import Any

from conformance.cases.case import Span
from conformance.cases.sketch import BOOL, F16, F32, Element, Sketch, Value, generates
from unseam.ir import opset

_QUANTISED = "qi8 qu8 qi16"
_POSITIVE = (0.25, 2)
_SIGNED = (-2, 2)

# The types that each kernel takes, and the range of its results.
_UNARY: dict[str, tuple[str, Span]] = {
    "ABS": ("f32 qi8 qi16 i16 i32", (0, 3)),
    "CEIL": ("f32", _SIGNED),
    "COS": ("f32 f16", _SIGNED),
    "ELU": ("f32 qi8", (-1, 3)),
    "EXP": ("f32 qi8 qi16", (0, 10)),
    "FLOOR": ("f32 f16", _SIGNED),
    "GELU": (f"f32 f16 {_QUANTISED}", (-0.2, 3)),
    "HARD_SWISH": ("f32 qi8 qu8", (-0.4, 3)),
    "LEAKY_RELU": (f"f32 {_QUANTISED}", (-2, 3)),
    "LOG": ("f32 qi8 qi16", (-1.5, 1)),
    "LOGICAL_NOT": ("bool", _SIGNED),
    "LOGISTIC": (f"f32 f16 {_QUANTISED}", (0, 1)),
    "NEG": ("f32 i32 i64", _SIGNED),
    "RELU": (f"f32 {_QUANTISED}", (0, 3)),
    "RELU6": (f"f32 {_QUANTISED}", (0, 6)),
    "RELU_0_TO_1": ("f32 qi8 qu8", (0, 1)),
    "RELU_N1_TO_1": ("f32 qi8 qu8", (-1, 1)),
    "ROUND": ("f32 f16", _SIGNED),
    "RSQRT": ("f32 qi8 qi16", (0, 2)),
    "SIGN": ("f32 f64 i32", _SIGNED),
    "SIN": ("f32 f16", _SIGNED),
    "SQRT": ("f32 qi8 qi16", (0, 1.5)),
    "SQUARE": ("f32", _SIGNED),
    "TANH": (f"f32 f16 {_QUANTISED}", (-1, 1)),
    "ZEROS_LIKE": ("f32 i32 i64", _SIGNED),
}
_BINARY: dict[str, tuple[str, Span]] = {
    "ADD": (f"f32 f16 {_QUANTISED} i16 i32 i64", (-4, 4)),
    "ATAN2": ("f32 f64", _SIGNED),
    "BITWISE_XOR": ("i32 i8 u8 i16 u16 u32", _SIGNED),
    "DIV": (f"f32 {_QUANTISED} i32", (-8, 8)),
    "FLOOR_DIV": ("f32 i8 i16 i32", _SIGNED),
    "FLOOR_MOD": ("f32 i8 i16 i32 i64", _SIGNED),
    "LOGICAL_AND": ("bool", _SIGNED),
    "LOGICAL_OR": ("bool", _SIGNED),
    "MAXIMUM": (f"f32 f16 {_QUANTISED} i32 i64", _SIGNED),
    "MINIMUM": (f"f32 f16 {_QUANTISED} i32 i64", _SIGNED),
    "MUL": (f"f32 f16 {_QUANTISED} i16 i32 i64 u32", (-5, 5)),
    "POW": ("f32 i32", _SIGNED),
    "RIGHT_SHIFT": ("i32 i8 u8 i16 u16 u32", _SIGNED),
    "SQUARED_DIFFERENCE": ("f32 qi8 i32", (0, 20)),
    "SUB": (f"f32 {_QUANTISED} i32 i64", (-4, 4)),
}
_CASTABLE = "f32 f16 bf16 f64 i8 u8 i16 u16 u32 i32 i32 i32 i64 i64 bool bool"


@generates(" ".join(_UNARY), weight=3)
def unary(s: Sketch) -> None:
    kinds, result = _UNARY[s.op_type]
    span = _POSITIVE if s.op_type in ("LOG", "RSQRT", "SQRT") else None
    x = s.operand(s.element(kinds, span or s.pick(_SIGNED, _SIGNED, (-3, 7))), s.shape(), span)
    out = s.rescaled(x.element, result)
    options: dict[str, Any] = {}
    match s.op_type:
        case "LOGISTIC":
            out = out.with_scale(2**-15 if out.name == "i16" else 2**-8, -128)
        case "TANH":
            out = out.with_scale(2**-15 if out.name == "i16" else 2**-7)
        case "GELU":
            options["approximate"] = s.chance(0.5)
        case "LEAKY_RELU":
            options["alpha"] = s.pick(0.01, 0.2, 0.2, 0.5, 1.5, 0.0, -0.5)
        case "RELU" | "RELU6" if s.chance(0.4):
            out = x.element
    s.op(x, element=out, **options)


def _pair(
    s: Sketch, first: Element, second: Element, spans: tuple[Span | None, Span | None]
) -> tuple[Value, Value]:
    whole = s.shape()
    shapes = [s.broadcastable(whole) if s.chance(0.15) else whole, s.broadcastable(whole)]
    if s.op_type == "ATAN2":
        shapes = [whole, whole]
    if s.chance(0.2):
        shapes.reverse()
    return s.operand(first, shapes[0], spans[0], 0.12), s.operand(second, shapes[1], spans[1], 0.4)


def _spans(s: Sketch, element: Element) -> tuple[Span | None, Span | None]:
    whole = element.dtype.is_integer and not element.scales
    match s.op_type:
        case "DIV" | "FLOOR_DIV" | "FLOOR_MOD":
            low, high = (1, 5) if whole else (0.4, 2)
            return None, (-high, -low) if s.chance(0.25) else (low, high)
        case "POW" if not whole:
            return s.pick(
                (_POSITIVE, None), (_POSITIVE, (0.5, 0.5)), (None, (2, 2)), (None, (3, 3))
            )
        case "POW" | "RIGHT_SHIFT":
            return None, (0, 3)
    return None, None


@generates("ADD MUL", weight=14)
@generates("DIV SUB", weight=8)
@generates("MAXIMUM MINIMUM POW SQUARED_DIFFERENCE", weight=4)
@generates("ATAN2 BITWISE_XOR FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR RIGHT_SHIFT", weight=2)
def binary(s: Sketch) -> None:
    kinds, result = _BINARY[s.op_type]
    first = second = out = s.element(kinds)
    if s.op_type not in ("MAXIMUM", "MINIMUM"):
        second, out = s.rescaled(first), s.rescaled(first, result)
    a, b = _pair(s, first, second, _spans(s, first))
    options: dict[str, Any] = {}
    if s.op_type in ("ADD", "DIV", "MUL", "SUB"):
        options["fused_activation_function"] = s.activation()
    if s.op_type in ("ADD", "SUB") and first.name == "i16":
        options["pot_scale_int16"] = False
    s.op(
        a,
        a if first == second and s.op_type == "MUL" and s.chance(0.1) else b,
        element=out,
        **options,
    )


@generates(" ".join(sorted(opset.COMPARISONS)), weight=2)
def comparison(s: Sketch) -> None:
    equality = " bool" * (s.op_type in ("EQUAL", "NOT_EQUAL"))
    element = s.element("f32 f16 qi8 qu8 i32 i32 i64" + equality)
    s.op(*_pair(s, element, s.sometimes_rescaled(element, 0.5), (None, None)), element=BOOL)


@generates("PRELU", weight=4)
def prelu(s: Sketch) -> None:
    x = s.data("f32 qi8 qu8", 1)
    shape = s.pick(x.shape[-1:], (1, 1, x.shape[-1])[-len(x.shape) :], s.broadcastable(x.shape))
    alpha = s.operand(s.rescaled(x.element, (-1, 1)), shape, constant=0.85)
    s.op(x, alpha, element=s.rescaled(x.element))


@generates("ADD_N", weight=2)
def add_n(s: Sketch) -> None:
    x = s.data("f32 f32 i32")
    s.op(x, *(s.operand(x.element, x.shape, constant=0.2) for _ in range(s.between(1, 4))))


@generates("SELECT SELECT_V2", weight=4)
def select(s: Sketch) -> None:
    element, whole = s.element("f32 f16 qi8 qu8 qi16 i32 i64 bool"), s.shape(0, 5)
    shapes = [s.pick(whole, whole, whole[:1], ()), whole, whole]
    if s.op_type == "SELECT_V2":
        shapes = [s.broadcastable(whole) if s.chance(0.6) else whole for _ in shapes]
    condition = s.operand(BOOL, shapes[0], constant=0.2)
    s.op(condition, *(s.operand(element, shape, constant=0.3) for shape in shapes[1:]))


@generates("CAST", weight=6)
def cast(s: Sketch) -> None:
    source, out = s.element(_CASTABLE), s.element(_CASTABLE)
    unsigned = out.name.startswith("u") and source != BOOL
    x = s.operand(source, s.shape(), (0, 9) if unsigned else None if source == BOOL else (-9, 9))
    options: dict[str, Any] = {"in_data_type": source, "out_data_type": out}
    s.op(x, element=out, **(options if s.chance(0.7) else {}))


def _sometimes_per_axis(s: Sketch, element: Element, shape: tuple[int, ...]) -> Element:
    if not (shape and element.scales and s.chance(0.2)):
        return element
    axis = s.between(0, len(shape) - 1)
    return s.per_axis(element, axis, shape[axis])


@generates("QUANTIZE", weight=5)
def quantize(s: Sketch) -> None:
    x = s.data(f"f32 {_QUANTISED}")
    out = s.element({"f32": _QUANTISED, "i16": "qi8 qi16"}.get(x.element.name, "qi8 qu8"))
    s.op(x, element=_sometimes_per_axis(s, out, x.shape) if x.element == F32 else out)


@generates("DEQUANTIZE", weight=5)
def dequantize(s: Sketch) -> None:
    element, shape = s.element("qi8 qu8 qi16 f16 qi4"), s.shape()
    if element.name in ("i8", "u8"):
        element = _sometimes_per_axis(s, element, shape)
    constant = element.name == "i4" or s.chance(0.5 if element == F16 else 0.25)
    y = s.op(s.operand(element, shape, constant=constant), element=F32)
    if constant and s.chance(0.8):
        s.op(s.input(F32, shape), y, op_type=s.pick("ADD", "MUL"))


@generates("FAKE_QUANT")
def fake_quant(s: Sketch) -> None:
    low, high = s.pick((-1.0, 1.0), (0.0, 6.0), (-0.3, 0.8))
    s.op(s.data("f32"), min=low, max=high, num_bits=s.pick(8, 8, 4, 16))
