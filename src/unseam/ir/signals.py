"""The ops that take Fourier transforms, builtin or not, and the shapes that they give."""

from typing import NamedTuple

from unseam.ir.custom_options import named_options
from unseam.ir.dtypes import DType, Shape
from unseam.ir.graph import Op
from unseam.ir.shapes import CannotInfer, broadcast_shapes, known_ints, window_count


class Transform(NamedTuple):
    axes: int  # the last ones
    inverse: bool
    real: bool  # the signal is, so the spectrum's last axis lacks the negative frequencies


TRANSFORMS = {"RFFT2D": Transform(2, inverse=False, real=True)} | {
    f"Flex{'I' * inverse}{'R' * real}FFT{suffix}": Transform(axes, inverse, real)
    for axes, suffix in enumerate(("", "2D", "3D"), 1)
    for inverse in (False, True)
    for real in (False, True)
}
"""By label."""

COMPLEX_FUNCTIONS = frozenset(
    f"Flex{name}" for name in ("Angle", "Complex", "ComplexAbs", "Conj", "Imag", "Real")
)
_ARITHMETIC = frozenset(
    f"Flex{name}" for name in ("Add", "AddV2", "Cast", "Div", "Exp", "Mul", "Neg", "RealDiv", "Sub")
)


def transform_lengths(op: Op) -> Shape:
    kind, x = TRANSFORMS[op.label], op.inputs[0]
    lengths = tuple(known_ints(op.inputs[1])) if kind.real else x.shape[-kind.axes :]
    if len(lengths) != kind.axes or x.rank < kind.axes:
        raise ValueError(f"it takes {kind.axes} axes")
    return lengths


def transform_shape(op: Op) -> Shape:
    kind, (*outer, last) = TRANSFORMS[op.label], transform_lengths(op)
    halved = kind.real and not kind.inverse and last
    return (*op.inputs[0].shape[: -kind.axes], *outer, last // 2 + 1 if halved else last)


def padded_window(window: int) -> int:
    """The length at which AudioSpectrogram transforms a window."""
    return 1 << (window - 1).bit_length()


def custom_shape(op: Op) -> Shape:
    """Of a custom op that works on signals."""
    if op.label in TRANSFORMS:
        return transform_shape(op)
    is_complex = any(tensor.dtype is DType.COMPLEX64 for tensor in op.tensors)
    if op.label in COMPLEX_FUNCTIONS or (is_complex and op.label in _ARITHMETIC):
        return broadcast_shapes(*(tensor.shape for tensor in op.inputs))
    if op.label == "AudioSpectrogram":
        samples, channels = op.inputs[0].shape
        window, stride = (int(named_options(op)[name]) for name in ("window_size", "stride"))
        frames = max(window_count(samples, window, stride, "VALID"), 0)
        return channels, frames, padded_window(window) // 2 + 1
    if op.label == "Mfcc":
        return (*op.inputs[0].shape[:2], int(named_options(op)["dct_coefficient_count"]))
    raise CannotInfer(f"the output of {op.label} must be declared")
