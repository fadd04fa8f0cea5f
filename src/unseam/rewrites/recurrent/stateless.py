"""Fused recurrent ops, started from zero state at every call."""

from unseam.cost.work import RECURRENT
from unseam.ir import Builder, Model, Op, Tensor
from unseam.rewrites.editor import Editor
from unseam.rewrites.recurrent.layers import written_out
from unseam.rewrites.recurrent.splicing import splice
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    model_rewrite,
    require,
    rewrite,
)
from unseam.rewrites.score import judge, total

_CLEARS = "OP LOAD102 ATTR HAZ"


def lstm_example(x: str, weights: str, bias: str, cell: str, more: str = "") -> str:
    """Three steps of four units. Each argument is a type, with {} for its sizes."""
    matrices = f"const({weights.format('4, 4')}), " * 8
    biases = f"const({bias.format(4)}), " * 4
    return f"""
    UNIDIRECTIONAL_SEQUENCE_LSTM(
        {x.format("1, 3, 4")},
        {matrices}
        None, None, None, {biases}None, None,
        var({x.format("1, 4")}), var({cell.format("1, 4")}), None, None, None, None,
        fused_activation_function="TANH", out={x.format("1, 3, 4")}, {more}
    )
    """


FLOAT_LSTM = lstm_example(*["f32[{}]"] * 4)
_INTEGER_LSTM = lstm_example(
    "i8[{}](0.0078125)",
    "i8[{}](0.0078125)",
    "i32[{}](0.00006103515625)",
    "i16[{}](0.00048828125)",
    "intermediates=[f32[0], f32[0], f32[0], f32[0], i8[0](0.0078125)]",
)


@rewrite(
    "unroll-recurrent",
    Exactness.FIRST_CALL,
    on=RECURRENT,
    clears=_CLEARS,
    opt_in="stateless",
    dynamic=True,
    examples=[Example("gpu", FLOAT_LSTM)],
)
def unroll_recurrent(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Write a fused LSTM, RNN or SVDF op out step by step, starting from zero state.

        LSTM(x[1, 3, 8], state)  ->  FULLY_CONNECTED(x), then 3 steps of ordinary ops

    This changes the model's answers. The fused op carries its state from one call to the next until
    the app resets it, and after this rewrite every call is like the first. A model that is fed a
    stream piece by piece needs `--allow explicit-state` instead. The limits on size are those of
    `unroll-loops`.
    """
    results = _from_zero(op, b, context)
    require(not op.data.quantization, "its float form is estimated to be slower")
    return results


@model_rewrite(
    "unroll-integer-recurrent",
    Exactness.FIRST_CALL,
    on=RECURRENT,
    clears=_CLEARS,
    opt_in="stateless",
    examples=[Example("gpu", _INTEGER_LSTM)],
)
def unroll_integer_recurrent(model: Model, context: Context) -> list[str]:
    """Write an integer LSTM or SVDF op out in float, starting from zero state.

        LSTM(int8 x, state)  ->  QUANTIZE(steps of float ops(DEQUANTIZE(x)))

    This changes the model's answers: every call is like the first. A model that is fed a stream
    piece by piece needs `--allow explicit-state` instead.

    The gates and the cell saturate where the integer kernel's do, and each step's output is
    rounded to 8 bits as there. The kernel's fixed-point activations are not reproduced, and one
    step's rounding feeds the next. So the result is held to the end-to-end limit of a quantised
    model, not to one step at the op.
    """
    changes = []
    for graph in model.entry_graphs:
        for op in graph.ops:
            if op.type not in RECURRENT or not op.inputs[0].quantization:
                continue
            b = Builder()
            try:
                results = _from_zero(op, b, context)
            except NotApplicable:
                continue
            if _pays(op, b.ops, context):
                splice(op, b, results)
                Editor(graph).remove_unused(b.ops)
                changes.append(
                    f"Wrote out {op.label} ({op.output.name}) in float, from zero state."
                )
    return changes


def _from_zero(op: Op, b: Builder, context: Context) -> list[Tensor]:
    require(op.graph not in context.callees, "it is in a subgraph, so its state spans one call")
    variables = [tensor for tensor in op.inputs if tensor.is_variable]
    require(all(len(tensor.consumers) == 1 for tensor in variables), "another op shares its state")
    require(not any(tensor.data for tensor in variables), "its state has stored values")
    return written_out(op, b, {})


def _pays(op: Op, built: list[Op], context: Context) -> bool:
    """Faults among the ops that were built do not count, as other rewrites cure them."""
    before = judge(op, context).score
    return any(before.trouble) or total(built, context).is_faster(before)
