"""Drawing inputs that a graph can run on: indices in range, masks that keep something."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from unseam.ir import Array, DType, Graph, Op, Shape, Tensor, opset
from unseam.ir.ranges import Interval
from unseam.ir.runnable import require_drawable, require_runnable
from unseam.ir.shapes import data_operand
from unseam.ir.values import quantize

_MOVERS = opset.RESHAPES | opset.names(
    """BROADCAST_TO CAST CONCATENATION GATHER GATHER_ND PACK PAD REVERSE_V2 SLICE SPLIT SPLIT_V
    STRIDED_SLICE TILE TRANSPOSE UNPACK"""
)
# Exporters wrap negative indices with these before a look-up.
_WRAPPERS = opset.names("ADD MAXIMUM MINIMUM SELECT SELECT_V2")
_FOLLOW_LIMIT = 64


def draw_inputs(
    graph: Graph,
    seed: int,
    bounds: Mapping[Tensor, Interval] | None = None,
    shapes: Mapping[str, Shape] | None = None,
) -> list[Array]:
    """One array per input. Seeds differ in kind too: noise, then positive, then smooth, values.

    `bounds` gives the inclusive range of inputs for which more is known than the graph shows, and
    `shapes` the sizes of dynamic ones, by name.
    """
    sizes = [(shapes or {}).get(x.name, x.shape) for x in graph.inputs]
    require_runnable([graph])
    require_drawable(sizes)
    rng = np.random.default_rng(seed)
    return [
        _draw(x, shape, rng, seed % 3, (bounds or {}).get(x))
        for x, shape in zip(graph.inputs, sizes, strict=True)
    ]


def adapted(sample: Sequence[Array], graph: Graph) -> list[Array]:
    """A sample for a graph whose inputs were narrowed, or followed by state that starts at zero."""
    given = [
        _as_stored(value, tensor).reshape(value.shape if tensor.is_dynamic else tensor.shape)
        for value, tensor in zip(sample, graph.inputs, strict=False)
    ]
    return given + [_zeros(tensor) for tensor in graph.inputs[len(sample) :]]


def _as_stored(value: Array, tensor: Tensor) -> Array:
    if value.dtype.kind == "f" and tensor.quantization and tensor.dtype.is_integer:
        return quantize(value, tensor.dtype, tensor.quantization)
    return value.astype(tensor.dtype.numpy if tensor.dtype.bits else value.dtype, copy=False)


def _zeros(tensor: Tensor) -> Array:
    zeros = np.zeros(tensor.shape, tensor.dtype.numpy)
    return quantize(zeros, tensor.dtype, tensor.quantization) if tensor.quantization else zeros


def _draw(
    tensor: Tensor, shape: Shape, rng: np.random.Generator, kind: int, bounds: Interval | None
) -> Array:
    dtype = tensor.dtype
    if not dtype.bits:
        return np.full(shape, b"text")
    if dtype is DType.BOOL:
        return np.asarray(rng.random(shape) < 0.5 if kind else _mask(shape, rng), bool)
    if dtype.is_integer and not tensor.quantization:
        return np.asarray(_integers(tensor, shape, rng, kind, bounds), dtype.numpy)
    fraction = _smooth(shape, rng) if kind == 2 and tensor.rank == 4 else rng.random(shape)
    if tensor.quantization and dtype.is_integer:
        low, high = dtype.limits
        if bounds and tensor.quantization.per_tensor:
            low, high = quantize(np.array(bounds), dtype, tensor.quantization).tolist()
        if kind == 1:
            low = min(int(tensor.quantization.zero_point.max(initial=low)) + 1, high)
        return np.asarray(np.round(low + fraction * (high - low)), dtype.numpy)
    start, end = _finite(bounds or (-math.inf, math.inf))
    if kind == 1 and end > 0:
        start = max(start, end / 20)
    return np.asarray(start + fraction * (end - start), dtype.numpy)


def _finite(bounds: Interval) -> Interval:
    """An open end closes at 1, or 1 past the other end."""
    low, high = bounds
    return (
        low if math.isfinite(low) else min(-1.0, high - 1),
        high if math.isfinite(high) else max(1.0, low + 1),
    )


def _integers(
    tensor: Tensor, shape: Shape, rng: np.random.Generator, kind: int, bounds: Interval | None
) -> Array:
    count = index_count(tensor)
    if count:
        low, high = bounds or (0, count - 1)
        bounds = min(max(low, 0), count - 1), max(min(high, count - 1), 0)
    elif bounds is None and tensor.dtype is DType.UINT8:
        bounds = 0, 255
    if bounds is None:  # most likely a mask, and 1 is safe as a divisor or a length too
        return np.ones(shape) if kind == 1 else _mask(shape, rng)
    return np.asarray(rng.integers(int(bounds[0]), int(bounds[1]), shape, endpoint=True))


def _mask(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Ones, then padding, along the last axis."""
    if not shape:
        return np.ones(shape)
    lengths = rng.integers((shape[-1] + 1) // 2, shape[-1], (*shape[:-1], 1), endpoint=True)
    return np.asarray(np.arange(shape[-1]) < lengths)


def _smooth(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Waves at a few scales. Trained vision models give nearly constant answers on noise."""
    grids = np.meshgrid(*(np.arange(n) / n for n in shape), indexing="ij", sparse=True)
    total = np.zeros(shape, np.float32)
    for octave in range(5):
        waves = [np.sin(6 * 2**octave * rng.random() * grid + 6 * rng.random()) for grid in grids]
        total += (waves[0] + waves[1]) * (waves[2] + waves[3]) / 1.5**octave
    return np.asarray((total - total.min()) / max(np.ptp(total), 1e-6)) if total.size else total


def index_count(tensor: Tensor) -> int | None:
    """If the tensor ends up as an index, how many positions there are to choose from."""
    counts, reached = [], [tensor]
    for value in reached:
        for op in value.consumers:
            if count := _positions(op, value):
                counts.append(count)
            elif len(reached) < _FOLLOW_LIMIT and (
                op.type in _WRAPPERS
                or op.type in ("CONCATENATION", "PACK")
                or (op.type in _MOVERS and value is data_operand(op))
            ):
                reached += [t for t in op.outputs if t.dtype.is_integer and t not in reached]
    return min(counts, default=None)


def _positions(op: Op, index: Tensor) -> int | None:
    if op.type == "EMBEDDING_LOOKUP" and index is op.inputs[0]:
        return min(op.inputs[1].shape[:1], default=None)
    if op.type == "GATHER" and index is op.inputs[1] and op.inputs[0].rank:
        return op.inputs[0].shape[int(op.options["axis"]) % op.inputs[0].rank]
    if op.type == "GATHER_ND" and index is op.inputs[1] and index.rank:
        return min(op.inputs[0].shape[: index.shape[-1]], default=None)
    if op.type == "SLICE" and index is op.inputs[1] and (sizes := op.inputs[2].ints()):
        spans = zip(op.inputs[0].shape, sizes, strict=False)
        room = [whole - max(size, 1) + 1 for whole, size in spans]
        # Where the start is stacked from parts, a constant 0 stands for an axis with no room.
        return min((n for n in room if n > 1 or not index.producer), default=1)
    if op.type in ("SCATTER_ND", "SPARSE_TO_DENSE") and index is op.inputs[0] and index.rank:
        return min(op.output.shape[: index.shape[-1]], default=None)
    if op.type == "ONE_HOT" and index is op.inputs[0]:
        return min(op.inputs[1].ints() or (), default=None)
    return None
