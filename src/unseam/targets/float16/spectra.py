"""Logarithms and roots of spectra, whose values span far more than float16 does."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unseam.ir import Array, Op, Tensor, opset
from unseam.ir.patterns import beside_scalar, is_real, made_by, scalar, unshaped
from unseam.ir.values import real_value, stored_source
from unseam.targets.float16.norms import is_rescaled
from unseam.targets.rule import Effect, Example, rule

OP_TYPES = opset.names("LOG POW SQRT")
MOVES = opset.RESHAPES | opset.SLICES | opset.names("GATHER REVERSE_V2 TRANSPOSE")

_LAYERS = opset.names("BATCH_MATMUL CONV_2D FULLY_CONNECTED")
_GAINLESS = MOVES | opset.JOINS | opset.SPLITS | opset.names("MIRROR_PAD NEG PAD")
_MOST_STEPS, _MOST_LINEAR = 16, 44


class Layer(NamedTuple):
    """A product with stored float weights."""

    data: Tensor
    weights: Array  # a row for each result
    bias: Array
    axis: int = -1  # that is summed in the data, and that holds the results


class Transform(NamedTuple):
    """Linear ops that make the parts of a spectrum from one signal."""

    signal: Tensor
    ops: list[Op]
    gain: float  # no value in them is more than so many times the signal's largest


class Spectrum(NamedTuple):
    transform: Transform | None
    parts: list[Tensor]  # real and imaginary, or just one
    sizes: Tensor  # their magnitudes, to the power `degree`
    degree: float
    steps: list[Op]  # from there to the operand; at most one is a bank of filters

    @property
    def filters(self) -> Op | None:
        return next((op for op in self.steps if op.type in _LAYERS), None)


def layer_of(op: Op) -> Layer | None:
    if op.type not in _LAYERS or not all(map(is_real, op.inputs[:2])):
        return None
    is_left = op.type == "BATCH_MATMUL" and stored_source(op.inputs[0]) is not None
    data, stored = op.inputs[1::-1] if is_left else op.inputs[:2]
    weights, bias = real_value(stored), real_value(x) if (x := op.optional(2)) else np.zeros(1)
    if weights is None or bias is None or not (weights.size and weights.ndim and data.rank):
        return None
    if op.type != "BATCH_MATMUL":
        return Layer(data, weights.reshape(len(weights), -1), bias)
    is_flipped = op.options["adj_x"] if is_left else not op.options["adj_y"]
    if op.options["adj_y" if is_left else "adj_x"] or math.prod(weights.shape[:-2]) > 1:
        return None
    if not 2 <= weights.ndim <= data.rank:
        return None
    weights = weights.reshape(weights.shape[-2:])
    return Layer(data, weights.T if is_flipped else weights, bias, -2 if is_left else -1)


def power_in(op: Op) -> float | None:
    """The positive power to which the op raises its first operand."""
    if op.type == "MUL":
        return 2 if op["left"] is op["right"] else None
    power = scalar(op["right"]) if op.type == "POW" else {"SQRT": 0.5, "SQUARE": 2}.get(op.type)
    return power if power and 0 < power < math.inf else None


def spectrum_under(op: Op) -> Spectrum | None:
    """What a logarithm or a root is taken of, if float16 may not hold that."""
    if not is_real(op.output) or (op.type != "LOG" and (power_in(op) or 1) >= 1):
        return None
    x, steps, found = op.data, list[Op](), None
    while (step := x.producer) and is_real(x) and len(steps) < _MOST_STEPS:
        parts, degree = _parts_of(step)
        if parts and not stored_source(parts[0]):
            found = Spectrum(_transform_of(parts), parts, x, degree, steps)
        if (found and found.transform) or not (operand := _operand_of(step)):
            break
        x, steps = operand, [step, *steps]
    return found if found and _has_cure(op, found) and not _fits(op, found) else None


def _parts_of(op: Op) -> tuple[list[Tensor], float]:
    """The tensors of which the op gives the magnitude, to the power that comes with them."""
    if op.activation != "NONE":
        return [], 0
    if op.type == "ABS" or power_in(op) == 2:
        return [op.inputs[0]], power_in(op) or 1
    if op.type == "ADD":
        return _squared_terms(op), 2
    root = made_by(op["left"], "SQRT") if op.type == "MUL" else None
    total = root and made_by(root.data, "ADD")
    # As `lowering.norms.hypotenuse` writes it.
    quotients = [made_by(x, "DIV") for x in _squared_terms(total)] if total else []
    parts = [q["left"] for q in quotients if q and unshaped(q["right"]) is unshaped(op["right"])]
    return parts if len(parts) == 2 and _are_like(parts, op.output) else [], 1


def _squared_terms(total: Op) -> list[Tensor]:
    squares = [made_by(x, "MUL", "POW", "SQUARE") for x in total.inputs]
    parts = [square.inputs[0] for square in squares if square and power_in(square) == 2]
    return parts if len(parts) == 2 and _are_like(parts, total.output) else []


def _are_like(parts: list[Tensor], whole: Tensor) -> bool:
    if whole.is_dynamic:
        return all((x.shape, x.signature) == (whole.shape, whole.signature) for x in parts)
    return all(x.size == whole.size and not x.is_dynamic for x in parts)


def _operand_of(op: Op) -> Tensor | None:
    """Of an op that moves, scales, bounds, raises or averages values that are never negative."""
    if op.activation not in ("NONE", "RELU"):
        return None
    if power_in(op) or (op.type in MOVES and all(x.is_constant for x in op.inputs[1:])):
        return op.inputs[0]
    if op.type != "CONV_2D" and (layer := layer_of(op)):
        is_guard = layer.bias.min() > 0 or not layer.bias.any()
        is_along_axis = layer.data.shape[layer.axis] == layer.weights.shape[1]
        return layer.data if layer.weights.min() >= 0 and is_guard and is_along_axis else None
    x, number = beside_scalar(op) or (op.output, math.nan)
    fits = number > 0 and x.rank == op.output.rank
    return x if fits and op.type in ("ADD", "MAXIMUM", "MINIMUM", "MUL") else None


def _fits(op: Op, spectrum: Spectrum) -> bool:
    """Whether what could leave the range has been divided by its peak, or is not known to."""
    is_squared = any(power > 1 for power in (spectrum.degree, *_powers(spectrum.steps)))
    if spectrum.transform:
        return not is_squared and is_rescaled(spectrum.transform.signal)
    return op.type != "LOG" or not is_squared or all(map(is_rescaled, spectrum.parts))


def _powers(steps: list[Op]) -> list[float]:
    return list(filter(None, map(power_in, steps)))


def _has_cure(op: Op, spectrum: Spectrum) -> bool:
    filters, degree = spectrum.filters, spectrum.degree
    if filters is None:
        return op.type == "LOG" or (degree == 2 and not _powers(spectrum.steps))
    place = spectrum.steps.index(filters)
    before, after = spectrum.steps[:place], spectrum.steps[place + 1 :]
    if any(step.type in ("ADD", "MAXIMUM", "MINIMUM") for step in before):
        return False
    degree *= math.prod(_powers(before))
    is_wide = op.type == "LOG" or degree > 1
    return is_wide and degree <= 2 and not any(step.type in _LAYERS for step in after)


def _transform_of(parts: list[Tensor]) -> Transform | None:
    """The longest run of linear ops that has a layer in it and starts from one tensor."""
    frontier, ops, found = set(parts), list[Op](), None
    while len(ops) < _MOST_LINEAR and (makers := [x.producer for x in frontier if x.producer]):
        op = max(makers, key=lambda maker: maker.position)
        if (linear := _linear(op)) is None:
            break
        frontier, ops = (frontier - set(op.outputs)) | set(linear[0]), [op, *ops]
        if len(frontier) == 1 and any(each.type in _LAYERS for each in ops):
            found = next(iter(frontier)), ops
    return found and Transform(*found, _gain(*found))


def _gain(signal: Tensor, ops: list[Op]) -> float:
    gains = {signal: 1.0}
    for op in ops:
        operands, factor = _linear(op) or ([], 1)
        combined = (sum if op.type in ("ADD", "SUB") else max)([gains[x] for x in operands])
        gains |= dict.fromkeys(op.outputs, combined * factor)
    return max(gains.values())


def _linear(op: Op) -> tuple[list[Tensor], float] | None:
    """The operands in which the op is linear, and how many times larger it can make them."""
    data = [x for x in op.inputs if is_real(x) and not stored_source(x) and x.size]
    stored = [value for x in op.inputs if is_real(x) and (value := real_value(x)) is not None]
    settled = all(x.is_constant for x in op.inputs if not is_real(x))
    if op.activation != "NONE" or not (data and settled and all(map(is_real, op.outputs))):
        return None
    if layer := layer_of(op):
        gain = float(np.abs(layer.weights).sum(axis=1).max())
        return ([layer.data], gain) if gain < math.inf and not layer.bias.any() else None
    if op.type == "MUL" and stored and (gain := float(np.abs(stored[0]).max())) < math.inf:
        return data, gain
    is_plain = op.type in _GAINLESS | {"ADD", "SUB"}
    return (data, 1) if is_plain and not any(value.any() for value in stored) else None


_LAYER = "FULLY_CONNECTED(f32[2, 4], [[1.0, 1, 1, 1], [1, 0, -1, 0], [0, 1, 0, 2]], None)"


@rule(
    "HALF020",
    "spectrum spans more than float16",
    Effect.RISK,
    example=Example("gpu", f"TANH({_LAYER})", f"LOG(SQUARE({_LAYER}))", ([3000, 500, -20, 700],)),
)
def wide_spectrum(op: Op) -> Iterator[str]:
    """This op compresses a spectrum, whose own values float16 may not hold.

    A power overflows where the magnitude passes 256, and loses its digits below 0.008. With samples
    of up to 32,768 the magnitudes overflow too. Scale the sound and each frame first, and allow for
    that in the result.
    """
    if spectrum_under(op):
        yield "the spectrum under it can overflow float16, or vanish in it"
