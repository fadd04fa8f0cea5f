"""A sum of look-ups in several tables, as a residual vector quantiser decodes its codes."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.patterns import is_real, made_by, sole_reader, unshaped
from unseam.ir.shapes import is_sized, taken_ranges
from unseam.lowering.movement import combined, take
from unseam.rewrites.fusion.regrouping import require_no_pole
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite

_FEWEST, _MOST = 3, 48  # terms; a longer sum would be past what the check of a patch follows


class _Lookup(NamedTuple):
    table: Tensor
    indices: Tensor
    weight: Tensor | None  # of one element


def _example(weighted: bool) -> str:
    def term(n: int) -> str:
        row = f"GATHER(const(f32[8, 16]), SLICE(codes, [{n}, 0], [1, 2]))"
        return f"MUL({row}, SLICE(weights, [{n}], [1]))" if weighted else row

    given = "codes = FLOOR_MOD(i32[6, 2], 8)" + "; weights = f32[6]" * weighted
    return f"{given}; {'ADD(' * 5}{term(0)}{''.join(f', {term(n)})' for n in range(1, 6))}"


@rewrite(
    "sum-lookups-at-once",
    Exactness.ROUNDING,
    on="ADD",
    early=True,
    examples=[Example("xnnpack", _example(False), whole=False), Example("gpu", _example(True))],
)
def sum_lookups_at_once(op: Op, b: Builder, context: Context) -> Tensor:
    """Join the tables of look-ups whose results are added, and look them all up with one GATHER.

        w[0] * A[i[0]] + w[1] * B[i[1]] + ...  ->  SUM(w * AB[i + offsets])

    Neural audio codecs decode their codes so, and recommenders add the embeddings of their fields.
    It takes up to 48 terms.
    """
    y = op.output
    require(is_real(y) and y.size and not _is_inner(y), "it does not end a sum of floats")
    terms = _terms(op)
    found = {place: each for place, term in enumerate(terms) if (each := _lookup(term, y))}
    require(len(found) >= _FEWEST, "it adds too few look-ups")
    require_no_pole(y, context)
    lookups = sorted(found.values(), key=lambda each: _places(each.indices)[1][0])
    count, tables = len(lookups), list(dict.fromkeys(each.table for each in lookups))
    require(len({each.weight is None for each in lookups}) == 1, "only some have a weight")
    require(len({table.shape[1] for table in tables}) == 1, "their rows differ in length")
    starts = dict(zip(tables, accumulate([0, *(t.shape[0] for t in tables)]), strict=False))
    offsets = np.repeat([starts[each.table] for each in lookups], lookups[0].indices.size)
    indices = b.op("ADD", _joined(b, [each.indices for each in lookups]), offsets.tolist())
    table = b.constant(np.concatenate([np.asarray(each.value) for each in tables]))
    rows = b.reshape(take(b, b.reshape(table, (1, 1, *table.shape)), 2, indices), [1, 1, count, -1])
    if weights := [each.weight for each in lookups if each.weight]:
        rows = b.op("MUL", rows, b.reshape(_joined(b, weights), [1, 1, count, 1]))
    total = b.reshape(b.op("SUM", rows, [2], keep_dims=True), y.shape)
    others = [term for place, term in enumerate(terms) if place not in found]
    return b.activate(combined(b, "ADD", [total, *others]), op.activation)


def _is_inner(x: Tensor) -> bool:
    """Whether it is a partial sum that only a larger sum reads."""
    op, reader = x.producer, sole_reader(x)
    is_sum = op and op.type == "ADD" and op.activation == "NONE"
    return bool(is_sum and reader and reader.type == "ADD" and reader.output.shape == x.shape)


def _terms(op: Op) -> list[Tensor]:
    pending, terms = list(op.inputs), list[Tensor]()
    while pending:
        require(len(pending) + len(terms) <= _MOST, "it has too many terms")
        x = pending.pop()
        if x.producer and _is_inner(x):
            pending += x.producer.inputs
        else:
            terms.append(x)
    return terms


def _lookup(term: Tensor, total: Tensor) -> _Lookup | None:
    rows, weight = term, None
    if (scaling := made_by(term, "MUL")) and min(x.size for x in scaling.inputs) == 1:
        weight, rows = sorted(scaling.inputs, key=lambda x: x.size)
    op = made_by(rows, "GATHER")
    if op is None or term.shape != total.shape or not all(map(is_sized, op.tensors)):
        return None
    table, indices = op.inputs
    is_stored = table.rank == 2 and is_real(table) and table.value is not None
    by_rows = op.options["axis"] in (0, -2) and not op.options["batch_dims"]
    is_plain = indices.dtype is DType.INT32 and (weight is None or is_sized(weight))
    return _Lookup(table, indices, weight) if is_stored and by_rows and is_plain else None


def _places(part: Tensor) -> tuple[Tensor, list[int]]:
    """The tensor that `part` is cut from, or else itself, and where its elements lie in that."""
    part = unshaped(part)
    cut = part.producer
    if cut and cut.type in ("SLICE", "STRIDED_SLICE") and (ranges := taken_ranges(cut)):
        return cut.data, np.ravel_multi_index(np.ix_(*ranges), cut.data.shape).ravel().tolist()
    return part, list(range(math.prod(part.shape)))


def _joined(b: Builder, parts: Sequence[Tensor]) -> Tensor:
    """The elements of the parts, as one vector."""
    wholes, places = zip(*map(_places, parts), strict=True)
    if len(set(wholes)) > 1:
        return b.concat([b.reshape(part, [-1]) for part in parts], 0)
    return take(b, b.reshape(wholes[0], [-1]), 0, np.concatenate(places))
