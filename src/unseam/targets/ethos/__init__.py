"""Arm's Ethos-U NPUs, as Vela's default core (Regor) places a model on them.

Vela compiles ahead of time. Every run of ops that it takes becomes one custom op, and TFLite Micro
runs the rest on the Cortex-M. The Ethos-U65 takes what the U55 takes.

Vela orders ops in its own way, so a model with many seams can have more partitions than predicted.
It rejects the whole model for some ops, such as a float HARD_SWISH or an ARG_MAX that is not 8-bit,
and `check` then says "does not load".
"""

from collections.abc import Sequence

from unseam.ir import DType
from unseam.targets.compiled import Compiled
from unseam.targets.ethos.table import U55_CHECKS, U85_CHECKS
from unseam.targets.rule import Check, own_checks
from unseam.targets.target import OnChip, Target


def _chip(name: str, title: str, checks: Sequence[Check]) -> Target:
    return Target(
        name=name,
        title=title,
        upstream="Vela 5.2",
        evidence="checked against Vela",
        checks=[*checks, *own_checks(__name__)],
        max_partitions=None,
        on_cpu=False,
        tool="vela",
        least_runtime=None,  # TFLite Micro has one kernel for all versions of an op
        compiled=Compiled("ethos-u"),
        integers=(DType.INT8, DType.INT16),
        on_chip=OnChip(2**21, "activations"),  # our judgement: each chip's maker chooses
    )


U55 = _chip("ethos-u55", "Arm Ethos-U55 and U65, through Vela", U55_CHECKS)
U85 = _chip("ethos-u85", "Arm Ethos-U85, through Vela", U85_CHECKS)
