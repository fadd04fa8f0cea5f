from unseam.ir import Builder, Op, Tensor
from unseam.rewrites.recurrent.layers import written_out
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.targets.gpu.hazards.layers import basic_lstm_example


@rewrite(
    "basic-lstm-as-ops",
    Exactness.ROUNDING,
    on="LSTM",
    clears="OP HAZ132",
    order=45,
    examples=[Example("gpu", basic_lstm_example(6))],
)
def basic_lstm_as_ops(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Write out an LSTM cell whose state is passed in and out, which needs no opt-in.

    LSTM(x, h, w, bias, c)  ->  FULLY_CONNECTED(CONCATENATION(x, h), w, bias), then the gates
    """
    require(op.options["kernel_type"] == "BASIC", "it is not a basic cell")
    require(not any(tensor.is_variable for tensor in op.tensors), "it keeps its own state")
    require(not op.data.quantization, "it is quantised")
    return written_out(op, b, {})
