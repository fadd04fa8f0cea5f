"""Ops that rearrange, cut, join or extend tensors by fixed amounts."""

import math
from collections import Counter

from conformance.cases.sketch import ANY_TYPE, Sketch, generates
from unseam.ir import Shape
from unseam.ir.shapes import with_dim, with_new_dim


def regrouped(s: Sketch, shape: Shape, rank: int) -> list[int]:
    """Another shape with as many elements."""
    sizes, rest = [1] * rank, math.prod(shape)
    first = int(rank > 1 and s.chance(0.5))
    for prime in (2, 3, 5, 7):
        while rest % prime == 0:
            sizes[s.between(first, rank - 1)] *= prime
            rest //= prime
    return [*sizes[:-1], sizes[-1] * rest] if rank else []


@generates("RESHAPE", weight=10)
def reshape(s: Sketch) -> None:
    x = s.data(ANY_TYPE)
    sizes = regrouped(s, x.shape, s.rank(int(math.prod(x.shape) > 1)))
    if sizes and s.chance(0.25):
        sizes[s.between(0, len(sizes) - 1)] = -1
    match s.pick("operand", "operand", "operand", "both", "option") if sizes else "operand":
        case "operand":
            s.op(x, s.setting(sizes))
        case "both":
            s.op(x, s.setting(sizes), new_shape=sizes)
        case "option":
            s.op(x, new_shape=sizes)


@generates("SQUEEZE", weight=3)
def squeeze(s: Sketch) -> None:
    shape = s.shape(0, 5)
    shape = with_new_dim(shape, s.between(0, len(shape)), 1)
    ones = [s.signed(axis, len(shape)) for axis, size in enumerate(shape) if size == 1]
    axes = s.rng.sample(ones, s.between(0, len(ones)))
    s.op(s.operand(s.element(ANY_TYPE), shape), squeeze_dims=axes or None)


@generates("EXPAND_DIMS", weight=3)
def expand_dims(s: Sketch) -> None:
    x = s.data(ANY_TYPE, 0, 5)
    axis = s.axis(len(x.shape) + 1)
    s.op(x, s.setting(s.pick(axis, [axis]), "i32 i64"))


@generates("TRANSPOSE", weight=10)
def transpose(s: Sketch) -> None:
    x = s.data(ANY_TYPE, 1)
    rank = len(x.shape)
    fixed = int(s.chance(0.5))
    order = [*range(fixed), *s.rng.sample(range(fixed, rank), rank - fixed)]
    s.op(x, s.setting([s.signed(axis, rank) for axis in order] if s.chance(0.1) else order))


@generates("CONCATENATION", weight=10)
def concatenation(s: Sketch) -> None:
    x = s.data(ANY_TYPE, 1)
    axis, parts = s.axis(len(x.shape)), [x]
    for _ in range(s.pick(0, 1, 1, 1, 1, 1, 2, 2, 3, 5)):
        element = s.sometimes_rescaled(x.element, 0.4 if x.element.name == "u8" else 0)
        shape = with_dim(x.shape, axis, s.size())
        parts.append(x if s.chance(0.08) else s.operand(element, shape, constant=0.2))
    s.op(*parts, axis=axis)


@generates("PACK", weight=4)
def pack(s: Sketch) -> None:
    x = s.data("f32 qi8 qu8 qi16 i32 i64", 0, 5)
    others = [s.operand(x.element, x.shape, constant=0.2) for _ in range(s.pick(0, 1, 1, 2, 3))]
    s.op(x, *others, axis=s.axis(len(x.shape) + 1), values_count=len(others) + 1)


@generates("UNPACK", weight=4)
def unpack(s: Sketch) -> None:
    x = s.data("f32 f16 qi8 qu8 qi16 i32 bool", 1)
    axis = s.axis(len(x.shape))
    s.op(x, axis=axis, num=x.shape[axis])


@generates("SPLIT", weight=5)
def split(s: Sketch) -> None:
    shape, count = s.shape(1), s.pick(1, 2, 2, 2, 3, 3, 4, 5)
    axis = s.axis(len(shape))
    shape = with_dim(shape, axis, count * s.between(1, 4))
    x = s.operand(s.element("f32 qi8 qu8 qi16 i32"), shape)
    s.op(s.setting(axis), x, num_splits=count)


@generates("SPLIT_V", weight=3)
def split_v(s: Sketch) -> None:
    shape, sizes = s.shape(1), [s.between(1, 4) for _ in range(s.pick(1, 2, 2, 3, 4))]
    axis = s.axis(len(shape))
    x = s.operand(s.element("f32 qi8 qu8 qi16 i32 i64"), with_dim(shape, axis, sum(sizes)))
    if s.chance(0.25):
        sizes[s.between(0, len(sizes) - 1)] = -1
    s.op(x, s.setting(sizes), s.setting(axis), num_splits=len(sizes))


def _extent(s: Sketch, size: int) -> tuple[int, int]:
    """A start and a stop with something between them."""
    start = s.between(0, size - 1)
    return (0, size) if s.chance(0.4) else (start, s.between(start + 1, size))


@generates("SLICE", weight=8)
def slice_(s: Sketch) -> None:
    x, kind = s.data(ANY_TYPE, 1, 5), s.pick("i32", "i32", "i32", "i32", "i64")
    extents = [_extent(s, size) for size in x.shape]
    sizes = [
        -1 if stop == size and s.chance(0.2) else stop - start
        for size, (start, stop) in zip(x.shape, extents, strict=True)
    ]
    s.op(x, s.setting([start for start, _ in extents], kind), s.setting(sizes, kind, 0.95))


@generates("STRIDED_SLICE", weight=12)
def strided_slice(s: Sketch) -> None:
    x = s.data(ANY_TYPE, 1, 5)
    masked, shrinks, stepped, reverses, expands = map(s.chance, (0.5, 0.25, 0.4, 0.12, 0.1))
    offset = not (shrinks or reverses) and s.chance(0.06)
    skipped = range(0)
    if s.chance(0.1):
        skipped = range(*_extent(s, len(x.shape)))
    masks: Counter[str] = Counter()
    entries: list[tuple[int, int, int]] = []

    def add(entry: tuple[int, int, int], *flags: str) -> None:
        masks.update({f"{flag}_mask": 1 << len(entries) for flag in flags})
        entries.append(entry)

    for axis, size in enumerate(x.shape):
        start, stop = _extent(s, size)
        step = s.pick(1, 2, 2, 3) if stepped else 1
        if axis in skipped:
            if axis == skipped.start:
                add((0, 0, 1), "ellipsis")
            continue
        if expands and len(x.shape) < 5 and not masks["new_axis_mask"] and s.chance(0.5):
            add((0, 0, 1), "new_axis")
        flags = [flag for flag in ("begin", "end") if masked and s.chance(0.5)]
        if shrinks and s.chance(0.5):
            start = s.signed(start, size)
            add((start, start + 1, 1), "shrink_axis")
        elif reverses and s.chance(0.5):
            add((stop - 1, start - 1 - size, -step), *flags)
        elif offset:
            add((start, stop - start, step))
        else:
            stop = s.signed(stop, size) if stop < size else s.pick(size, size, size, size + 3)
            add((s.signed(start, size), 0 if "end" in flags else stop, step), *flags)
    operands = [s.setting(column, constant=0.96) for column in zip(*entries, strict=True)]
    s.op(x, *operands, op_type=s.op_type, element=None, shape=None, offset=offset, **masks)


@generates("PAD", weight=8)
@generates("MIRROR_PAD PADV2", weight=3)
def pad(s: Sketch) -> None:
    mirrors, mode = s.op_type == "MIRROR_PAD", s.pick("REFLECT", "SYMMETRIC")
    x = s.data("f32 qi8 qu8 qi16 i32 i64" + " f16 bool" * (not mirrors), 1, 5)
    most = [min(2, size - (mode == "REFLECT")) if mirrors else 2 for size in x.shape]
    for axis in (0, -1):
        most[axis] *= len(most) == 1 or s.chance(0.4)
    pads = s.setting([[s.between(0, n), s.between(0, n)] for n in most], "i32 i64")
    if mirrors:
        s.op(x, pads, mode=mode)
    elif s.op_type == "PADV2":
        span = (0, 0) if s.chance(0.3) else None
        s.op(x, pads, s.operand(x.element, s.pick((), (), (1,)), span, constant=0.85))
    else:
        s.op(x, pads)


@generates("TILE", weight=4)
def tile(s: Sketch) -> None:
    x = s.data("f32 qi8 qu8 i32 i64 bool", 1)
    s.op(x, s.setting([s.pick(1, 1, 1, 2, 3) for _ in x.shape], "i32 i64"))


@generates("BROADCAST_TO", weight=4)
def broadcast_to(s: Sketch) -> None:
    shape = s.shape(1)
    s.op(s.operand(s.element(ANY_TYPE), s.broadcastable(shape)), s.setting(shape, "i32 i64"))


@generates("REVERSE_V2", weight=2)
def reverse(s: Sketch) -> None:
    x = s.data(ANY_TYPE, 1)
    axes = range(*_extent(s, len(x.shape))) if s.chance(0.3) else [s.axis(len(x.shape))]
    s.op(x, s.setting(list(axes)))
