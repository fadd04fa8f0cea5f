import math
from itertools import pairwise

from unseam.ir import Buffer, Builder, Op, Quantization, Tensor
from unseam.ir.values import stored_source
from unseam.lowering.conversions import as_int32
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.gpu.hazards import buffers

_ROWS_TOGETHER = 8  # so that each part starts on a whole byte, and on a group of the GPU's channels


@rewrite(
    "split-weights",
    Exactness.ROUNDING,
    on="CONV_2D EMBEDDING_LOOKUP FULLY_CONNECTED GATHER",
    clears="SIZE107 HAZ153",
    order=44,
    together=lambda op: _other_readers(op),
    exact_if=lambda op: op.get("indices") is not None,
    examples=[Example("gpu", "GATHER(const(i8[8388616, 1](0.1)), i32[3])")],
)
def split_weights(op: Op, b: Builder, context: Context) -> Tensor:
    """Cut weights that overflow one GPU buffer into runs of rows that fit.

        layer(x, w)   ->  CONCATENATION(layer(x, w[:n]), layer(x, w[n:]))
        GATHER(t, i)  ->  SELECT_V2(i < n, GATHER(t[:n], i), GATHER(t[n:], i - n))

    A table and a layer that share their weights are cut alike, and go on sharing them.
    """
    weights = need(buffers.weights_of(op), "it has no weights")
    stored = need(stored_source(weights), "its weights are computed at run time")
    require(stored.data and not stored.sparsity, "its weights are not stored densely")
    rows = stored.shape[0]
    # By the size of floats, whatever this op holds, since another that shares them may hold floats.
    most = buffers.LARGEST_BINDING // buffers.padded_bytes((1, *stored.shape[1:]), 4)
    most -= most % _ROWS_TOGETHER
    require(0 < most < rows, "its rows are too long")
    step = math.ceil(rows / math.ceil(rows / most) / _ROWS_TOGETHER) * _ROWS_TOGETHER
    spans = [range(*ends) for ends in pairwise([*range(0, rows, step), rows])]
    if op.get("indices"):
        return _looked_up(op, b, spans)
    require(op.type != "CONV_2D" or op.data.shape[3] == stored.shape[3], "it has groups")
    require(op.options.get("weights_format", "DEFAULT") == "DEFAULT", "its weights are shuffled")
    parts = []
    for span in spans:
        own = {"bias": _rows(b, op.bias, span)} if op.bias else {}
        operands = op.inputs_with(weights=_rows(b, weights, span), **own)
        parts.append(b.again(op, *operands))
    return b.concat(parts, -1)


def _other_readers(op: Op) -> list[Op]:
    """What shares a DEQUANTIZE with the op."""
    weights = buffers.weights_of(op)
    readers = weights.consumers if weights and weights.producer else ()
    return [each for each in readers if each is not op and buffers.weights_of(each) is weights]


def _looked_up(op: Op, b: Builder, spans: list[range]) -> Tensor:
    """An index outside the table stays outside the first or the last part."""
    if op.type == "GATHER":
        is_plain = op.options["axis"] % op.data.rank == 0 and not op.options["batch_dims"]
        require(is_plain, "it does not look up rows")
    ids = b.reshape(as_int32(b, op["indices"]), [op["indices"].size])
    found = None
    for span in spans:
        within = b.op("SUB", b.op("MAXIMUM", ids, span.start), span.start) if span.start else ids
        if span is not spans[-1]:
            within = b.op("MINIMUM", within, len(span) - 1)
        part = b.again(op, *op.inputs_with(data=_rows(b, op.data, span), indices=within))
        part = b.reshape(part, (1, 1, ids.size, -1))
        if found:
            is_here = b.op("GREATER_EQUAL", b.reshape(ids, (1, 1, -1, 1)), span.start)
            part = b.op("SELECT_V2", is_here, part, found)
        found = part
    return b.reshape(need(found, "the table is empty"), op.output.shape)


def _rows(b: Builder, weights: Tensor, span: range) -> Tensor:
    """A view of some rows of a constant, behind a DEQUANTIZE if it was."""
    stored = need(stored_source(weights), "its bias is computed at run time")
    part = _view(stored, stored.shape[0], span)
    return part if stored is weights else b.op("DEQUANTIZE", part)


def _view(stored: Tensor, rows: int, span: range) -> Tensor:
    width, scales = stored.size // rows, stored.quantization
    start, stop = (math.ceil(at * width * stored.dtype.bits / 8) for at in (span.start, span.stop))
    if scales and scales.scheme:
        require(scales.per_block and scales.details["zero_points"] == -1, "it has other scales")
        blocks = _view(scales.details["scales"], rows, span)
        scales = Quantization.blockwise(blocks, scales.details["block_size"])
    elif scales and scales.per_axis and scales.axis == 0:
        cut = slice(span.start, span.stop)
        scales = Quantization(scales.scale[cut], scales.zero_point[cut])
    shape = (stored.shape[0] // rows * len(span), *stored.shape[1:])
    data = need(stored.data, "its weights cannot be read")[start:stop]
    return Tensor("", stored.dtype, shape, scales, buffer=Buffer(data))
