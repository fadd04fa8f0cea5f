"""OpenGL stores channels in groups of four, and its shaders compute on the unused places too."""

from collections.abc import Iterator
from itertools import islice

from unseam.ir import Op, Tensor, opset
from unseam.targets.gpu import merging, view
from unseam.targets.gpu.kinds import RELUS
from unseam.targets.rule import Effect, Example, rule

_REACH = 48  # tensors; keeps the cost independent of the graph's size
_WRITE_ZEROS = (opset.PRODUCTS - {"DEPTHWISE_CONV_2D"} | opset.SLICES) | opset.names(
    "DEPTH_TO_SPACE RESHAPE SPACE_TO_DEPTH"
)
_KEEP_ZEROS = (RELUS | opset.POOLS | opset.RESIZES | opset.SLICES) | opset.names(
    """ABS DEPTHWISE_CONV_2D ELU FLOOR GELU HARD_SWISH MEAN MUL NEG PAD PRELU RESHAPE SIN SQRT
    SQUARE TANH"""
)
_KEEP_ZEROS_OF_BOTH = opset.names("ADD ADD_N MAXIMUM MINIMUM SQUARED_DIFFERENCE SUB")
_POLES = opset.names("DIV EXP FLOOR_DIV FLOOR_MOD LOG POW RSQRT SOFTMAX SQRT")
_PAD = "PAD(LOGISTIC(f32[1, 2, 2, {}]), [[0, 0], [0, 0], [0, 0], [0, 2]])"


@rule(
    "HAZ457",
    "unused channels are read",
    Effect.HAZARD,
    on=(opset.PRODUCTS - {"DEPTHWISE_CONV_2D"}) | opset.names("CONCATENATION PAD PADV2"),
    example=Example("gpu-classic-gl", _PAD.format(4), _PAD.format(3)),
)
def unused_channels(op: Op) -> Iterator[str]:
    """OpenGL rounds channels up to a multiple of four, and ops before this one fill the extra ones.

    Padding after the channels takes those for zeros, and a layer needs them to be finite. Copy the
    input in a way that clears them.
    """
    x = reads_unused(op)
    if x is None:
        return
    if op.type in opset.PRODUCTS:
        if any(each.type in _POLES and not _only_scales(each) for each in _writers(x)):
            yield "the unused channels of its input may not be finite"
    elif not all(map(_keeps_zeros, _writers(x))):
        yield "the unused channels of its input may not be zero"


def reads_unused(op: Op) -> Tensor | None:
    """The input whose unused channels reach the result, if it has any."""
    x = op.inputs[0] if op.type == "CONCATENATION" else op.data
    if x.rank < 2 or not x.shape[-1] % 4 or not view.is_computed(x):
        return None
    if op.type in opset.PRODUCTS:
        return x
    if op.type == "CONCATENATION":  # with zeros, which the delegate makes padding of
        appends = len(op.inputs) == 2 and view.is_stored(op.inputs[1])
        return x if appends and op.output.shape[-1] > x.shape[-1] else None
    *_, before, after = op["paddings"].ints() or (0, 0)
    return x if after and not before % 4 else None


def _writers(x: Tensor) -> Iterator[Op]:
    """The ops nearby that have a say in the unused channels. Past its reach, it trusts the rest."""
    reached = [x]
    for tensor in islice(reached, _REACH):
        op = tensor.producer
        if op is None or (op.type in _WRITE_ZEROS and not merging.is_identity(op)):
            continue
        yield op
        if op.type != "TILE":  # which fills them with copies of real channels
            ragged = (each for each in op.inputs if each.rank and each.shape[-1] % 4)
            reached += [each for each in ragged if view.is_computed(each) and each not in reached]


def _only_scales(op: Op) -> bool:
    return op.type == "DIV" and view.is_stored(op["right"]) and op["right"].size == 1


def _keeps_zeros(op: Op) -> bool:
    if op.type in _KEEP_ZEROS_OF_BOTH:  # a single number is spread over all four places
        return all(x.shape[-1:] == op.output.shape[-1:] and x.size > 1 for x in op.inputs)
    return op.type in _KEEP_ZEROS or _only_scales(op)
