import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from unseam.ir import Builder, Tensor
from unseam.ir.values import stored_source
from unseam.rewrites.flex.node import Node, flex_rewrite
from unseam.rewrites.flex.weights import permuted
from unseam.rewrites.rewrite import Exactness, Example, require

_SUBSCRIPTS = re.compile(r"[^.]*(\.\.\.)?[^.]*")


class _Labelled(NamedTuple):
    tensor: Tensor
    labels: list[str]  # one for each axis

    def sizes(self, labels: Sequence[str]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def grouped(self, b: Builder, *groups: Sequence[str]) -> Tensor:
        """The tensor with one axis for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        return permuted(b, self.tensor, order, [math.prod(self.sizes(group)) for group in groups])


@flex_rewrite(
    "flex-einsum",
    Exactness.ROUNDING,
    on="Einsum",
    examples=[
        Example(
            "gpu",
            """
            CUSTOM(f32[1, 5, 2, 4], f32[1, 6, 2, 4], code='FlexEinsum', out=f32[1, 2, 5, 6],
                options={'equation': '...qhd,...khd->...hqk'})
            """,
        ),
        Example(
            "xnnpack",
            """
            CUSTOM(f32[3, 8], const(f32[8, 2, 4]), code='FlexEinsum', out=f32[3, 2, 4],
                options={'equation': 'ab,bcd->acd'})
            """,
        ),
    ],
)
def flex_einsum(node: Node, b: Builder) -> Tensor:
    """Write an Einstein sum as transposes and one matrix product.

        FlexEinsum("bqhd,bkhd->bhqk", q, k)  ->  BATCH_MATMUL(TRANSPOSE(q), TRANSPOSE(k))

    A repeated label takes a diagonal, and one that nothing else uses is summed first.
    """
    sources, arrow, target = node.get("equation", "").replace(" ", "").partition("->")
    terms = sources.split(",")
    well_formed = arrow and all(map(_SUBSCRIPTS.fullmatch, [*terms, target]))
    require(well_formed and len(terms) == len(node.inputs) <= 2, "its equation is malformed")
    require(all(tensor.size for tensor in node.inputs), "an input is empty")
    operands = [_labelled(x, term) for x, term in zip(node.inputs, terms, strict=True)]
    sizes: dict[str, int] = {}
    for operand in operands:
        for label, size in zip(operand.labels, operand.tensor.shape, strict=True):
            require(size == 1 or sizes.get(label, 1) in (1, size), "its sizes do not agree")
            sizes[label] = max(size, sizes.get(label, 1))
    wanted = _expanded(target, sum(label.startswith(".") for label in sizes))
    require(set(wanted) <= sizes.keys(), "its output has a label that no input has")

    operands = [_diagonal(b, _without_unit_axes(b, operand)) for operand in operands]
    if len(operands) == 1:
        result = _summed(b, operands[0], wanted)
    else:
        x, y = operands
        result = _product(
            b, _summed(b, x, wanted + y.labels), _summed(b, y, wanted + x.labels), wanted
        )
    return b.reshape(_arranged(b, result, wanted), [sizes[label] for label in wanted])


def _expanded(term: str, hidden: int) -> list[str]:
    """One label for each axis. Those under an ellipsis count from the right, as they broadcast."""
    before, ellipsis, after = term.partition("...")
    return [*before, *(f".{i}" for i in range(hidden if ellipsis else 0, 0, -1)), *after]


def _labelled(x: Tensor, term: str) -> _Labelled:
    labels = _expanded(term, x.rank - len(term.replace("...", "")))
    require(len(labels) == x.rank, "its equation does not fit the rank of an input")
    return _Labelled(x, labels)


def _without_unit_axes(b: Builder, x: _Labelled) -> _Labelled:
    """Which also settles broadcasting: the other operand alone then has the label."""
    kept = [axis for axis, size in enumerate(x.tensor.shape) if size != 1]
    shape = [x.tensor.shape[axis] for axis in kept]
    return _Labelled(
        permuted(b, x.tensor, range(x.tensor.rank), shape), [x.labels[i] for i in kept]
    )


def _diagonal(b: Builder, x: _Labelled) -> _Labelled:
    """Once a repeated label's axes are merged, their diagonal lies at a constant stride."""
    for label in dict.fromkeys(x.labels):
        repeats = [axis for axis, each in enumerate(x.labels) if each == label]
        if len(repeats) > 1:
            others = [axis for axis in range(x.tensor.rank) if axis not in repeats]
            (size,), shape = x.sizes([label]), [x.tensor.shape[axis] for axis in others]
            span = size ** len(repeats)
            rows = permuted(b, x.tensor, others + repeats, [math.prod(shape), span])
            picked = b.strided(
                rows, [range(rows.shape[0]), range(0, span, (span - 1) // (size - 1))]
            )
            x = _Labelled(
                b.reshape(picked, [*shape, size]), [*(x.labels[i] for i in others), label]
            )
    return x


def _summed(b: Builder, x: _Labelled, needed: Sequence[str]) -> _Labelled:
    axes = [axis for axis, label in enumerate(x.labels) if label not in needed]
    kept = [label for label in x.labels if label in needed]
    return _Labelled(b.op("SUM", x.tensor, axes), kept) if axes else x


def _product(b: Builder, x: _Labelled, y: _Labelled, wanted: Sequence[str]) -> _Labelled:
    if stored_source(x.tensor):
        x, y = y, x
    batch = [label for label in x.labels if label in y.labels and label in wanted]
    inner = [label for label in x.labels if label in y.labels and label not in wanted]
    rows = [label for label in x.labels if label not in y.labels]
    columns = [label for label in y.labels if label not in x.labels]
    left = x.grouped(b, [], batch, rows, inner)
    if not inner:
        product = b.op("MUL", left, y.grouped(b, [], batch, [], columns))
    elif stored_source(y.tensor) and not batch:
        weights = y.grouped(b, columns, inner)
        product = b.op("FULLY_CONNECTED", left, weights, None, keep_num_dims=True)
    else:
        product = b.op("BATCH_MATMUL", left, y.grouped(b, [], batch, inner, columns))
    shape = x.sizes(batch + rows) + y.sizes(columns)
    return _Labelled(b.reshape(product, shape), batch + rows + columns)


def _arranged(b: Builder, x: _Labelled, wanted: Sequence[str]) -> Tensor:
    """The axes in the output's order. A label that the output repeats is spread on a diagonal."""
    present = [label for label in wanted if label in x.labels]
    for label in dict.fromkeys(present):
        if (repeats := present.count(label)) > 1:
            others = [each for each in x.labels if each != label]
            (size,), names = x.sizes([label]), [f"{label}'{i}" for i in range(repeats)]
            span = size**repeats
            gaps = [(0, 0), (0, 0), (0, (span - 1) // (size - 1) - 1)]
            spaced = b.pad(x.grouped(b, others, [label], []), gaps)
            flat = b.narrow(b.reshape(spaced, [spaced.shape[0], -1]), 1, 0, span)
            x = _Labelled(b.reshape(flat, x.sizes(others) + [size] * repeats), others + names)
            fresh = iter(names)
            present = [next(fresh) if each == label else each for each in present]
    return b.transpose(x.tensor, [x.labels.index(label) for label in present])
