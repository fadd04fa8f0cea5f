"""The result of `run`, with each array described instead of held."""

from dataclasses import dataclass

import numpy as np

from unseam.api.run import RunResult
from unseam.ir import Array
from unseam.runtime.events import Event, PartitionInfo

_VALUES_SHOWN = 8


@dataclass
class OutputSummary:
    """Of the first sample. A figure that is not finite is null."""

    name: str
    dtype: str
    shape: list[int]
    first: list[float | str | None]
    least: float | None
    most: float | None
    argmax: int | None


@dataclass
class RunSummary:
    model: str
    signature: str | None
    drawn: bool
    ms: list[float]
    outputs: list[OutputSummary]
    partitions: list[PartitionInfo]
    events: list[Event]
    path: str | None


def summarise_run(result: RunResult) -> RunSummary:
    outputs = [_summary(name, array) for name, array in result.outputs[0].items()]
    return RunSummary(
        result.model, result.signature, result.drawn, result.ms, outputs, result.partitions,
        result.events, result.path,
    )  # fmt: skip


def _summary(name: str, array: Array) -> OutputSummary:
    dtype, shape, flat = str(array.dtype), list(array.shape), array.ravel()
    if array.dtype.kind in "OSUc" or not array.size:
        texts = [str(value)[:100] for value in flat[:_VALUES_SHOWN]]
        return OutputSummary(name, dtype, shape, [*texts], None, None, None)
    values = flat if array.dtype.kind in "iu" else flat.astype(np.float64)
    first = [_finite(value) for value in values[:_VALUES_SHOWN]]
    least, most = _finite(values.min()), _finite(values.max())
    return OutputSummary(name, dtype, shape, [*first], least, most, int(values.argmax()))


def _finite(value: np.generic) -> float | None:
    number: float = value.item()
    return number if np.isfinite(value) else None
