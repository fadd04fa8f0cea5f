"""A profile's rows tied to a model's ops."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from unseam.ir import Model, Op, Tensor, opset
from unseam.logs.records import NodeKind, ProfileRow

_NAMELESS = ("Builtin", "Unknown", "")
# XNNPACK's names for its kernels, and the ops that each kind can stand for.
_KERNELS = {
    "Convolution|Deconvolution|Fully Connected|Batch Matrix": opset.LAYERS | {"BATCH_MATMUL"},
    "Add": opset.names("ADD"),
    "Average Pooling": opset.names("AVERAGE_POOL_2D"),
    "Max Pooling": opset.names("MAX_POOL_2D"),
    "Multiply": opset.names("MUL"),
    "Resize Bilinear": opset.names("RESIZE_BILINEAR"),
    "Sigmoid": opset.names("LOGISTIC"),
    "Softmax": opset.names("SOFTMAX"),
    "TanH": opset.names("TANH"),
}


@dataclass(frozen=True)
class OpTime:
    """One row, measured on the device. The time of a WHILE or IF includes its subgraphs' rows."""

    kind: NodeKind
    name: str
    ops: tuple[Op, ...]  # none where the row cannot be tied for certain
    ms: float  # in one inference, over all its calls
    calls: int
    delegate: str  # whose kernel it is


@dataclass(frozen=True)
class OpTimes:
    times: list[OpTime]
    foreign: list[ProfileRow]  # rows that name a node which the model does not have

    @property
    def fits(self) -> bool:
        """Whether the profile is of this model. A few rows may be garbled."""
        return bool(self.times) and 10 * len(self.foreign) <= len(self.times)


def op_times(model: Model, rows: Sequence[ProfileRow]) -> OpTimes:
    nodes = _Nodes(model)
    tied = {row: nodes.take(row) for row in rows if row.kind == "op"}
    tied |= {row: nodes.take_partition(row) for row in rows if row.kind == "partition"}
    kinds = {row.kind for row in rows}
    if mixed := {"partition", "kernel"} <= kinds:  # nothing says which delegate had which op
        tied |= {row: [] for row, ops in tied.items() if ops and row.kind == "partition"}
    foreign = [row for row, ops in tied.items() if ops is None]
    times = [_time(row, tied.get(row) or ()) for row in rows if tied.get(row, ()) is not None]
    indexes = [row.node or 0 for row in rows if row.kind == "kernel"]
    # Each partition numbers its kernels from 0, and rows of the same name are merged.
    only_xnnpack = all(row.delegate == "xnnpack" for row in rows if row.kind == "kernel")
    if only_xnnpack and not mixed and all(a < b for a, b in pairwise(indexes)):
        _tie_kernels(times, [op for op in model.graphs[0].ops if op not in nodes.taken])
    return OpTimes(times, foreign)


def _time(row: ProfileRow, ops: Iterable[Op]) -> OpTime:
    name = row.node_type.removeprefix("Delegate/")
    return OpTime(row.kind, name, tuple(ops), row.ms * row.calls, row.calls, row.delegate)


def _tie_kernels(times: list[OpTime], delegated: list[Op]) -> None:
    """XNNPACK keeps the order of ops but fuses some, so a kind is tied only if its counts agree."""
    for sign, op_types in _KERNELS.items():
        rows = [n for n, t in enumerate(times) if t.kind == "kernel" and re.match(sign, t.name)]
        ops = [op for op in delegated if op.type in op_types]
        if len(rows) == len(ops) and all(times[row].calls == 1 for row in rows):
            for row, op in zip(rows, ops, strict=True):
                times[row] = replace(times[row], ops=(op,))


class _Nodes:
    """Finds the ops that a row means. Each op is taken once."""

    def __init__(self, model: Model) -> None:
        self.taken: set[Op] = set()
        self._graphs = [graph.ops for graph in model.graphs]
        self._by_name: list[dict[str, list[Op]]] = [{} for _ in model.graphs]
        for ops, by_name in zip(self._graphs, self._by_name, strict=True):
            for op in ops:
                for tensor in op.outputs:
                    by_name.setdefault(_squeezed(tensor.name), []).append(op)

    def take(self, row: ProfileRow) -> list[Op] | None:
        op_type, name = row.node_type.partition("/")[0], _squeezed(row.name)
        for number in self._subgraphs(row):
            ops = self._graphs[number]
            if row.node is not None:
                ops = ops[row.node : row.node + 1]
            else:
                ops = self._by_name[number].get(name.split(",")[0], ops)
            for op in ops:
                names = _squeezed(",".join(tensor.name for tensor in op.outputs))
                is_named = row.name in _NAMELESS or names.startswith(name)
                if op_type in (op.label, op.type) and is_named and op not in self.taken:
                    self.taken.add(op)
                    return [op]
        return None

    def take_partition(self, row: ProfileRow) -> list[Op] | None:
        """The row names the partition's outputs. Its ops are those above that no row has."""
        if row.name in (*_NAMELESS, "Delegate"):
            return []
        names = _squeezed(row.name).split(",")
        for number in self._subgraphs(row):
            if last := [op for name in names for op in self._by_name[number].get(name, ())]:
                return self._take_above(tensor for op in last for tensor in op.outputs)
        is_cut = any(known.startswith(names[0]) for each in self._by_name for known in each)
        return [] if is_cut else None

    def _take_above(self, outputs: Iterable[Tensor]) -> list[Op]:
        ops, pending = [], list(outputs)
        for tensor in pending:
            if tensor.producer and tensor.producer not in self.taken:
                self.taken.add(tensor.producer)
                ops.append(tensor.producer)
                pending += tensor.producer.inputs
        return sorted(ops, key=lambda op: op.position)

    def _subgraphs(self, row: ProfileRow) -> list[int]:
        return [number for number in range(len(self._graphs)) if row.subgraph in (None, number)]


def _squeezed(name: str) -> str:
    """Wrapping adds and removes spaces."""
    return "".join(name.split())
