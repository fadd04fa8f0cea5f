"""A configuration's time by partition and by op."""

from dataclasses import dataclass, field

from unseam.benchmark import placement
from unseam.benchmark.entrants import Choices, Entrant, static_for, through_runtime
from unseam.benchmark.one_by_one import Breakdown, break_down
from unseam.benchmark.placement import Uncuttable
from unseam.benchmark.result import OpTime, PartitionTime
from unseam.benchmark.rig import Rig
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


def time_parts(rig: Rig, entrant: Entrant, choices: Choices, with_ops: bool) -> Parts:
    parts = Parts()
    try:
        stand_in = _in_our_runtime(entrant, choices, parts.notes)
    except Uncuttable as cause:
        return Parts(notes=[f"It has no times by partition or op: {cause}."])
    reply = rig.call(break_down, stand_in.launch, rig.cores, with_ops)
    if reply.failure:
        return Parts(notes=[f"It has no times by partition or op: {reply.failure.rstrip('.')}."])
    found: Breakdown = reply.value
    parts.partitions = [PartitionTime(*each) for each in found.partitions]
    parts.ops = _ops(stand_in, found)
    if stand_in is not entrant:
        parts.notes += [f"While its partitions were timed, {event}." for event in found.events]
    rig.timeline.add_partitions(entrant.label, found.calls)
    rig.timeline.add_ops(entrant.label, parts.ops)
    return parts


def _in_our_runtime(entrant: Entrant, choices: Choices, notes: list[str]) -> Entrant:
    backend = entrant.backend
    if entrant.launch.engine == BUNDLE:
        return entrant
    subject = static_for(backend, entrant.subject)
    whole = placement.whole_piece(subject, backend)
    if backend == "builtin":
        return through_runtime(subject, backend, whole, choices)
    try:
        if backend.startswith("delegate:"):
            pieces = placement.preferred_pieces(subject, backend, choices.host)
        else:
            pieces = placement.delegate_pieces(subject, backend, choices.without(backend), None)
        stand_in = through_runtime(subject, backend, pieces, choices)
    except Uncuttable as cause:
        if backend != "xnnpack":
            raise
        notes.append(f"It is timed as one partition, since {cause}.")
        return through_runtime(subject, backend, whole, choices)
    if len(pieces) > 1:
        notes.append(_PREDICTED)
    if subject is not entrant.subject:
        notes.append("Its partitions and ops are those of the model with its shapes pinned.")
    return stand_in


def _ops(stand_in: Entrant, found: Breakdown) -> list[OpTime]:
    subject, rebuilt = stand_in.subject, stand_in.rebuilt
    subgraph = subject.model.graphs.index(subject.graph) if rebuilt else 0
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
