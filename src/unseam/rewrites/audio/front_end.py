"""The two custom ops with which TensorFlow's speech models start."""

import math

import numpy as np

from unseam.ir import Array, Builder, Op, Tensor
from unseam.ir.shapes import window_count
from unseam.ir.signals import padded_window
from unseam.lowering import fourier
from unseam.lowering.movement import take, taps
from unseam.lowering.terms import Term
from unseam.rewrites.custom.declare import count, custom_rewrite, number
from unseam.rewrites.lowering.blocks import require_modest
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require

_MOST_SLICES = 8
_QUIETEST_BAND = 1e-12

_SPECTROGRAM = """CUSTOM(f32[400, 2], code='AudioSpectrogram', out=f32[2, 9, 65],
    options={'window_size': 80, 'stride': 40, 'magnitude_squared': True})"""


@custom_rewrite(
    "audio-spectrogram",
    Exactness.ROUNDING,
    on="AudioSpectrogram",
    examples=[Example("gpu", _SPECTROGRAM)],
)
def audio_spectrogram(op: Op, b: Builder, context: Context) -> Tensor:
    """Cut the sound into frames, and take the Fourier transform of each by matrix products.

    AudioSpectrogram(x)  ->  |transform(frames(x) * Hann window)|, or its square
    """
    window, stride = count(op, "window_size"), count(op, "stride")
    samples, channels = op.inputs[0].shape
    require(channels and 2 <= window <= samples, "the sound is shorter than a window")
    require_modest(padded_window(window))
    frames = _frames(b, b.transpose(op.inputs[0], [1, 0]), window, stride)
    hann = np.sin(np.pi * np.arange(window) / window) ** 2
    spectrum = fourier.real_transform(Term(b, frames) * hann, padded_window(window))
    result = spectrum.power() if number(op, "magnitude_squared", 0) else spectrum.magnitude()
    return b.reshape(result.tensor, result.tensor.shape[1:])


def _frames(b: Builder, x: Tensor, window: int, stride: int) -> Tensor:
    """[1, channels, frames, window]. A frame is some rows of `stride` samples, side by side."""
    channels, samples = x.shape
    frames, stride = window_count(samples, window, stride, "VALID"), min(stride, samples)
    rows = -(-window // stride)
    needed = (frames - 1 + rows) * stride
    x = b.narrow(b.reshape(x, (1, 1, channels, samples)), 3, 0, min(needed, samples))
    x = b.pad(x, [(0, 0)] * 3 + [(0, needed - x.shape[3])])
    x = b.reshape(x, (1, channels, -1, stride))
    if rows <= _MOST_SLICES:
        x = b.concat(taps(b, x, 2, rows, 1, 1, frames), 3)
    else:
        x = take(b, x, 2, np.add.outer(np.arange(frames), np.arange(rows)).ravel())
    return b.narrow(b.reshape(x, (1, channels, frames, rows * stride)), 3, 0, window)


@custom_rewrite(
    "mfcc",
    Exactness.ROUNDING,
    on="Mfcc",
    settings=1,
    examples=[
        Example(
            "gpu",
            f"""
CUSTOM({_SPECTROGRAM}, 8000, code='Mfcc', out=f32[2, 9, 6],
    options={{'lower_frequency_limit': 20, 'upper_frequency_limit': 3800,
        'filterbank_channel_count': 12, 'dct_coefficient_count': 6}})
""",
        )
    ],
)
def mfcc(op: Op, b: Builder, context: Context) -> Tensor:
    """Store the mel filters and the cosine transform as the weights of two layers.

        Mfcc(power, rate)  ->  LOG(MAXIMUM(SQRT(power) @ filters, 1e-12)) @ cosines

    The sample rate must be a constant, since the filters depend on it.
    """
    power, (rate,) = op.inputs[0], constant_ints(op.inputs[1], "sample rate")
    bands, kept = count(op, "filterbank_channel_count"), count(op, "dct_coefficient_count")
    # LiteRT reads the limits as whole numbers, however they are stored.
    low, high = (int(number(op, f"{end}_frequency_limit")) for end in ("lower", "upper"))
    bins = power.shape[-1]
    valid = power.rank == 3 and bins > 1 and rate > 0 and 0 <= low < high and kept <= bands
    require(valid and power.size, "its options do not fit its input")
    require_modest(bands * max(bins, kept))
    spacing = 0.5 * rate / (bins - 1)
    used = range(int(1.5 + low / spacing), int(high / spacing) + 1)
    require(used and used.stop <= bins, "its frequencies are not within the spectrum")
    sizes = Term(b, b.narrow(b.op("SQRT", power), 2, used.start, len(used)))
    filters = _mel_filters(np.array(used) * spacing, low, high, bands)
    logarithms = _layer(sizes, filters).op("MAXIMUM", _QUIETEST_BAND).op("LOG")
    angles = np.outer(np.arange(kept), np.arange(bands) + 0.5) * (np.pi / bands)
    # The level that all bands share belongs to the first coefficient, and would cancel in the rest.
    level = logarithms.reduced("REDUCE_MAX", [2])
    coefficients = _layer(logarithms - level, np.cos(angles) * math.sqrt(2 / bands))
    shares: Array = np.eye(1, kept)[0] * math.sqrt(2 * bands)
    return (coefficients + level * shares).tensor


def _mel_filters(frequencies: Array, low: int, high: int, bands: int) -> Array:
    """Triangles of height 1, evenly spaced in mels. Each ends at the peaks of its neighbours."""
    mels, first, last = (np.log1p(np.divide(each, 700)) for each in (frequencies, low, high))
    places = (mels - first) / (last - first) * (bands + 1)
    return np.asarray(np.maximum(1 - np.abs(places - np.arange(1, bands + 1)[:, None]), 0))


def _layer(x: Term, weights: Array) -> Term:
    b, matrix = x.builder, weights.astype(np.float32)
    return Term(b, b.op("FULLY_CONNECTED", x.tensor, matrix, None, keep_num_dims=True))
