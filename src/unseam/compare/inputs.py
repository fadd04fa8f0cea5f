"""Drawing inputs that a graph can run on: indices in range, masks that keep something."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TypeAlias

import numpy as np

from unseam.compare.error import MASK
from unseam.compare.roles import index_count, is_mask, steers
from unseam.ir import Array, DType, Graph, Shape, Tensor
from unseam.ir.ranges import Interval
from unseam.ir.runnable import require_drawable, require_runnable
from unseam.ir.values import quantize

Sample: TypeAlias = list[Array]
"""One array per input, or per output, in the graph's order."""

_WIDE_INTEGERS = 30_000  # past what float16 holds exactly, and a product still fits int32


class Kind(StrEnum):
    """In the order in which they are worth trying."""

    NOISE = "noise"
    POSITIVE = "positive noise"
    SMOOTH = "smooth values, padded on the left"
    ZEROS = "zeros"
    LARGE = "large values"
    MIXED = "values of every size"
    PIXELS = "whole numbers"
    TINY = "tiny values"
    TIES = "ties and halves"

    @property
    def is_extreme(self) -> bool:
        """Whether a model that works in float16 may well not work on these."""
        return self not in (Kind.NOISE, Kind.POSITIVE, Kind.SMOOTH, Kind.ZEROS)


def draw_inputs(
    graph: Graph,
    seed: int,
    bounds: Mapping[Tensor, Interval] | None = None,
    shapes: Mapping[str, Shape] | None = None,
    kind: Kind | None = None,
) -> Sample:
    """Unless told, seeds differ in kind too: noise, then positive, then smooth, values.

    `bounds` gives the inclusive range of inputs for which more is known than the graph shows, and
    `shapes` the sizes of dynamic ones, by name.
    """
    sizes = [(shapes or {}).get(x.name, x.shape) for x in graph.inputs]
    require_runnable([graph])
    require_drawable(sizes)
    rng, kind = np.random.default_rng(seed), kind or list(Kind)[seed % 3]
    return [
        draw_input(x, shape, rng, kind, (bounds or {}).get(x))
        for x, shape in zip(graph.inputs, sizes, strict=True)
    ]


def adapted(sample: Sequence[Array], graph: Graph) -> list[Array]:
    """A sample for a graph whose inputs were narrowed, or followed by state that starts at zero."""
    given = [
        _as_stored(value, tensor).reshape(
            tensor.shape if _regrouped(value, tensor) else value.shape
        )
        for value, tensor in zip(sample, graph.inputs, strict=False)
    ]
    return given + [zeros(tensor) for tensor in graph.inputs[len(sample) :]]


def _regrouped(value: Array, tensor: Tensor) -> bool:
    """Whether the input is the same elements under another rank, or with unit axes elsewhere."""
    long_axes = [[size for size in each.shape if size != 1] for each in (value, tensor)]
    alike = value.ndim != tensor.rank or long_axes[0] == long_axes[1]
    return alike and value.size == tensor.size and not tensor.is_dynamic


def _as_stored(value: Array, tensor: Tensor) -> Array:
    if value.dtype.kind == "f" and tensor.quantization and tensor.dtype.is_integer:
        return quantize(value, tensor.dtype, tensor.quantization)
    return value.astype(tensor.dtype.numpy if tensor.dtype.bits else value.dtype, copy=False)


def zeros(tensor: Tensor) -> Array:
    real = np.zeros(tensor.shape, tensor.dtype.numpy)
    return quantize(real, tensor.dtype, tensor.quantization) if tensor.quantization else real


def draw_input(
    tensor: Tensor,
    shape: Shape,
    rng: np.random.Generator,
    kind: Kind,
    bounds: Interval | None,
) -> Array:
    dtype = tensor.dtype
    bounds = bounds or (None if kind.is_extreme else tensor.usual_range)
    if not dtype.bits:
        return np.full(shape, b"text")
    if dtype is DType.BOOL:
        at_random = kind is Kind.POSITIVE or kind.is_extreme
        return np.asarray(rng.random(shape) < 0.5 if at_random else _mask(shape, rng, kind), bool)
    if dtype.is_integer and not tensor.quantization:
        return np.asarray(_integers(tensor, shape, rng, kind, bounds), dtype.numpy)
    if dtype.is_integer:
        return np.asarray(_quantised(tensor, shape, rng, kind, bounds), dtype.numpy)
    if bounds is None and not kind.is_extreme and is_mask(tensor):
        return np.asarray(_mask(shape, rng, kind), dtype.numpy)
    return np.asarray(_reals(shape, rng, kind, bounds or (-math.inf, math.inf)), dtype.numpy)


def _fraction(shape: Shape, rng: np.random.Generator, kind: Kind) -> Array:
    smooth = kind is Kind.SMOOTH and len(shape) == 4
    return _smooth(shape, rng) if smooth else np.asarray(rng.random(shape))


def _reals(shape: Shape, rng: np.random.Generator, kind: Kind, bounds: Interval) -> Array:
    match kind:
        case Kind.ZEROS:
            values = np.zeros(shape)
        case Kind.LARGE:
            values = 30 * rng.standard_normal(shape)
        case Kind.PIXELS:
            values = rng.integers(0, 256, shape, endpoint=True).astype(float)
        case Kind.TINY:
            values = 1e-3 * rng.standard_normal(shape)
        case Kind.TIES:
            values = rng.integers(-8, 8, shape, endpoint=True) / 2
        case Kind.MIXED:
            spread = rng.choice([-1, 1], shape) * 10 ** rng.uniform(-6, 4, shape)
            choices = [spread, spread, np.round(spread), np.zeros(shape)]
            values = np.choose(rng.integers(len(choices), size=shape), choices)
        case _:
            start, end = _finite(bounds)
            if kind is Kind.POSITIVE and end > 0:
                start = max(start, end / 20)
            values = start + _fraction(shape, rng, kind) * (end - start)
    return np.asarray(np.clip(values, *bounds))


def _quantised(
    tensor: Tensor, shape: Shape, rng: np.random.Generator, kind: Kind, bounds: Interval | None
) -> Array:
    assert tensor.quantization
    low, high = tensor.dtype.limits
    if bounds and tensor.quantization.per_tensor:
        low, high = quantize(np.array(bounds), tensor.dtype, tensor.quantization).tolist()
    zero = int(tensor.quantization.zero_point.max(initial=low))
    fraction = _fraction(shape, rng, kind)
    match kind:
        case Kind.POSITIVE:
            low = min(max(zero + 1, low), high)
        case Kind.ZEROS | Kind.TINY:
            return np.asarray(
                np.clip(zero + (kind is Kind.TINY) * (8 * fraction // 1 - 4), low, high)
            )
        case Kind.LARGE:
            fraction = np.round(fraction)
    return np.asarray(np.round(low + fraction * (high - low)))


def _finite(bounds: Interval) -> Interval:
    """An open end closes at 1, or 1 past the other end. One that only a mask reaches is open."""
    low, high = bounds
    low = -math.inf if low <= MASK < high else low
    return (
        low if math.isfinite(low) else min(-1.0, high - 1),
        high if math.isfinite(high) else max(1.0, low + 1),
    )


def _integers(
    tensor: Tensor,
    shape: Shape,
    rng: np.random.Generator,
    kind: Kind,
    bounds: Interval | None,
) -> Array:
    if count := index_count(tensor):
        low, high = bounds or (0, count - 1)
        bounds = min(max(low, 0), count - 1), max(min(high, count - 1), 0)
    elif bounds is None and tensor.dtype is DType.UINT8:
        bounds = 0, 255
    elif bounds is None and kind.is_extreme and not (is_mask(tensor) or steers(tensor)):
        most = _WIDE_INTEGERS if kind in (Kind.LARGE, Kind.MIXED) else 8
        least = 1 if kind in (Kind.LARGE, Kind.PIXELS) else -most
        bounds = max(least, tensor.dtype.limits[0]), min(most, tensor.dtype.limits[1])
    if bounds is None:  # most likely a mask, and 1 is safe as a divisor or a length too
        return _mask(shape, rng, kind)
    low, high = map(int, bounds)
    if kind in (Kind.ZEROS, Kind.TIES):
        ends = [min(max(0, low), high)] if kind is Kind.ZEROS else [low, high]
        if count or kind is Kind.ZEROS:
            return np.asarray(rng.choice(ends, shape))
    return np.asarray(rng.integers(low, high, shape, endpoint=True))


def _mask(shape: Shape, rng: np.random.Generator, kind: Kind) -> Array:
    """Ones and padding, along the last axis."""
    if not shape or kind in (Kind.POSITIVE, Kind.ZEROS):
        return np.ones(shape)
    size = shape[-1]
    if kind in (Kind.SMOOTH, Kind.MIXED):
        padding = rng.integers(size // 2, size * 3 // 4, (*shape[:-1], 1), endpoint=True)
        return np.asarray(np.arange(size) >= padding)
    lengths = rng.integers((size + 1) // 2, size, (*shape[:-1], 1), endpoint=True)
    return np.asarray(np.arange(size) < lengths)


def _smooth(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Waves at a few scales. Trained vision models give nearly constant answers on noise."""
    grids = np.meshgrid(*(np.arange(n) / n for n in shape), indexing="ij", sparse=True)
    total = np.zeros(shape, np.float32)
    for octave in range(5):
        waves = [np.sin(6 * 2**octave * rng.random() * grid + 6 * rng.random()) for grid in grids]
        total += (waves[0] + waves[1]) * (waves[2] + waves[3]) / 1.5**octave
    return np.asarray((total - total.min()) / max(np.ptp(total), 1e-6)) if total.size else total
