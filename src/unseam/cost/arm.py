"""What work takes on Arm's cores: a Cortex-A53, an A76 and an A710, in that order.

`instructions.json` has a row for each kind of work, with the instructions that one unit of each of
its amounts takes. `benchmarks/cost_model.py --refit-arm` writes it. Only products have rates for
each core, as the A76 has dot-product instructions and the A710 matrix ones too. Everything else
runs the same NEON code on all three.
"""

import json
from collections.abc import Sequence
from functools import cache
from operator import mul
from pathlib import Path
from typing import NamedTuple, TypeAlias

from unseam.cost.work import by_op
from unseam.ir import DType

Amounts: TypeAlias = tuple[float, ...]

TABLE = Path(__file__).with_name("instructions.json")
NS_PER_INSTRUCTION = (0.5, 0.2, 0.125)
"""Round figures. They matter little, as costs are compared only on the same core."""

_INSTRUCTIONS_PER_X86_NS = 6  # for the kinds that have no row

_LIKE_OP = by_op(
    {
        "ARG_MIN": "ARG_MAX",
        "EQUAL GREATER GREATER_EQUAL LESS_EQUAL NOT_EQUAL": "LESS",
        "EXPAND_DIMS SQUEEZE": "RESHAPE",
        "CEIL": "FLOOR",
        "COS": "SIN",
        "LOGICAL_OR": "LOGICAL_AND",
        "MINIMUM": "MAXIMUM",
        "RANK": "SHAPE",
        "REDUCE_ALL": "REDUCE_ANY",
        "REDUCE_MIN": "REDUCE_MAX",
        "RELU_0_TO_1 RELU_N1_TO_1": "RELU6",
        "SPLIT_V": "SPLIT",
    }
)
_LIKE_TYPE = {
    DType.BOOL: DType.INT8,
    DType.INT16: DType.INT8,
    DType.INT32: DType.FLOAT32,
    DType.INT64: DType.INT32,
    DType.UINT8: DType.INT8,
}


class Kind(NamedTuple):
    """Which code a kernel runs."""

    op: str
    dtype: DType
    path: str = ""  # where one op has several

    def row(self, kernel: str) -> str:
        return f"{kernel} {_LIKE_OP.get(self.op, self.op)} {self.dtype} {self.path}".rstrip()


class Work(NamedTuple):
    """What an op gives a kernel to do."""

    x86_nanoseconds: float
    kind: Kind | None = None
    amounts: Sequence[Amounts] = ()  # for each Arm core, or one for all


def instructions(work: Work, kernel: str) -> Sequence[float]:
    rates = _rates(work.kind, kernel) if work.kind else None
    if rates is None:
        return (work.x86_nanoseconds * _INSTRUCTIONS_PER_X86_NS,) * len(NS_PER_INSTRUCTION)
    if len(rates) == len(work.amounts) == 1:
        return (priced(work.amounts[0], rates[0]),) * len(NS_PER_INSTRUCTION)
    cores = range(len(NS_PER_INSTRUCTION))
    return [priced(work.amounts[n % len(work.amounts)], rates[n % len(rates)]) for n in cores]


def priced(amounts: Amounts, rates: Sequence[float]) -> float:
    return float(sum(map(mul, amounts, rates)))


@cache
def _rates(kind: Kind, kernel: str) -> list[list[float]] | None:
    rates = _table().get(kind.row(kernel))
    if rates is None and kind.dtype in _LIKE_TYPE:
        return _rates(kind._replace(dtype=_LIKE_TYPE[kind.dtype]), kernel)
    return rates


@cache
def _table() -> dict[str, list[list[float]]]:
    return dict(json.loads(TABLE.read_text()))
