"""Metadata that describes the graph, and so goes stale when the graph is edited."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator

from unseam.errors import ModelError
from unseam.ir import Buffer, Graph, Metadata, Model, Op, Origin
from unseam.ir.graph import ordering_constraints
from unseam.ir.runtime_versions import runtime_needed
from unseam.ir.weight_cache import separate_unlike_weights
from unseam.tflite import tensor_descriptions

CONTROL_DEPENDENCIES = "model_control_dependencies"
_CONTROL_DEPENDENCIES_VERSION = 1
_VERSION_BYTES = 16
_GLANCE = 64  # bytes at each end of a buffer
_STALE = {
    "OfflineMemoryAllocation": "its offsets belong to the old tensors",
    "debug_metadata": "it describes the old ops",
}


def _varints(data: memoryview) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << min(shift, 35)
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def read_control_edges(model: Model) -> list[tuple[Origin, Origin]] | None:
    """The pairs of ops that must stay in order. As in LiteRT, unreadable ones count as absent."""
    data = next((m.buffer.data for m in model.metadata if m.name == CONTROL_DEPENDENCIES), None)
    numbers, edges = _varints(data or memoryview(b"")), []
    try:
        if next(numbers) != _CONTROL_DEPENDENCIES_VERSION:
            return None
        for subgraph in range(next(numbers)):
            for _ in range(next(numbers)):
                first, second = next(numbers) // 2, next(numbers) // 2  # zigzag, never negative
                edges.append((Origin(subgraph, first), Origin(subgraph, second)))
    except StopIteration:
        return None
    for (subgraph, earlier), (_, later) in edges:
        if subgraph >= len(model.graphs) or not earlier < later < model.graphs[subgraph].op_count:
            raise ModelError(f"a control dependency, op #{earlier} to #{later}, is out of range")
    return edges


def _encode_control_edges(model: Model) -> Buffer:
    def numbers(graph: Graph) -> list[int]:
        index: dict[Op, int] = {op: position for position, op in enumerate(graph.ops)}
        edges = ordering_constraints(graph, model.control_edges)
        return [len(edges), *(2 * index[op] for edge in edges for op in edge)]

    fields = [_CONTROL_DEPENDENCIES_VERSION, len(model.graphs)]
    fields += [number for graph in model.graphs for number in numbers(graph)]
    return Buffer(memoryview(b"".join(map(_varint, fields))))


def _encode_runtime(model: Model) -> Buffer:
    text = ".".join(map(str, runtime_needed(model)))
    return Buffer(memoryview(text.encode().ljust(_VERSION_BYTES, b"\0")))


def refresh_metadata(model: Model, original: Model) -> list[str]:
    """Bring the metadata of an edited model up to date. Returns a note for each entry dropped."""
    notes = [
        f"Dropped the metadata {m.name}: {_STALE[m.name]}."
        for m in model.metadata
        if m.name in _STALE
    ]
    notes += _describe_further_tensors(model, original)
    fresh = {CONTROL_DEPENDENCIES: _encode_control_edges, "min_runtime_version": _encode_runtime}
    model.metadata = [
        Metadata(name, fresh[name](model) if name in fresh else buffer)
        for name, buffer in model.metadata
        if name not in _STALE
    ]
    owners: list[Graph | Op] = [*model.graphs, *model.ops()]
    for owner in owners:
        if "debug_metadata_index" in owner.residue:
            owner.residue = owner.residue | {"debug_metadata_index": -1}
    return notes


def _describe_further_tensors(model: Model, original: Model) -> list[str]:
    new, old = model.graphs[0], original.graphs[0]
    if len(new.inputs + new.outputs) == len(old.inputs + old.outputs):
        return []
    model.metadata = [*model.metadata]
    for place, (name, buffer) in enumerate(model.metadata):
        if name == tensor_descriptions.NAME:
            try:
                stored = tensor_descriptions.with_further_tensors(
                    bytes(buffer.data or b""), new, old
                )
            except ValueError as error:
                return [f"The metadata {name} does not list the new inputs and outputs: {error}."]
            model.metadata[place] = Metadata(name, Buffer(memoryview(stored)))
    return []


def drop_unused(model: Model) -> None:
    """Forget the subgraphs, tensors, buffers and operator codes that nothing refers to.

    Weights with equal bytes come to share one buffer, and so are stored once, where that is safe.
    """
    model.graphs = model.live_graphs()
    _share_equal_buffers(model)
    separate_unlike_weights(model)
    for graph in model.graphs:
        graph.declared = []
        graph.edited = True
    for signature in model.signatures:
        named = [tensor for _, tensor in signature.inputs + signature.outputs]
        in_use = set(signature.graph.tensors())
        signature.graph.declared += [tensor for tensor in named if tensor not in in_use]
    dropped = ("buffers", "operator_codes")
    model.residue = {name: value for name, value in model.residue.items() if name not in dropped}


def _share_equal_buffers(model: Model) -> None:
    """A buffer is read in full only if another has the same length and the same ends."""
    tensors = [t for graph in model.graphs for t in graph.tensors() if not t.is_variable]
    alike: dict[tuple[int, bytes], dict[Buffer, memoryview]] = defaultdict(dict)
    for tensor in tensors:
        if tensor.buffer and (data := tensor.buffer.data):
            alike[len(data), bytes(data[:_GLANCE]) + bytes(data[-_GLANCE:])][tensor.buffer] = data
    kept: dict[Buffer, Buffer] = {}
    for group in alike.values():
        first: dict[bytes, Buffer] = {}
        for buffer, data in group.items() if len(group) > 1 else ():
            kept[buffer] = first.setdefault(hashlib.sha256(data).digest(), buffer)
    for tensor in tensors:
        if tensor.buffer in kept:
            tensor.buffer = kept[tensor.buffer]
