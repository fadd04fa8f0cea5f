"""Reductions over a sliding window, as JAX and PyTorch's exporter write pools and running sums."""

from typing import NamedTuple

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.ranges import value_range
from unseam.lowering.movement import combined, padded_with, taps
from unseam.rewrites.lowering.stablehlo import combiner
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    need,
    require,
    rewrite,
)

_FUNCTIONS = {1: "ADD", 2: "MUL", 3: "MINIMUM", 4: "MAXIMUM"}  # as the schema numbers them
_MOST_TAPS = 32


class _Axis(NamedTuple):
    window: int
    stride: int
    dilation: int
    before: int = 0
    after: int = 0


def _geometry(op: Op) -> tuple[str, list[_Axis]]:
    x, options = op.inputs[0], op.options
    require(x.dtype in (DType.FLOAT32, DType.INT32), f"it reduces {x.dtype}")
    require(x.size and op.output.size and len(op.outputs) == 1, "it is empty, or has two results")
    if op.type == "REDUCE_WINDOW":
        builtin = need(_FUNCTIONS.get(options["reduce_function"]), "its function is not arithmetic")
        columns = [constant_ints(tensor, "window") for tensor in op.inputs[2:]]
    else:
        builtin, ones = combiner(options["body_subgraph_index"], x), [1] * x.rank
        require(set(options["base_dilations"] or ones) == {1}, "it dilates its input")
        names = "window_dimensions", "window_strides", "window_dilations"
        padding = options["padding"] or [0] * 2 * x.rank
        columns = [*(options[name] or ones for name in names), padding[::2], padding[1::2]]
    return builtin, [_Axis(*each) for each in zip(*columns, strict=True)]


@rewrite(
    "window-as-slices",
    Exactness.ROUNDING,
    on="REDUCE_WINDOW STABLEHLO_REDUCE_WINDOW",
    clears="OP",
    examples=[
        Example(
            "gpu",
            f"""
            def body(a=f32[()], b=f32[()]):
                return STABLEHLO_{function}(a, b, out=f32[()])
            STABLEHLO_REDUCE_WINDOW(
                f32[1, 6, 40, 4], 0.0, base_dilations=[1, 1, 1, 1], window_dilations=[1, 1, 1, 1],
                body_subgraph_index=body, {window},
            )
            """,
        )
        for function, window in (
            (
                "MAXIMUM",
                "window_dimensions=[1, 3, 2, 1], window_strides=[1, 2, 2, 1],"
                " padding=[0, 0, 1, 1, 0, 0, 0, 0], out=f32[1, 3, 20, 4]",
            ),
            (
                "ADD",
                "window_dimensions=[1, 1, 40, 1], window_strides=[1, 1, 1, 1],"
                " padding=[0, 0, 0, 0, 39, 0, 0, 0], out=f32[1, 6, 40, 4]",
            ),
        )
    ],
)
def window_as_slices(op: Op, b: Builder, context: Context) -> Tensor:
    """Combine one strided slice for each place in the window, an axis at a time.

        REDUCE_WINDOW(x, max, window 3)  ->  MAXIMUM(MAXIMUM(x[:-2], x[1:-1]), x[2:])

    A sum whose window covers all that came before is a CUMSUM.
    """
    (x, initial), (builtin, axes) = op.inputs[:2], _geometry(op)
    initial = b.reshape(initial, ())

    def is_running_sum(axis: _Axis, size: int) -> bool:
        return builtin == "ADD" and axis == (size, 1, 1, size - 1, 0) and size > 1

    sums = [at for at, axis in enumerate(axes) if is_running_sum(axis, x.shape[at])]
    require(not sums or value_range(initial) == (0, 0), "its running sum does not start from zero")
    for at in sums:
        x, axes[at] = b.op("CUMSUM", x, at), _Axis(1, 1, 1)
    require(sum(axis.window - 1 for axis in axes) < _MOST_TAPS, "its window is too large")
    x = padded_with(b, x, [(axis.before, axis.after) for axis in axes], initial)
    for at, axis in enumerate(axes):
        x = combined(b, builtin, taps(b, x, at, *axis[:3], op.output.shape[at]))
    return b.op(builtin, x, initial)
