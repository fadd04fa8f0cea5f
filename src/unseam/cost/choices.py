"""The work of the kernels that sort and suppress. Rates are as in `cost.builtin`."""

import math

from unseam.cost.arm import Amounts, Kind, Work, priced
from unseam.ir import DType, Op
from unseam.ir.custom_options import named_options
from unseam.ir.suppression import POST_PROCESS

_BACKGROUND = 1e-3  # a score that most of a trained detector's boxes reach


def work(op: Op) -> Work | None:
    """None for any other op."""
    if op.type == "TOPK_V2":
        sorting = op.output.size * math.log2(max(op.output.shape[-1], 1))
        return _work("TOPK_V2", (1, op.data.size, sorting), (250, 1.8, 7))
    if op.type in ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"):
        # At its slowest, with every box above the threshold.
        amounts = 1, op.inputs[1].size, op.output.size**2
        return _work("NON_MAX_SUPPRESSION_V4", amounts, (250, 30, 4.5))
    if op.label == POST_PROCESS:
        return _work(POST_PROCESS, _post_process(op), (250, 20, 0.65, 4, 4.5))
    return None


def _work(name: str, amounts: Amounts, rates: Amounts) -> Work:
    return Work(priced(amounts, rates), Kind(name, DType.FLOAT32), [amounts])


def _post_process(op: Op) -> Amounts:
    """It sorts the boxes above its threshold, and compares each that it keeps with all the rest."""
    options, (_, boxes, classes) = named_options(op), op.inputs[1].shape
    above = boxes * (options.get("nms_score_threshold", 0) <= _BACKGROUND)
    above *= classes if options.get("use_regular_nms") else 1
    kept = min(int(options.get("max_detections", 0)), boxes)
    return 1, boxes, boxes * classes, above * math.log2(boxes), above * kept
