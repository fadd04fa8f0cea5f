"""The ops that choose among overlapping boxes."""

from unseam.ir import opset
from unseam.ir.graph import Op
from unseam.ir.undelegated import is_kept_on_cpu

POST_PROCESS = "TFLite_Detection_PostProcess"
_BUILTIN = opset.names("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
_CUSTOM = {POST_PROCESS, "FlexCombinedNonMaxSuppression"}


def suppresses(op: Op) -> bool:
    """Whether it is non-maximum suppression, or a call that keeps that on the CPU."""
    if is_kept_on_cpu(op):
        return any(map(suppresses, op.subgraphs[0].ops))
    return op.type in _BUILTIN or op.label in _CUSTOM


def is_post_process(op: Op) -> bool:
    """Whether its outputs are an SSD's boxes, classes, scores and count."""
    stands_for_it = is_kept_on_cpu(op) and op.subgraphs[0].name.endswith(POST_PROCESS)
    return op.label == POST_PROCESS or stands_for_it
