"""Everything of a model that needs a place in TFLite Micro's arena."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from unseam.errors import UnseamError
from unseam.ir import Model, Tensor
from unseam.memory import Block
from unseam.memory.arena.lifetimes import Lifetimes, Span
from unseam.memory.arena.requests import scratch_bytes, tensor_bytes
from unseam.memory.packer import MOST_BYTES
from unseam.tflite.writer import stored_tensors

MOST_BUFFERS = 30_000  # first fit is quadratic
_NEVER = Span(-1, 0)  # Micro's lifetime for all that the first subgraph does not reach


@dataclass(frozen=True)
class Demand:
    name: str
    subgraph: int
    index: int  # of the tensor, or of the op that asks for scratch
    block: Block  # when it is really in use
    micro_block: Block  # when Micro takes it to be
    slot: int | None  # its place in an offline plan, which scratch buffers do not have


def numbered_tensors(model: Model) -> Iterator[tuple[int, int, Tensor]]:
    """With subgraph and index, in the order of an offline plan's slots."""
    for subgraph, graph in enumerate(model.graphs):
        for index, tensor in enumerate(stored_tensors(graph)):
            yield subgraph, index, tensor


def demands(model: Model) -> list[Demand]:
    """In the order in which Micro hands them to its planner: tensors, then scratch buffers."""
    real, seen = Lifetimes(model.entry_graphs), Lifetimes(model.graphs[:1])
    # Micro allocates tensors that nothing uses. With a step of its own, each can lie anywhere.
    spare_steps = (Span(step, step + 1) for step in count(real.steps))
    found = []
    for slot, (subgraph, index, tensor) in enumerate(numbered_tensors(model)):
        if not tensor.is_constant and not tensor.is_variable and (size := tensor_bytes(tensor)):
            block = Block(*real.spans.get(tensor) or next(spare_steps), size)
            micro_block = Block(*seen.spans.get(tensor, _NEVER), size)
            found.append(Demand(tensor.name, subgraph, index, block, micro_block, slot))
    for subgraph, graph in enumerate(model.graphs):
        for index, op in enumerate(graph.ops):
            for size in scratch_bytes(op) if op in seen.spans else ():
                block = Block(*seen.spans[op], size)
                found.append(Demand(op.label, subgraph, index, block, block, None))
    if len(found) > MOST_BUFFERS:
        raise UnseamError(f"the model has {len(found):,} buffers; the limit is {MOST_BUFFERS:,}.")
    if sum(demand.block.size for demand in found) >= MOST_BYTES:
        raise UnseamError("the model's tensors add up to over 2^53 bytes, the limit.")
    return found
