"""The shapes that an op really gives for inputs of known shape."""

from collections.abc import Iterator
from contextlib import suppress

from unseam.compare.inputs import draw_inputs
from unseam.execute import LiteRT
from unseam.ir import ABSENT, Op, Shape, Tensor, opset
from unseam.ir.copying import extract
from unseam.ir.graph import has_side_effect
from unseam.ir.shapes import CannotInfer, is_sized, output_shapes, strided_slicing, with_dim
from unseam.ir.signals import custom_shape
from unseam.ir.validate import OPERAND_ERRORS
from unseam.targets.prepare import SIZED_BY_VALUES


class Misfit(Exception):
    """An op cannot take operands of these sizes."""

    def __init__(self, op: Op, reason: str) -> None:
        shapes = " and ".join(str(list(t.shape)) for t in op.inputs[:4] if t is not ABSENT)
        layer = f" ({op.output.name})" if op.outputs and op.output.name else ""
        super().__init__(f"{op.label}{layer} gets {shapes}, but {reason}")


def real_shapes(op: Op, litert: LiteRT) -> list[Shape] | None:
    """None if they depend on values, or on a kernel that LiteRT does not have."""
    if op.subgraphs or not all(map(is_sized, op.inputs)):
        return None
    if op.type == "CUSTOM":
        with suppress(*OPERAND_ERRORS):
            return [custom_shape(op)] if len(op.outputs) == 1 else None
        return None
    try:
        shapes = output_shapes(op)
        reason = next(_objections(op, shapes[0]), None)
    except CannotInfer:
        return _observed_shapes(op, litert)
    except OPERAND_ERRORS:
        reason = "they do not fit together"
    if reason:
        raise Misfit(op, reason)
    return shapes if len(shapes) == len(op.outputs) else _observed_shapes(op, litert)


def resized(tensor: Tensor, shape: Shape) -> Tensor:
    return tensor.like(shape, tensor.name)


def _observed_shapes(op: Op, litert: LiteRT) -> list[Shape] | None:
    """For the ops that have no rule, LiteRT's kernel is asked."""
    by_values = op.type in SIZED_BY_VALUES and any(t.value is None for t in op.inputs)
    if by_values or has_side_effect(op) or not all(tensor.dtype.bits for tensor in op.tensors):
        return None
    model = extract([op], op.outputs)
    run = litert.run(model, [draw_inputs(model.graphs[0], 1)], "builtin")
    return [value.shape for value in run.outputs[0]] if run.outputs else None


def _objections(op: Op, shape: Shape) -> Iterator[str]:
    """What the op's kernel would check, beyond what it takes to work out a shape."""
    x, last = op.inputs[0], op.inputs[-1]
    if min(shape, default=0) < 0 or (0 in shape and x.size and "padding" in op.options):
        yield "that is too small for it"
    if op.type in opset.RESHAPES and x.size != x.like(shape).size:
        wanted = last.ints() if op.type == "RESHAPE" and last is not x else list(shape)
        yield f"{x.size} elements cannot take the shape {wanted}"
    match op.type:
        case "CONCATENATION":
            if len({with_dim(t.shape, op.options["axis"]) for t in op.inputs}) > 1:
                yield "they differ on an axis that is not joined"
        case "PACK" | "ADD_N" if len({tensor.shape for tensor in op.inputs}) > 1:
            yield "they must be of one shape"
        case "FULLY_CONNECTED":
            depth = op.weights.shape[1]
            if x.size % depth or (op.options["keep_num_dims"] and x.shape[-1] != depth):
                yield f"its weights need rows of {depth}"
        case "BATCH_MATMUL":
            depth = last.shape[-1 if op.options["adj_y"] else -2]
            if x.shape[-2 if op.options["adj_x"] else -1] != depth:
                yield "the inner sizes differ"
        case "CONV_2D" if x.shape[3] % op.weights.shape[3]:
            yield f"its filter needs {op.weights.shape[3]} channels"
        case "DEPTHWISE_CONV_2D" if shape[3] % x.shape[3]:
            yield f"its filter has {shape[3]} channels"
        case "SLICE":
            spans = zip(op["begin"].ints() or (), shape, x.shape, strict=False)
            if any(begin + size > whole for begin, size, whole in spans):
                yield f"it takes {list(shape)} from {op['begin'].ints()} on"
        case "STRIDED_SLICE" if 0 not in shape and not all(strided_slicing(op).ranges):
            yield "it takes an element from beyond the end"  # LiteRT reads whatever lies there
        case "SPLIT" | "UNPACK" | "SPACE_TO_DEPTH":
            whole = last if op.type == "SPLIT" else x
            if whole.size != len(op.outputs) * x.like(shape).size:
                yield "that does not divide into its parts"
        case "BROADCAST_TO":
            if any(n not in (1, to) for n, to in zip(x.shape[::-1], shape[::-1], strict=False)):
                yield f"that does not broadcast to {list(shape)}"
