"""Seeded small graphs for every op that LiteRT's CPU kernels run, and mixtures of them."""

from conformance.cases import (
    control,
    elementwise,
    indexing,
    linear,
    mixed,
    movement,
    recurrent,
    reductions,
    signals,
    sources,
    spatial,
    stablehlo,
    tables,
)
from conformance.cases.case import Case
from conformance.cases.sketch import GENERATORS, Sketch

FAMILIES = (
    control,
    elementwise,
    indexing,
    linear,
    mixed,
    movement,
    recurrent,
    reductions,
    signals,
    sources,
    spatial,
    stablehlo,
    tables,
)
"""Importing these registers their generators."""


def generate(op_type: str, seed: int) -> Case:
    """Always the same case. A few are beyond the CPU kernels: see `Judge.runnable`."""
    sketch = Sketch(op_type, seed)
    GENERATORS[op_type].write(sketch)
    return Case(op_type, seed, "\n".join(sketch.lines), sketch.domains)


__all__ = ["GENERATORS", "Case", "generate"]
