"""The error function, alone and as part of a GELU."""

import math
from fractions import Fraction
from typing import NamedTuple

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.patterns import sole_reader
from unseam.ir.values import real_value
from unseam.lowering import functions
from unseam.lowering.terms import Term
from unseam.rewrites.flex.node import Node, flex_rewrite, labels
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_ERFS = labels("Erf Erfc")
_MAX_STEPS = 6  # of scalar arithmetic on each side of a pattern
_CLOSE = 1e-6


class _Gelu(NamedTuple):
    """`last` computes GELU(x * inner) * outer."""

    last: Op
    x: Tensor
    inner: float
    outer: float


@flex_rewrite(
    "flex-erf",
    Exactness.ROUNDING,
    on="Erf Erfc",
    dynamic=True,
    examples=[
        Example("xnnpack", "CUSTOM(f32[1, 2, 3, 4], code='FlexErf', out=f32[1, 2, 3, 4])"),
        Example("gpu", "CUSTOM(f32[1, 2, 3, 4], code='FlexErfc', out=f32[1, 2, 3, 4])"),
    ],
)
def flex_erf(node: Node, b: Builder) -> Tensor:
    """Compute the error function from a ratio of polynomials, to float32 accuracy.

    FlexErf(x)  ->  t * P(t * t) / Q(t * t), where t is x / 4 clipped to [-1, 1]
    """
    (tensor,) = node.inputs
    require(tensor.dtype is DType.FLOAT32, "the polynomials are accurate to float32 only")
    gelus = filter(None, map(_gelu_around, tensor.consumers))
    # Ahead of a step the product keeps its rounding, so `flex-gelu` leaves it.
    require(all(gelu.last.output in node.before_steps for gelu in gelus), "it is part of a GELU")
    return (functions.erf if node.name == "Erf" else functions.erfc)(Term(b, tensor)).tensor


@rewrite(
    "flex-gelu",
    Exactness.ROUNDING,
    on="DIV MUL",
    dynamic=True,
    order=10,
    early=True,
    examples=[
        Example(
            "xnnpack",
            """
            x = f32[1, 2, 3, 4]
            erf = CUSTOM(DIV(x, 1.41421356), code='FlexErf', out=f32[1, 2, 3, 4])
            MUL(MUL(x, 0.5), ADD(erf, 1.0))
            """,
        )
    ],
)
def flex_gelu(op: Op, b: Builder, context: Context) -> Tensor:
    """Use GELU for the formula that was written with TensorFlow's error function.

        x / 2 * (1 + FlexErf(x / sqrt(2)))  ->  GELU(x)

    The factors may stand in any order, and may have been folded into a neighbouring layer.
    """
    patterns = filter(None, map(_gelu_around, _erfs_before(op)))
    gelu = need(next((p for p in patterns if p.last is op), None), "it does not end a GELU")
    return _scaled(_scaled(Term(b, gelu.x), gelu.inner).op("GELU"), gelu.outer).tensor


def _scaled(x: Term, factor: float) -> Term:
    return x if math.isclose(factor, 1, rel_tol=_CLOSE) else x * factor


def _erfs_before(op: Op) -> list[Op]:
    found, frontier = [], [op]
    for _ in range(2 * _MAX_STEPS):
        producers = dict.fromkeys(t.producer for each in frontier for t in each.inputs)
        found += [each for each in producers if each and each.label in _ERFS]
        frontier = [each for each in producers if each and (each.type == "MUL" or _affine(each))]
    return found


def _gelu_around(erf: Op) -> _Gelu | None:
    if erf.label not in _ERFS or (len(erf.inputs), len(erf.outputs)) != (1, 1):
        return None
    if any(tensor.dtype is not DType.FLOAT32 for tensor in erf.tensors):
        return None
    # Follow the value, as slope * erf + offset, down to its product with x. In fractions, since the
    # least difference between the two is a guard against zero.
    value = erf.output
    slope, offset = map(Fraction, (1, 0) if erf.label == "FlexErf" else (-1, 1))
    for _ in range(_MAX_STEPS):
        if (product := sole_reader(value)) is None or (step := _affine(product)) is None:
            break
        scale, shift = Fraction(step.scale), Fraction(step.shift)
        value, slope, offset = product.output, slope * scale, offset * scale + shift
    if not (product and product.type == "MUL" and product.activation == "NONE"):
        return None
    if abs(slope) != abs(offset):
        return None
    arguments = _multiples(erf.inputs[0])
    factors = _multiples(product.inputs[product.inputs[0] is value])
    if (x := next((tensor for tensor in arguments if tensor in factors), None)) is None:
        return None
    inner = math.copysign(math.sqrt(2), slope * offset) * arguments[x]
    outer = 2 * offset * factors[x] / inner
    while (after := sole_reader(product.output)) and (step := _affine(after)) and not step.shift:
        if after.type not in ("DIV", "MUL") or math.isclose(outer, 1, rel_tol=_CLOSE):
            break
        product, outer = after, outer * step.scale
    return _Gelu(product, x, inner, outer)


class _Affine(NamedTuple):
    source: Tensor
    scale: float
    shift: float


def _affine(op: Op) -> _Affine | None:
    """The op as source * scale + shift, if it is arithmetic with a scalar."""
    if op.type == "NEG":
        return _Affine(op.inputs[0], -1, 0)
    if op.type not in opset.ARITHMETIC or op.activation != "NONE":
        return None
    for source, other in (op.inputs[:2], op.inputs[1::-1]):
        value = real_value(other) if other.size == 1 and other.rank <= source.rank else None
        if value is None or value.dtype.kind != "f" or not 0 < abs(value.item()) < math.inf:
            continue
        number, leads = value.item(), source is op.inputs[0]
        match op.type:
            case "ADD":
                return _Affine(source, 1, number)
            case "MUL":
                return _Affine(source, number, 0)
            case "SUB":
                return _Affine(source, 1, -number) if leads else _Affine(source, -1, number)
            case "DIV" if leads:
                return _Affine(source, 1 / number, 0)
    return None


def _multiples(tensor: Tensor) -> dict[Tensor, float]:
    """The tensors of which this one is a multiple, nearest first, and by how much."""
    found, factor = {tensor: 1.0}, 1.0
    while len(found) < _MAX_STEPS and tensor.producer and (step := _affine(tensor.producer)):
        if step.shift:
            break
        tensor, factor = step.source, factor * step.scale
        found[tensor] = factor
    return found
