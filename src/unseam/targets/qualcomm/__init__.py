"""Qualcomm's Hexagon NPU, through LiteRT's QNN compiler plugin (`litert/vendors/qualcomm`).

The plugin turns each op into QNN's own, and keeps it if QNN's validator passes those. The validator
is closed, so its part of these rules comes from putting ops to it for a Snapdragon 8 Gen 3.

A variable tensor, sparse weights, text, complex numbers or resources make the whole model fail. The
plugin takes each dynamic dimension to be 1; `fix --allow static-shapes --shape` pins another size.
HAZ900 to HAZ902 are read from its source, and HAZ903 and HAZ904 were seen with its compiler.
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
