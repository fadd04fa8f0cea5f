"""Each fused recurrent op as ordinary ops."""

from collections.abc import Callable
from typing import TypeAlias

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.shapes import is_sized, recurrent_batch
from unseam.ir.values import real_range
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.recurrent.lstm import Lstm, Operands, basic_lstm
from unseam.rewrites.recurrent.parts import Layer, State, coefficients
from unseam.rewrites.rewrite import NotApplicable, need, require

_Direction: TypeAlias = Callable[[Tensor, Tensor | None, bool], Tensor]

_ONE_WAY_LSTM = Operands(weights=1, state=18, norms=20)
_FORWARD_LSTM = Operands(weights=1, state=35, auxiliary=40)
_BACKWARD_LSTM = Operands(weights=18, state=37, auxiliary=44)


def written_out(op: Op, b: Builder, state: State) -> list[Tensor]:
    """The outputs of `op`. `state` gives what its variables start from, and is updated."""
    sized = all(is_sized(tensor) for tensor in op.inputs if not tensor.is_variable)
    require(sized, DYNAMIC)
    layer = Layer(op, b, state)
    if fault := kernel_fault(op):
        raise NotApplicable(f"LiteRT's kernel {fault}, so a right answer would be a different one")
    match op.type:
        case "SVDF":
            outputs = [_svdf(layer)]
        case "RNN" | "UNIDIRECTIONAL_SEQUENCE_RNN":
            outputs = [_rnn(layer, 1)(layer.sequence(op.inputs[0]), None, False)]
        case "BIDIRECTIONAL_SEQUENCE_RNN":
            outputs = _both_ways(layer, _rnn(layer, 1, 10), _rnn(layer, 5, 11), 9, 10)
        case "BIDIRECTIONAL_SEQUENCE_LSTM":
            forward, backward = Lstm(layer, _FORWARD_LSTM), Lstm(layer, _BACKWARD_LSTM)
            outputs = _both_ways(layer, forward.run, backward.run, 39, 41)
        case _ if op.options.get("kernel_type") == "BASIC":
            outputs = basic_lstm(layer)
        case _:
            outputs = [Lstm(layer, _ONE_WAY_LSTM).run(layer.sequence(op.inputs[0]))]
    return [layer.result(new, old) for new, old in zip(outputs, op.outputs, strict=True)]


def kernel_fault(op: Op) -> str | None:
    """How LiteRT computes this form of a bidirectional op wrongly, if it does."""
    options, time_major = op.options, op.options.get("time_major")
    merges_a_batch = options.get("merge_outputs") and recurrent_batch(op) > 1
    if op.type == "BIDIRECTIONAL_SEQUENCE_LSTM" and merges_a_batch and not time_major:
        return "reads past its state when it merges the outputs of a batch"
    if op.type == "BIDIRECTIONAL_SEQUENCE_RNN":
        if op.optional(9) and not op.optional(10) and not time_major:
            return "skips the second input"
        if op.weights.quantization and time_major and op.data.shape[0] > 1:
            return "runs a time-major sequence several times over if the weights are quantised"
    return None


def _both_ways(
    layer: Layer, forward: _Direction, backward: _Direction, second: int, second_weights: int
) -> list[Tensor]:
    """A second input feeds both directions if it has weights, and else the backward one alone."""
    op = layer.op
    x, other = layer.sequence(op.inputs[0]), op.optional(second)
    other = other and layer.sequence(other)
    if op.optional(second_weights):
        outputs = [forward(x, other, False), backward(x, other, True)]
    else:
        outputs = [forward(x, None, False), backward(other or x, None, True)]
    return [layer.b.concat(outputs, 3)] if op.options["merge_outputs"] else outputs


def _rnn(layer: Layer, first: int, auxiliary_weights: int = 0) -> _Direction:
    require(not layer.integer, "LiteRT has no integer form of it")
    op = layer.op
    weights, recurrent, bias, variable = op.inputs[first : first + 4]

    def run(x: Tensor, auxiliary: Tensor | None, backward: bool) -> Tensor:
        inputs = layer.product(x, layer.matrix([weights]), layer.vector([bias]))
        if auxiliary:
            more = layer.product(auxiliary, layer.matrix([op.inputs[auxiliary_weights]]))
            inputs = layer.plus(inputs, more)
        matrix, hidden = layer.matrix([recurrent]), layer.read(variable)

        def step(summed: Tensor) -> Tensor:
            nonlocal hidden
            summed = layer.plus(summed, hidden and layer.product(hidden, matrix))
            hidden = layer.state[variable] = layer.b.activate(summed, op.activation)
            return hidden

        return layer.scan(inputs, step, backward)

    return run


def _svdf(layer: Layer) -> Tensor:
    """Each filter weighs the last few values of its own feature, and `rank` filters make a unit."""
    b, op = layer.b, layer.op
    x, feature_weights, time_weights, _, variable = op.inputs
    filters, memory = time_weights.shape
    features = layer.product(layer.sequence(x), layer.matrix([feature_weights]))
    if layer.integer:
        need(variable.quantization, "its state has no scale")
        features = layer.clip(features, real_range(variable)[1])
    history = b.reshape(features, (1, layer.batch, filters, 1))
    if memory > 1 and (earlier := layer.read(variable)):
        earlier = b.reshape(earlier, (1, layer.batch, filters, memory))
        history = b.concat([b.narrow(earlier, 3, 1, memory - 1), history], 3)
    layer.state[variable] = b.pad(history, [(0, 0)] * 3 + [(memory - history.shape[3], 0)])
    weights = coefficients(time_weights)[None, None, :, -history.shape[3] :]
    weighed = b.op("MUL", history, b.constant(weights, DType.FLOAT32))
    units = filters // op.options["rank"]
    sums = b.op("SUM", b.reshape(weighed, (1, layer.batch, units, -1)), [3], keep_dims=True)
    y = layer.plus(b.reshape(sums, layer.sequence_shape(units)), layer.vector([op.bias]))
    return y if layer.integer else b.activate(y, op.activation)  # the integer kernel applies none
