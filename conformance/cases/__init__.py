"""Seeded small graphs for every op that LiteRT's CPU kernels run, and mixtures of them."""

from conformance.cases import elementwise, linear, mixed, movement, reductions, spatial
from conformance.cases.case import Case
from conformance.cases.sketch import GENERATORS, Sketch

FAMILIES = (elementwise, linear, mixed, movement, reductions, spatial)
"""Importing these registers their generators."""


def generate(op_type: str, seed: int) -> Case:
    """Always the same case. A few are beyond the CPU kernels: see `Judge.runnable`."""
    sketch = Sketch(op_type, seed)
    GENERATORS[op_type].write(sketch)
    return Case(op_type, seed, "\n".join(sketch.lines), sketch.domains)


__all__ = ["GENERATORS", "Case", "generate"]
