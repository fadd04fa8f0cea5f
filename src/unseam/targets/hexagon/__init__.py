"""The delegate for Qualcomm's older Hexagon DSPs (`tflite/delegates/hexagon/utils.cc`).

It takes only integers. For newer chips, see `qualcomm`.
"""

from functools import partial

from unseam.ir import DType
from unseam.targets.hexagon.table import CHECKS
from unseam.targets.policies import keep_largest_of
from unseam.targets.rule import own_checks
from unseam.targets.target import Target

TARGET = Target(
    name="hexagon",
    title="The Hexagon DSP delegate (Hexagon 680 to 690)",
    upstream="LiteRT f67457790",
    evidence="read from its source",
    checks=[*CHECKS, *own_checks(__name__)],
    max_partitions=4,
    on_cpu=False,
    is_delegate=True,
    choose=partial(keep_largest_of, least=2),
    keeps="the 4 largest partitions of 2 ops or more",
    integers=(DType.INT8, DType.UINT8),
)
