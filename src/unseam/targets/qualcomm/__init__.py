"""Qualcomm's Hexagon NPU, through LiteRT's QNN compiler plugin (`litert/vendors/qualcomm`).

The plugin turns each op into QNN's own, and keeps it if QNN's validator passes those. The validator
is closed, so its part of these rules comes from putting ops to it for a Snapdragon 8 Gen 3.
"""

from unseam.targets.npu_plugin import plugin_target
from unseam.targets.qualcomm.table import CHECKS, fuses
from unseam.targets.rule import own_checks

TARGET = plugin_target(
    "qualcomm",
    title="Qualcomm's NPU (LiteRT's QNN plugin)",
    upstream="LiteRT 2.2, QNN 2.51",
    maker="Qualcomm",
    checks=[*CHECKS, *own_checks(__name__)],
    fuses=fuses,
)
