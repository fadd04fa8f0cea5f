"""What work takes on Arm's cores: a Cortex-A53, an A76 and an A710, in that order.

`instructions.json` has a row for each kind of work: the share of its estimate that nine cases in
ten reached, and then the instructions that one unit of each of its amounts takes. Only products
have rates for each core, as the A76 has dot-product instructions and the A710 matrix ones too.
`benchmarks/cost_model.py --refit-arm` writes it.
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

_UNFITTED = [[0.25, 6]]  # for a kind with no row, whose one amount is its time on x86

_LIKE_OP = by_op(
    {
        "ARG_MIN": "ARG_MAX",
        "EQUAL GREATER GREATER_EQUAL LESS_EQUAL NOT_EQUAL": "LESS",
        "EXPAND_DIMS SQUEEZE": "RESHAPE",
        "BIDIRECTIONAL_SEQUENCE_LSTM": "UNIDIRECTIONAL_SEQUENCE_LSTM",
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
    waiting: float = 0  # further nanoseconds on every core, for memory; no instruction shows them


def nanoseconds(work: Work, kernel: str) -> list[int]:
    """What it is likely to take on each core, and then the least that it may."""
    rows, amounts = work.kind and _rates(work.kind, kernel), work.amounts
    if not rows:
        rows, amounts = _UNFITTED, [(work.x86_nanoseconds,)]
    likely, least = [], []
    for core, each in enumerate(NS_PER_INSTRUCTION):
        if core < max(len(rows), len(amounts)):  # or it is as on the last
            share, *rates = rows[core % len(rows)]
            instructions = priced(amounts[core % len(amounts)], rates)
        likely.append(round(instructions * each))
        least.append(round(instructions * each * share))
    return likely + least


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
