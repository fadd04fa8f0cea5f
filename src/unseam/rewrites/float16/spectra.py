import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from unseam.ir import Array, Builder, Op, Tensor
from unseam.ir.floats import HALF
from unseam.ir.patterns import beside_scalar
from unseam.lowering.complex_numbers import Complex
from unseam.lowering.norms import hypotenuse
from unseam.lowering.terms import Term
from unseam.rewrites.lowering.any_size import keeps_open_axes
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.float16.spectra import (
    MOVES,
    OP_TYPES,
    Spectrum,
    Transform,
    layer_of,
    power_in,
    spectrum_under,
)

_LARGEST_PART = 2.0**14
_LARGEST_SQUARED = 2.0**7  # the squares of two such parts add up to half of what float16 holds
_LEAST_SCALE = 2.0**-10  # of the signal, which is no finer than that allows

_POWER = """
x = f32[1, 1, 64, 1]
real = CONV_2D(x, const(f32[9, 1, 16, 1]), const(f32[9], 0), stride_w=8, padding='VALID')
imag = CONV_2D(x, const(f32[9, 1, 16, 1]), const(f32[9], 0), stride_w=8, padding='VALID')
power = ADD(SQUARE(real), SQUARE(imag))
"""
_BANDS = "FULLY_CONNECTED(power, const(f32[4, 9], 0.1), None, keep_num_dims=True)"


@rewrite(
    "rescale-spectrum",
    Exactness.ROUNDING,
    on=OP_TYPES,
    clears="HALF020",
    always=True,  # or `restore-guard` gets there first, when the transform has just been built
    dynamic=True,
    order=27,
    examples=[
        Example("gpu", f"{_POWER}LOG(MAXIMUM({_BANDS}, 1e-10))"),
        Example("gpu", f"{_POWER}POW(power, 0.15)"),
        Example("gpu", "LOG(ADD(SQUARE(f32[1, 4, 8]), 1e-10))"),
    ],
)
@keeps_open_axes
def rescale_spectrum(op: Op, b: Builder, context: Context) -> Tensor:
    """Take the logarithm, or a root, of a spectrum without forming values that float16 lacks.

        LOG(mel(|T(x)|^2))  ->  LOG(mel(|T(x / s) / t|^2)) + 2 LOG(s) + 2 LOG(t)
        POW(|T(x)|^2, p)    ->  POW(|T(x)|, 2 p)

    `T` is any linear transform with stored weights, or none. `s` follows the loudest sample, so
    that `T` cannot overflow, and `t` the peak of each frame. The result does not depend on either.
    A guard against zero is applied to the logarithm. Float16 then holds samples of any size up to
    65,504, and bands down to about 80 dB below a frame's peak.
    """
    require(context.finds(op, "HALF020"), "no target may hold its operand in float16")
    spectrum = need(spectrum_under(op), "it does not compress a spectrum")
    power = power_in(op)
    if power and not spectrum.filters:
        size = _parts(b, spectrum, {}).magnitude()
        return _raised(reduce(_on_root, spectrum.steps, size), 2 * power).tensor
    logarithm = _logarithm(b, spectrum)
    return ((logarithm * power).op("EXP") if power else logarithm).tensor


def _logarithm(b: Builder, spectrum: Spectrum) -> Term:
    shift, scaled = _scaled_transform(b, spectrum.transform) if spectrum.transform else (None, {})
    z, steps, filters = _parts(b, spectrum, scaled), spectrum.steps, spectrum.filters
    if filters:
        place = steps.index(filters)
        y, steps = _filtered(z, shift, spectrum.degree, steps[:place], filters), steps[place + 1 :]
    else:
        y = _shifted(z.magnitude().op("LOG"), shift) * spectrum.degree
    return reduce(_on_logarithm, steps, y)


def _scaled_transform(b: Builder, transform: Transform) -> tuple[Term, dict[Tensor, Tensor]]:
    """The logarithm of what the signal is divided by, and what each tensor then becomes."""
    x, ratio = Term(b, transform.signal), transform.gain / _LARGEST_PART
    peak = abs(x).reduced("REDUCE_MAX", range(x.tensor.rank))
    scale = (peak * ratio).clipped(_LEAST_SCALE, min(ratio, 1) * HALF.largest)
    scaled = {transform.signal: (x / scale).tensor}
    for op in transform.ops:
        again = op.copy((scaled.get(t, t) for t in op.inputs), (t.like() for t in op.outputs))
        scaled.update(zip(op.outputs, b.add(again), strict=True))
    return scale.op("LOG"), scaled


def _parts(b: Builder, spectrum: Spectrum, scaled: dict[Tensor, Tensor]) -> Complex:
    parts = (Term(b, scaled.get(x, x)) for x in spectrum.parts)
    return Complex(*(part.reshaped(*spectrum.sizes.shape) for part in parts))


def _filtered(
    z: Complex, shift: Term | None, degree: float, before: Sequence[Op], filters: Op
) -> Term:
    """The logarithm of each band, where the true parts are `exp(shift)` times `z`."""
    b, layer, factor = z.real.builder, need(layer_of(filters), "its filters are not stored"), 0.0
    for step in before:
        if step.type in MOVES:
            z = Complex(*(_again(step, part) for part in z.parts))
        elif power := power_in(step):
            degree, factor = degree * power, factor * power
        else:
            factor += math.log(_number(step))
    if degree > 1:
        larger = reduce(lambda x, y: x.op("MAXIMUM", y), map(abs, z.parts))
        peak = larger.reduced("REDUCE_MAX", [larger.tensor.rank + layer.axis])
        scale = (peak * (1 / _LARGEST_SQUARED)).clipped(HALF.least_normal, _LARGEST_SQUARED)
        sizes = _raised(z.map(lambda part: part / scale).power(), degree / 2)
        shift = _shifted(scale.op("LOG"), shift)
    else:
        sizes = _raised(z.magnitude(), degree)
    # Filters that add up to 1 neither overflow nor waste the range.
    sums = layer.weights.sum(axis=1, dtype=np.float64)
    sums[sums == 0] = 1
    weights = (layer.weights / sums[:, None]).astype(np.float32)
    out, offsets = filters.output.like(), np.log(sums) + factor
    if layer.axis == -2:
        bands = b.op("BATCH_MATMUL", weights, sizes.tensor, out=out)
        offsets = offsets[:, None]
    else:
        keep = out.rank == sizes.tensor.rank and out.shape[:-1] == sizes.tensor.shape[:-1]
        bands = b.op("FULLY_CONNECTED", sizes.tensor, weights, None, keep_num_dims=keep, out=out)
    y = _shifted(Term(b, bands).op("LOG") + offsets, shift and shift * degree)
    return _log_added(y, np.log(layer.bias)) if layer.bias.any() else y


def _shifted(y: Term, shift: Term | None) -> Term:
    """`shift` is one number, or one for each frame."""
    if shift is None:
        return y
    b, x, rank = y.builder, shift.tensor, y.tensor.rank
    if x.rank != rank:
        rows = (1,) * (rank - 2) + (-1, 1) if x.is_dynamic or x.size > 1 else (1,) * rank
        out = x.like((*rows[:-2], x.size, 1) if -1 in rows else rows)
        out.signature = rows if x.is_dynamic else None
        x = b.op("RESHAPE", x, out.signature or out.shape, out=out)
    return y + Term(b, x)


def _on_logarithm(y: Term, step: Op) -> Term:
    """What the step does to the logarithm of its operand."""
    if step.type in MOVES:
        return _again(step, y)
    if power := power_in(step):
        return y * power
    logarithm = math.log(_number(step))
    if step.type == "ADD":
        return _log_added(y, logarithm)
    return y + logarithm if step.type == "MUL" else y.op(step.type, logarithm)


def _on_root(y: Term, step: Op) -> Term:
    """What the step does to the square root of its operand."""
    if step.type in MOVES:
        return _again(step, y)
    root = math.sqrt(_number(step))
    return hypotenuse(y, root) if step.type == "ADD" else y.op(step.type, root)


def _log_added(y: Term, other: Array | float) -> Term:
    """log(exp(y) + exp(other))"""
    return y.op("MAXIMUM", other) + ((-abs(y - other)).op("EXP") + 1).op("LOG")


def _again(move: Op, x: Term) -> Term:
    (y,) = x.builder.add(move.copy([x.tensor, *move.inputs[1:]], [move.output.like()]))
    return Term(x.builder, y)


def _number(step: Op) -> float:
    return need(beside_scalar(step), "a step is not by one number")[1]


def _raised(x: Term, power: float) -> Term:
    return x if power == 1 else x.op("SQRT") if power == 0.5 else x.op("POW", power)
