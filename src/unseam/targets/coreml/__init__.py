"""The Core ML delegate (`tflite/delegates/coreml/`), with its default of Core ML version 3.

That version takes no RESHAPE, TRANSPOSE, BATCH_MATMUL or RSQRT, so transformers stay in many
pieces, and `fix` may trade some of the compute for fewer seams. It takes only floats, and `fix` can
seldom undo quantisation, so start from the float model.

Core ML itself then chooses between the Neural Engine, the GPU and the CPU, which nobody outside
Apple can predict.
"""

from functools import partial

from unseam.targets.coreml.table import CHECKS
from unseam.targets.policies import keep_float16_if_whole
from unseam.targets.rule import own_checks
from unseam.targets.target import Target

TARGET = Target(
    name="coreml",
    title="The Core ML delegate (iOS 13 and later)",
    upstream="LiteRT f67457790",
    evidence="read from its source",
    checks=[*CHECKS, *own_checks(__name__)],
    max_partitions=None,
    on_cpu=False,
    is_delegate=True,
    least_runtime=(2, 2, 0),
    choose=partial(keep_float16_if_whole, least=2),
    keeps="every partition of 2 ops or more",
)
