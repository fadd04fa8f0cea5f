import traceback
from pathlib import Path
from typing import Any

from unseam.ir import ABSENT, Builder, DType, Op, Tensor
from unseam.ir.custom_options import named_options, stored_options
from unseam.ir.shapes import is_sized
from unseam.rewrites.custom.declare import require_static
from unseam.rewrites.custom.registry import (
    DecomposedOps,
    DecompositionBuilder,
    Value,
    find_decomposition,
    tensor_of,
)
from unseam.rewrites.flex.assembly import assemble, require_kernels
from unseam.rewrites.flex.node import read_attributes
from unseam.rewrites.rewrite import Context, Exactness, Example, NotApplicable, require, rewrite


@rewrite(
    "decomposition",
    Exactness.ROUNDING,
    on="CUSTOM",
    custom_ops=DecomposedOps(),
    clears="CUSTOM FLEX",
    dynamic=True,
    order=40,
    examples=[
        Example(
            "xnnpack",
            """
            CUSTOM(f32[1, 2, 2, 8], code='custom_call.PixelShuffle', options={'block_size': 2},
                out=f32[1, 4, 4, 2])
            """,
        )
    ],
)
def decompose(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Use the builtin form that was registered for a custom op with `unseam.decomposition`.

        custom_call.PixelShuffle(x)  ->  DEPTH_TO_SPACE(x)

    The result is checked for its type and shape, and that LiteRT runs it. Its values can be checked
    only if the custom op itself can run.
    """
    function = find_decomposition(op.label)
    require_static(op)
    require(ABSENT not in op.inputs + op.outputs, "it lacks an operand")
    draft, options = Builder(), _options(op)
    inputs = [draft.dequantize(tensor) for tensor in op.inputs]
    try:
        returned = function(DecompositionBuilder(draft), list(map(Value, inputs)), options)
    except (Exception, SystemExit) as error:
        raise NotApplicable(f"its decomposition raised {_described(error)}") from error
    values: list[Any] = list(returned) if isinstance(returned, list | tuple) else [returned]
    require(
        len(values) == len(op.outputs) and all(isinstance(value, Value) for value in values),
        f"its decomposition must return one Value for each of the op's {len(op.outputs)} outputs",
    )
    own = {*inputs, *(tensor for new in draft.ops for tensor in new.outputs)}
    used = [*map(tensor_of, values), *(tensor for new in draft.ops for tensor in new.inputs)]
    strangers = [
        t for t in used if t.value is None and t not in own and t not in (ABSENT, *op.inputs)
    ]
    require(not strangers, "its decomposition uses a Value from another call")
    results = [_fitted(tensor_of(v), old, draft) for v, old in zip(values, op.outputs, strict=True)]
    results = assemble(op, draft, results, b, context)
    require_kernels(b, results, context)
    return results


def _options(op: Op) -> Any:
    if op.is_flex:
        found = read_attributes(op).items()
        return {name: value.numpy if isinstance(value, DType) else value for name, value in found}
    try:
        return named_options(op)
    except ValueError:
        return stored_options(op)


def _described(error: BaseException) -> str:
    """With the line of the decomposition, which is the frame after ours."""
    frames = traceback.extract_tb(error.__traceback__)[1:2]
    place = "".join(f" at {Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__}{place}: {error}"


def _fitted(new: Tensor, declared: Tensor, b: Builder) -> Tensor:
    dtype = DType.FLOAT32 if declared.quantization else declared.dtype
    require(
        new.dtype is dtype and (new.shape == declared.shape or not is_sized(declared)),
        f"its decomposition gives {new.dtype}{list(new.shape)}, "
        f"but the model declares {dtype}{list(declared.shape)}",
    )
    return b.quantize(new, declared)
