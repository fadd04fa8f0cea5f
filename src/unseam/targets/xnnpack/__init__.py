"""The xnnpack target."""

from unseam.targets import common
from unseam.targets.target import Target

TARGET = Target(
    name="xnnpack",
    title="XNNPACK, LiteRT's default CPU delegate",
    upstream="LiteRT 2.4",
    evidence="checked against the delegate",
    checks=[
        common.invalid_model.on(),
        common.custom_op.on("CUSTOM"),
        common.flex_op.on("CUSTOM"),
        common.max_rank.on(limit=6),
    ],
    max_partitions=None,
    on_cpu=True,
    engine="xnnpack",
)
