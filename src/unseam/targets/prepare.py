"""What LiteRT's own kernels work out while a model loads, before any delegate sees it.

Each kernel sizes its outputs then, if it can, and a few also compute them. Delegates that need
static shapes give up on a subgraph in which any output is left unsized.
"""

from collections.abc import Iterator

from unseam.ir import ABSENT, DType, Op, Tensor, opset

_READS_ONLY_SHAPES = opset.names("RANK SHAPE")
_FOLDS = opset.names(
    "BROADCAST_ARGS CONCATENATION GATHER MUL RANGE REDUCE_PROD RESHAPE STRIDED_SLICE TILE"
)
_NEVER_SIZED = opset.names("EMBEDDING_LOOKUP_SPARSE HASHTABLE SKIP_GRAM UNIQUE")

# The inputs whose values decide the shape of the output.
_SIZING_INPUTS = {
    op_type: positions
    for words, positions in {
        "FILL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM SPLIT WHERE": (0,),
        "CONV_3D_TRANSPOSE TRANSPOSE_CONV": (0,),
        """ARG_MAX ARG_MIN BROADCAST_TO DILATE EXPAND_DIMS MEAN MIRROR_PAD ONE_HOT PAD PADV2
        REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR
        RESIZE_NEAREST_NEIGHBOR RFFT2D SPARSE_TO_DENSE SUM TILE TOPK_V2 TRANSPOSE""": (1,),
        "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND": (2,),
        "MULTINOMIAL SEGMENT_SUM": (0, 1),
        """BATCH_TO_SPACE_ND SLICE SPACE_TO_BATCH_ND SPLIT_V UNSORTED_SEGMENT_MAX
        UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM""": (1, 2),
        "RANGE": (0, 1, 2),
        "STRIDED_SLICE": (1, 2, 3),
    }.items()
    for op_type in opset.names(words)
}
SIZED_BY_VALUES = frozenset(_SIZING_INPUTS) | _NEVER_SIZED | opset.names("IF WHILE")


def is_constant(tensor: Tensor) -> bool:
    """Whether kernels take the tensor for a constant, as they do an empty list of axes."""
    return tensor.is_constant or (not tensor.size and tensor.value is not None)


def known_at_load(tensor: Tensor) -> bool:
    """Whether the tensor is constant, or computed from constants and shapes as the model loads."""
    pending, seen = [tensor], {tensor, ABSENT}
    for value in pending:
        producer = value.producer
        if is_constant(value) or (producer and producer.type in _READS_ONLY_SHAPES):
            continue
        if producer is None or producer.type not in _FOLDS:
            return False
        pending += [source for source in producer.inputs if source not in seen]
        seen.update(producer.inputs)
    return True


def reasons_unsized(op: Op) -> Iterator[str]:
    """Why the op's kernel cannot size its output as the model loads."""
    if op.type == "SLICE" and op.output.rank and not op.output.is_dynamic:
        return  # this kernel trusts the shape that the file declares
    positions = _SIZING_INPUTS.get(op.type, ())
    if op.type == "STRIDED_SLICE" and op.options["offset"]:
        positions = (3,)
    for position in positions:
        tensor = op.optional(position)
        if tensor is None or is_constant(tensor):
            continue
        if op.type in ("DILATE", "TRANSPOSE_CONV") or not known_at_load(tensor):
            yield f"the output's shape depends on input {position}, computed at run time"
    if op.type in _NEVER_SIZED or (op.type == "RESHAPE" and op.output.dtype is DType.STRING):
        yield "the output's size depends on the data"
    if op.type in ("SLICE", "TOPK_V2") and op.inputs[0].is_dynamic:
        yield "the input has a dynamic dimension"
    if op.type == "WHILE":
        body = op.options["body_subgraph_index"]
        if _differ(body.inputs, body.outputs):
            yield "a loop variable changes its shape"
    if op.type == "IF" and _differ(*(branch.outputs for branch in op.subgraphs)):
        yield "the branches give different shapes"


def _differ(these: list[Tensor], those: list[Tensor]) -> bool:
    return any(
        a.shape != b.shape and not a.size == b.size == 1 and not (a.is_dynamic or b.is_dynamic)
        for a, b in zip(these, those, strict=False)
    )
