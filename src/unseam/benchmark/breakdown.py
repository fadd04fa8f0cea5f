"""A configuration's time by partition and by op."""

from dataclasses import dataclass, field

from unseam.benchmark import placement
from unseam.benchmark.configs import Choices, Config, static_for, through_runtime
from unseam.benchmark.harness import Harness
from unseam.benchmark.one_by_one import Breakdown, break_down
from unseam.benchmark.placement import Uncuttable
from unseam.benchmark.result import OpTime, PartitionTime
from unseam.benchmark.runners import BUNDLE

_PREDICTED = (
    "Stock LiteRT does not time partitions, so these are the ones that the rules predict, run"
    " through Unseam's runtime."
)


@dataclass
class Parts:
    partitions: list[PartitionTime] = field(default_factory=list)
    ops: list[OpTime] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def time_parts(harness: Harness, config: Config, choices: Choices, with_ops: bool) -> Parts:
    parts = Parts()
    try:
        stand_in = _in_our_runtime(config, choices, parts.notes)
    except Uncuttable as cause:
        return Parts(notes=[f"It has no times by partition or op: {cause}."])
    reply = harness.call(break_down, stand_in.launch, harness.cores, with_ops)
    if reply.failure:
        return Parts(notes=[f"It has no times by partition or op: {reply.failure.rstrip('.')}."])
    found: Breakdown = reply.value
    parts.partitions = [PartitionTime(*each) for each in found.partitions]
    parts.ops = _ops(stand_in, found)
    if stand_in is not config:
        parts.notes += [f"While its partitions were timed, {event}." for event in found.events]
    harness.timeline.add_partitions(config.label, found.calls)
    harness.timeline.add_ops(config.label, parts.ops)
    return parts


def _in_our_runtime(config: Config, choices: Choices, notes: list[str]) -> Config:
    backend = config.backend
    if config.launch.engine == BUNDLE:
        return config
    case = static_for(backend, config.case)
    whole = placement.whole_piece(case, backend)
    if backend == "builtin":
        return through_runtime(case, backend, whole, choices)
    try:
        if backend.startswith("delegate:"):
            pieces = placement.preferred_pieces(case, backend, choices.host)
        else:
            pieces = placement.delegate_pieces(case, backend, choices.without(backend), None)
        stand_in = through_runtime(case, backend, pieces, choices)
    except Uncuttable as cause:
        if backend != "xnnpack":
            raise
        notes.append(f"It is timed as one partition, since {cause}.")
        return through_runtime(case, backend, whole, choices)
    if len(pieces) > 1:
        notes.append(_PREDICTED)
    if case is not config.case:
        notes.append("Its partitions and ops are those of the model with its shapes pinned.")
    return stand_in


def _ops(stand_in: Config, found: Breakdown) -> list[OpTime]:
    case, rebuilt = stand_in.case, stand_in.rebuilt
    subgraph = case.model.graphs.index(case.graph) if rebuilt else 0
    total, ops = sum(op.ms for op in found.ops), []
    for op in found.ops:
        index = op.position
        if rebuilt and index is not None:
            if op.partition >= len(rebuilt.op_indexes):
                continue  # it only hands out constants
            index = rebuilt.op_indexes[op.partition][index]
        share = op.ms / total
        ops.append(
            OpTime(subgraph, index, op.type, op.name, op.backend, op.ms, share, op.partition)
        )
    return ops
