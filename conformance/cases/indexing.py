"""Ops that read or write at positions that an operand gives."""

import math

import numpy as np

from conformance.cases.sketch import ANY_TYPE, F32, I32, I64, Element, Sketch, Value, generates
from unseam.ir import Shape


def _index_shape(s: Sketch) -> Shape:
    return tuple(s.pick(1, 1, 2, 3, 4) for _ in range(s.pick(0, 1, 1, 1, 1, 2, 2, 3)))


def _positions(s: Sketch, shape: Shape, bounds: Shape, kinds: str, constant: float) -> Value:
    """Coordinates within `bounds`, along a new last axis."""
    rows = [[s.between(0, n - 1) for n in bounds] for _ in range(math.prod(shape))]
    return s.setting(np.reshape(rows, (*shape, len(bounds))), kinds, constant)


@generates("GATHER", weight=12)
def gather(s: Sketch) -> None:
    x = s.operand(s.element(ANY_TYPE), s.shape(1, 5), constant=0.3)
    axis = s.between(0, len(x.shape) - 1)
    batch_dims = s.between(0, axis) if s.chance(0.2) else 0
    shape = x.shape[:batch_dims] + _index_shape(s)[: 7 - len(x.shape)]
    element, span = s.element("i32 i32 i32 i64 i64 i16"), (0, x.shape[axis] - 1)
    indices = s.operand(element, shape, span, 0.5 if x.text.isidentifier() else 0.05)
    s.op(x, indices, axis=s.signed(axis, len(x.shape)), batch_dims=batch_dims)


@generates("GATHER_ND", weight=5)
def gather_nd(s: Sketch) -> None:
    x = s.operand(s.element("f32 qi8 qu8 qi16 i32 i64 bool"), s.shape(1, 5), constant=0.2)
    bounds = x.shape[: s.between(1, len(x.shape))]
    s.op(x, _positions(s, _index_shape(s)[:2], bounds, "i32 i64", 0.55))


@generates("EMBEDDING_LOOKUP", weight=5)
def embedding_lookup(s: Sketch) -> None:
    shape = (s.between(2, 9), *s.pick((s.pick(2, 4, 6, 8, 32),), (8,), (4,), (2, s.pick(2, 4))))
    ids = s.operand(I32, [s.size()], (0, shape[0] - 1), 0.15)
    element = s.pick(F32, F32, Element("i8", (0.01,)), Element("i4", (0.1,)))
    stays_quantised = element.name == "i8" and s.chance(0.3)
    if element.scales and not stays_quantised and s.chance(0.5):
        element = s.per_axis(element, 0, shape[0])
    table = s.operand(element, shape, constant=1 if element.scales else 0.8)
    s.op(ids, table, element=element if stays_quantised else F32)


@generates("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(s: Sketch) -> None:
    rows, depth = s.size(), s.size()
    ids = s.operand(I32, [rows], (0, 4), 0.3)
    places, extent = s.setting([[row, 0] for row in range(rows)]), s.setting([rows, 2])
    operands = ids, places, extent, s.input(F32, [rows], (0.5, 1)), s.constant(F32, [5, depth])
    s.declared_op(operands, [(F32, (rows, depth))], combiner=s.pick("SUM", "MEAN", "SQRTN"))


@generates("ONE_HOT", weight=3)
def one_hot(s: Sketch) -> None:
    depth, element = s.size(), s.element("f32 f32 i32 i64 bool")
    indices = s.operand(s.element("i32 i32 i64"), s.shape(0, 4), (0, depth - 1))
    on, off = (s.setting(value, element.name) for value in s.pick((1, 0), (1, 0), (5, -1)))
    axis = s.pick(-1, s.between(0, len(indices.shape)))
    s.op(indices, s.setting(depth), on, off, axis=axis)


@generates("SCATTER_ND", weight=2)
def scatter_nd(s: Sketch) -> None:
    shape, count = s.shape(1, 4), s.between(1, 4)
    depth = s.between(1, len(shape))
    indices = _positions(s, (count,), shape[:depth], "i32", 0.5)
    updates = s.operand(s.element("f32 i32 i64 bool"), (count, *shape[depth:]))
    s.op(indices, updates, s.setting(shape))


@generates("SPARSE_TO_DENSE")
def sparse_to_dense(s: Sketch) -> None:
    shape, count, kind = s.shape(1, 4), s.between(1, 4), s.pick("i32", "i64")
    element = s.element("f32 i32 i64")
    operands = _positions(s, (count,), shape, kind, 0.5), s.setting(shape, kind)
    values = s.input(element, s.pick((count,), ())), s.operand(element, (), constant=0.8)
    s.declared_op([*operands, *values], [(element, shape)])


@generates("DYNAMIC_UPDATE_SLICE", weight=4)
def dynamic_update_slice(s: Sketch) -> None:
    x = s.data("f32 f16 qi8 i32 i64 bool", 1, 5)
    shape = [size if s.chance(0.6) else s.between(1, size) for size in x.shape]
    starts = [s.between(0, whole - part) for whole, part in zip(x.shape, shape, strict=True)]
    s.op(x, s.operand(x.element, shape, constant=0.15), s.setting(starts, "i32 i64", 0.4))


@generates("SEGMENT_SUM UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN")
@generates("UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM")
def segments(s: Sketch) -> None:
    x = s.data("f32 f32 i32", 1, 5)
    count = s.between(1, x.shape[0])
    ids = [position % count for position in range(x.shape[0])]
    if s.op_type == "SEGMENT_SUM":
        operands = [s.setting(sorted(ids), constant=0.6)]
    else:
        operands = [s.setting(ids, constant=0.6), s.setting(count)]
    s.op(x, *operands, shape=(count, *x.shape[1:]))


@generates("REVERSE_SEQUENCE")
def reverse_sequence(s: Sketch) -> None:
    x = s.data("f32 i32 i64", 2)
    along, batch = s.rng.sample(range(len(x.shape)), 2)
    lengths = s.operand(s.pick(I32, I64), [x.shape[batch]], (1, x.shape[along]), 0.5)
    s.op(x, lengths, seq_dim=along, batch_dim=batch)


@generates("MATRIX_DIAG")
def matrix_diag(s: Sketch) -> None:
    x = s.data("f32 qi8 qu8 i32 i64", 1, 4)
    s.op(x, shape=(*x.shape, x.shape[-1]))


@generates("MATRIX_SET_DIAG")
def matrix_set_diag(s: Sketch) -> None:
    x = s.data("f32 qi8 qu8 i32 i64", 2)
    s.op(x, s.operand(x.element, (*x.shape[:-2], min(x.shape[-2:])), constant=0.4))


@generates("WHERE")
def where(s: Sketch) -> None:
    x = s.input(s.element("bool f32 i32 i64"), s.shape(1, 4))
    s.op(x, element=I64, shape=(-1, len(x.shape)))


@generates("UNIQUE")
def unique(s: Sketch) -> None:
    x, index = s.input(s.element("f32 i32 i64"), [s.size()]), s.pick(I32, I64)
    s.declared_op([x], [(x.element, [-1]), (index, x.shape)], idx_out_type=index)


@generates("BUCKETIZE")
def bucketize(s: Sketch) -> None:
    x, edges = s.data("f32 f64 i32 i64"), [-0.5, 0.0, 0.25, 3.0][: s.between(1, 4)]
    s.op(x, element=I32, shape=x.shape, boundaries=edges)
