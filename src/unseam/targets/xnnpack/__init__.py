"""XNNPACK, as LiteRT's interpreter applies it by default (`xnnpack_delegate.cc`).

It has no partition cap, and follows dynamic shapes. It decides from the shapes in the file, before
any kernel has checked them, and some of its own limits show only once it has accepted an op.
"""

from unseam.targets.rule import own_checks
from unseam.targets.target import Target
from unseam.targets.xnnpack.checks import CHECKS
from unseam.targets.xnnpack.selection import choose

TARGET = Target(
    name="xnnpack",
    title="XNNPACK, LiteRT's default CPU delegate",
    upstream="LiteRT 2.4",
    evidence="checked against the delegate",
    checks=[*CHECKS, *own_checks(__name__)],
    max_partitions=None,
    on_cpu=True,
    is_delegate=True,
    engine="xnnpack",
    choose=choose,
    least_runtime=(2, 3, 0),
)
