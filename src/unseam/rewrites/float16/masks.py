import math
from typing import NamedTuple

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.floats import HALF, SINGLE
from unseam.ir.patterns import beside_scalar
from unseam.ir.shapes import padded_to_rank
from unseam.ir.values import real_value, stored_source
from unseam.lowering.functions import times, unless_zero
from unseam.lowering.movement import spread
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.lowering.any_size import keeps_open_axes
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.float16.masks import LEAST_MASK, Mask, carried, mask_in, maximum_taken_off

_ABSORBING = 2.0**26  # float32 rounds an ordinary score away beside a number of this size
_ERASING = 2.0**50  # and beside one of this size, any score
_WIDEST_RATIO = 2.0**10  # between two masks that are to fit float16 in the same unit
_NEARLY_LOWEST = -3.402823e38
_SCORES = "f32[1, 2, 8, 8]"


@rewrite(
    "finite-mask",
    Exactness.ROUNDING,
    on="SOFTMAX",
    clears="HALF001 HAZ090 HAZ191",
    dynamic=True,
    order=40,
    examples=[
        Example("gpu", f"SOFTMAX(ADD({_SCORES}, SELECT_V2(bool[1, 1, 1, 8], 0.0, -1e999)))"),
        Example("gpu", f"SOFTMAX(ADD({_SCORES}, MUL(SUB(1.0, f32[1, 1, 1, 8]), -1e9)))"),
        Example("gpu", f"SOFTMAX(ADD({_SCORES}, f32[1, 1, 8, 8]))"),
    ],
)
@keeps_open_axes
def finite_mask(op: Op, b: Builder, context: Context) -> Tensor:
    """Hold masked scores at a very low finite number, so that SOFTMAX meets no infinity.

        SOFTMAX(s + m)  ->  SOFTMAX(MAXIMUM(s + m, -64000))

    That does for a stored mask with one value that leaves nothing of a score, such as minus
    infinity. A masked score cannot leak, however large. The answer changes only if every visible
    score of a row is below -63,900, near where float16 ends. For a target in float32, the floor is
    its own.

    Any other mask is looked at once for all the layers that share it:

        SOFTMAX(s + m)  ->  SOFTMAX(s * keep + bias)

    In rows where the precision holds the mask, `keep` is 1 and `bias` is `m`, as before. Elsewhere
    `bias` is measured from the row's greatest entry and stops at -64,000. `keep` is then 0 at
    masked entries, and in rows whose whole mask is so large that float32 would lose the scores.
    """
    mask = need(mask_in(op.data), "no mask reaches it")
    require(op.options["beta"] == 1, "it scales its input")
    halves = any(target.uses_float16 for target in context.targets)
    limit = LEAST_MASK if halves else SINGLE.largest
    if _erases_scores(mask) and not (halves and _can_be_shared(mask)):
        return b.again(op, b.op("MAXIMUM", mask.tensor, -limit))
    while _keeps_rows(mask):
        mask = mask.parts[0]
    unit = _unit(mask)
    scores, masked = _Splitter(b, unit).split(mask)
    assert masked
    masked = b.reshape(masked, padded_to_rank(masked.shape, mask.tensor.rank))
    if mask.level == -math.inf:  # which float32 then holds
        masked = b.op("MAXIMUM", masked, -SINGLE.largest)
    keep, bias = _relative(b, masked, unit, limit)
    if not _is_stored(masked, b):  # which would be folded in float32, and so found to be held
        keep, bias = _as_it_was_if_held(b, masked, unit, keep, bias)
    y = b.op("ADD", b.op("MUL", scores, keep), bias) if scores else bias
    return b.again(op, b.reshape(_stretched(b, y, mask.tensor), op.output.shape))


def _erases_scores(mask: Mask) -> bool:
    op = mask.tensor.producer
    selected = op and op.type.startswith("SELECT") and not any(p.parts for p in mask.parts.values())
    return mask.level is not None and mask.level < (0 if selected else -_ERASING)


def _can_be_shared(mask: Mask) -> bool:
    """Whether the mask is computed at a fixed size, so that its rows can be looked at then."""
    if mask.tensor.is_dynamic:
        return False
    b = Builder()
    masked = _Splitter(b, _unit(mask)).split(mask).mask
    return masked is not None and not _is_stored(masked, b)


def _keeps_rows(mask: Mask) -> bool:
    op = mask.tensor.producer
    reshapes = op is not None and op.type in opset.RESHAPES and bool(mask.parts)
    return reshapes and mask.parts[0].tensor.shape[-1:] == mask.tensor.shape[-1:]


def _relative(b: Builder, masked: Tensor, unit: float, limit: float) -> tuple[Tensor, Tensor]:
    """`keep` and `bias` in numbers that float16 holds."""
    top = _row_maximum(b, masked)
    below = times(b, b.op("SUB", masked, top), unit)
    # In float16 that is NaN just where it should be zero: as 0 * inf, or as inf - inf.
    bias = b.op("MAXIMUM", b.op("SELECT_V2", b.op("LESS", masked, top), below, 0.0), -limit)
    visible = b.op("GREATER", bias, -limit)
    # Float16 makes this bound infinite if the unit is 1, and can make it zero otherwise.
    counts = b.op("LESS" if unit == 1 else "LESS_EQUAL", b.op("ABS", top), _ABSORBING / unit)
    return b.op("MUL", b.cast(visible, DType.FLOAT32), b.cast(counts, DType.FLOAT32)), bias


def _as_it_was_if_held(
    b: Builder, masked: Tensor, unit: float, keep: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """A stored number that is finite and past float16's largest shows that the mask is held."""
    original = masked if unit == 1 else unless_zero(b, masked, times(b, masked, unit), 0.0)
    largest = _row_maximum(b, b.op("ABS", original))
    lesser = b.op("MAXIMUM", times(b, largest, 0.5), HALF.largest)
    # The classic GPU delegate wants one reader for each comparison.
    return (
        b.op("SELECT_V2", b.op("LESS", lesser, largest), 1.0, keep),
        b.op("SELECT_V2", b.op("LESS", lesser, largest), original, bias),
    )


def _is_stored(x: Tensor, b: Builder) -> bool:
    if x.producer and x.producer in b.ops:
        return all(_is_stored(each, b) for each in x.producer.inputs)
    return stored_source(x) is not None


def _row_maximum(b: Builder, x: Tensor) -> Tensor:
    return b.op("REDUCE_MAX", x, [x.rank - 1], keep_dims=True)


def _unit(mask: Mask) -> float:
    """A power of two in which the mask's values fit float16, or 1 if there is none."""
    sizes = [abs(constant) for constant in mask.constants if math.isfinite(constant)]
    if mask.given or not sizes or max(sizes) > min(sizes) * _WIDEST_RATIO:
        return 1.0
    return 2.0 ** math.floor(math.log2(min(sizes)))


def _stretched(b: Builder, x: Tensor, like: Tensor) -> Tensor:
    if x.shape == like.shape:
        return x
    require(not like.is_dynamic, DYNAMIC)
    return spread(b, x, like.shape)


class _Split(NamedTuple):
    """A tensor as `scores + mask * unit`. None is zero, and either may need broadcasting."""

    scores: Tensor | None
    mask: Tensor | None


class _Splitter:
    def __init__(self, b: Builder, unit: float) -> None:
        self.b, self.unit = b, unit
        self.known: dict[Mask, _Split] = {}

    def split(self, mask: Mask) -> _Split:
        if mask not in self.known:
            self.known[mask] = self._joined(mask) if mask.parts else self._source(mask)
        return self.known[mask]

    def _source(self, mask: Mask) -> _Split:
        x, b = mask.tensor, self.b
        if mask.given:
            return _Split(None, x)
        if (value := real_value(x)) is None:
            assert x.producer
            other, factor = sorted(x.producer.inputs, key=lambda t: stored_source(t) is not None)
            value = need(real_value(factor), "its factor is not stored densely")
            return _Split(None, b.op("MUL", other, np.asarray(value / self.unit, np.float32)))
        value = value if np.any(value != value.flat[0]) else np.asarray(value.flat[0])
        large = np.abs(value) > LEAST_MASK
        small = np.where(large, 0, value).astype(np.float32)
        scaled = np.where(large, value.astype(np.float64) / self.unit, 0).astype(np.float32)
        return _Split(b.constant(small) if small.any() else None, b.constant(scaled))

    def _joined(self, mask: Mask) -> _Split:
        op = mask.tensor.producer
        assert op
        splits = {
            at: self.split(mask.parts[at]) if at in mask.parts else _unmasked(op.inputs[at])
            for at in (mask.parts if op.type == "MUL" else carried(op))
        }
        if op.type == "MAXIMUM":
            ((scores, masked),), found = splits.values(), beside_scalar(op)
            assert found
            return _Split(scores, self.b.op("MAXIMUM", masked, found[1] / self.unit))
        return _Split(*(self._again(op, {at: s[i] for at, s in splits.items()}) for i in (0, 1)))

    def _again(self, op: Op, operands: dict[int, Tensor | None]) -> Tensor | None:
        """The op, which is linear in these operands, on one part of each."""
        b, present = self.b, {at: x for at, x in operands.items() if x}
        if not present:
            return None
        if op.type in ("ADD", "SUB") and len(present) == 1:
            ((at, x),) = present.items()
            return b.op("NEG", x) if (op.type, at) == ("SUB", 1) else x
        inputs = list(op.inputs)
        for at, part in operands.items():
            inputs[at] = part or b.constant(0.0)
        if op.type in opset.ELEMENTWISE:
            return b.again(op, *inputs)
        for at in operands:
            inputs[at] = _stretched(b, inputs[at], op.inputs[at])
        return b.add(op.copy(inputs, [op.output.like()]))[0]


def _unmasked(x: Tensor) -> _Split:
    value = real_value(x)
    return _Split(x if value is None or value.any() else None, None)


@rewrite(
    "finite-maximum",
    Exactness.ROUNDING,
    on="SUB",
    clears="HALF010",
    dynamic=True,
    examples=[
        Example(
            "gpu",
            "x = SELECT_V2(bool[2, 8], f32[2, 8], -1e9)\n"
            "EXP(SUB(x, REDUCE_MAX(x, [1], keep_dims=True)))",
        )
    ],
)
@keeps_open_axes
def finite_maximum(op: Op, b: Builder, context: Context) -> Tensor:
    """Make masked scores finite before their maximum is taken off them.

        x - REDUCE_MAX(x)  ->  the same of x, with -64000 where float16 has made it infinite

    Float32 keeps every finite score as it is.
    """
    maximum = need(maximum_taken_off(op), "it does not take a maximum off")
    x = made_finite(b, op.inputs[0])
    top = b.add(maximum.copy([x, maximum.inputs[1]], [maximum.output.like()]))[0]
    return b.again(op, x, b.reshape(top, op.inputs[1].shape))


def made_finite(b: Builder, x: Tensor) -> Tensor:
    """With the lowest numbers raised: by a few last bits in float32, and to -64,000 in float16."""
    floored = b.op("MAXIMUM", x, _NEARLY_LOWEST)
    is_lost = b.op("EQUAL", b.op("SUB", floored, 64.0), -math.inf)
    return b.op("SELECT_V2", is_lost, -LEAST_MASK, floored)
