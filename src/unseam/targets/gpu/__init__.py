"""The gpu target."""

from unseam.targets import common
from unseam.targets.target import Target

TARGET = Target(
    name="gpu",
    title="LiteRT's GPU accelerator (CompiledModel)",
    upstream="LiteRT 2.4",
    evidence="checked against the delegate",
    checks=[
        common.invalid_model.on(),
        common.custom_op.on("CUSTOM"),
        common.flex_op.on("CUSTOM"),
        common.max_rank.on(limit=4),
    ],
    max_partitions=1,
    on_cpu=False,
    engine="gpu",
)
