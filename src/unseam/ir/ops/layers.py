"""Ops with weights or a sliding window."""

from collections.abc import Callable, Sequence

from unseam.ir.dtypes import Shape
from unseam.ir.graph import Op
from unseam.ir.ops import declare
from unseam.ir.shapes import broadcast_shapes, stated_shape, window_count


def _windows(op: Op, window: Sequence[int], channels: int) -> Shape:
    options, shape = op.options, op.data.shape
    counts = [
        window_count(
            size,
            extent,
            options[f"stride_{axis}"],
            options["padding"],
            options.get(f"dilation_{axis}_factor", 1),
        )
        for axis, size, extent in zip("dhw"[-len(window) :], shape[1:-1], window, strict=True)
    ]
    return (shape[0], *counts, channels)


def _convolution(window: slice, channels: int) -> Callable[[Op], Shape]:
    """For weights that hold the window and the output's channels along these axes."""
    return lambda op: _windows(op, op.weights.shape[window], op.weights.shape[channels])


def _pool(op: Op) -> Shape:
    window = op.options["filter_height"], op.options["filter_width"]
    return _windows(op, window, op.data.shape[3])


def _fully_connected(op: Op) -> Shape:
    x, (units, depth) = op.data, op.weights.shape
    return (*x.shape[:-1], units) if op.options["keep_num_dims"] else (x.size // depth, units)


def _batch_matmul(op: Op) -> Shape:
    a, b = (tensor.shape for tensor in op.inputs)
    rows, columns = a[-1 if op.options["adj_x"] else -2], b[-2 if op.options["adj_y"] else -1]
    return (*broadcast_shapes(a[:-2], b[:-2]), rows, columns)


_LAYER, _TRANSPOSED = "data weights | bias", "shape weights data | bias"

declare("CONV_2D", _LAYER, "PRODUCTS LAYERS CONVOLUTIONS", _convolution(slice(1, 3), 0))
declare("DEPTHWISE_CONV_2D", _LAYER, "PRODUCTS LAYERS CONVOLUTIONS", _convolution(slice(1, 3), 3))
declare("TRANSPOSE_CONV", _TRANSPOSED, "PRODUCTS LAYERS CONVOLUTIONS", stated_shape)
declare("FULLY_CONNECTED", _LAYER, "PRODUCTS LAYERS", _fully_connected)
declare("CONV_3D", _LAYER, "PRODUCTS", _convolution(slice(3), 4))
declare("CONV_3D_TRANSPOSE", _TRANSPOSED, "PRODUCTS", stated_shape, options="Conv3DOptions")
declare("BATCH_MATMUL", "left right/weights", "PRODUCTS", _batch_matmul)

declare("AVERAGE_POOL_2D L2_POOL_2D", "data", "POOLS", _pool, options="Pool2DOptions")
declare("MAX_POOL_2D", "data", "POOLS SELECTIONS", _pool, options="Pool2DOptions")
declare("REDUCE_WINDOW", "data | initial window strides dilations")

_GATES = ("input", "forget", "cell", "output")
_LSTM = " ".join(
    [
        "data |",
        *(f"{gate}_{part}" for part in ("weights", "recurrent") for gate in _GATES),
        "input_peephole forget_peephole output_peephole",
        *(f"{gate}_bias" for gate in _GATES),
        "projection projection_bias",
    ]
)
_RNN = "data | weights recurrent bias state"

declare("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", f"{_LSTM} output_state cell_state", "RECURRENT")
declare("BIDIRECTIONAL_SEQUENCE_LSTM", _LSTM, "RECURRENT")
declare("BIDIRECTIONAL_SEQUENCE_RNN RNN", _RNN, "RECURRENT")
declare("UNIDIRECTIONAL_SEQUENCE_RNN", _RNN, "RECURRENT", options="SequenceRNNOptions")
declare("SVDF", "data | weights time_weights bias state", "RECURRENT")
