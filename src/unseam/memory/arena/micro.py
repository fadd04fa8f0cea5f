"""Plan a model's arena, and give the plan to TFLite Micro."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from unseam.arguments.sources import label
from unseam.errors import UnseamError
from unseam.ir import DType, Model, Tensor
from unseam.memory import Block, Packing, pack, validate
from unseam.memory.arena import offline
from unseam.memory.arena.demands import Demand, demands, numbered_tensors
from unseam.memory.arena.requests import tensor_bytes
from unseam.memory.arena.result import ArenaResult, PlacedBuffer
from unseam.memory.micro import ALIGNMENT, ONLINE, complete_as_micro, padded

_VELA_OP = "ethos-u"
_MOST_BYTES = 2**31 - 1


def plan_for_micro(model: Model, seconds: float = 0.0) -> tuple[Model, ArenaResult]:
    """`model` with an offline memory plan, ready to write, and the arena that the plan needs.

    The two models share their graphs, and an edit to those makes the plan stale: call this last.
    """
    result, offsets = _plan(model, seconds)
    if result.size > _MOST_BYTES:
        raise UnseamError("the arena is over 2 GB, and TFLite Micro's offsets have 32 bits.")
    return (model if offsets is None else offline.with_plan(model, offsets)), result


def model_arena(model: Model, seconds: float = 0.0) -> ArenaResult:
    return _plan(model, seconds)[0]


def _plan(model: Model, seconds: float) -> tuple[ArenaResult, dict[int, int] | None]:
    """The arena, and the offsets by slot, or None if the model's own plan has to stay."""
    needs = demands(model)
    if (kept := _vela_plan(model)) is not None:
        offsets = _completed(needs, [ONLINE if n.slot is None else kept[n.slot] for n in needs])
        size = _size(needs, offsets)
        note = "The model keeps Vela's plan, since the Ethos-U program has those offsets built in."
        return _result(model, needs, Packing(offsets, size, size), size, [note]), None
    own = _completed(needs, [ONLINE] * len(needs))
    online = _slots_that_variables_need(model)
    packing = _best(needs, own, online, seconds)
    planned = {
        need.slot: offset
        for need, offset in zip(needs, packing.offsets, strict=True)
        if need.slot is not None and need.slot not in online
    }
    return _result(model, needs, packing, _size(needs, own), list(_notes(model))), planned


def _vela_plan(model: Model) -> list[int] | None:
    return offline.read_plan(model) if any(op.label == _VELA_OP for op in model.ops()) else None


def _slots_that_variables_need(model: Model) -> set[int]:
    """Micro allocates a variable only if the slot of its index is online, whatever its subgraph."""
    return {index for _, index, tensor in numbered_tensors(model) if tensor.is_variable}


def _best(needs: list[Demand], own: list[int], online: set[int], seconds: float) -> Packing:
    """Judge Micro's own packing and ours by what Micro makes of each once it has added its part.

    Its own wins a tie: then nothing moves, even in a model whose kernels overrun their outputs.
    """
    packed = pack([*_tensor_blocks(needs), *_scratch_blocks(needs)], ALIGNMENT, seconds)
    blocks = [need.block for need in needs]
    sound = []
    for proposal in (own, packed.offsets):
        pinned = [
            ONLINE if need.slot is None or need.slot in online else proposal[position]
            for position, need in enumerate(needs)
        ]
        offsets = _completed(needs, pinned)
        size = _size(needs, offsets)
        if not validate(blocks, offsets, size, ALIGNMENT):
            sound.append(Packing(offsets, size, packed.lower_bound))
    if not sound:
        raise UnseamError(
            "TFLite Micro would overlap live tensors of this model's signatures under any plan;"
            " export each signature as a model of its own."
        )
    return min(sound, key=lambda packing: packing.size)


def _tensor_blocks(needs: list[Demand]) -> list[Block]:
    return [need.block for need in needs if need.slot is not None]


def _scratch_blocks(needs: list[Demand]) -> list[Block]:
    """One hole for all of an op's scratch buffers, which Micro's first fit is then sure to fill."""
    totals: dict[tuple[int, int], int] = defaultdict(int)
    for need in needs:
        if need.slot is None:
            totals[need.block.start, need.block.end] += padded(need.block.size)
    return [Block(start, end, size) for (start, end), size in totals.items()]


def _completed(needs: list[Demand], offsets: Sequence[int]) -> list[int]:
    return complete_as_micro([need.micro_block for need in needs], offsets)


def _size(needs: list[Demand], offsets: Sequence[int]) -> int:
    tops = (at + padded(need.block.size) for need, at in zip(needs, offsets, strict=True))
    return max(tops, default=0)


def _notes(model: Model) -> Iterator[str]:
    tensors = [t for graph in model.live_graphs() for t in graph.tensors() if not t.is_constant]
    if unsized := _sized_by_values(model, tensors):
        yield (
            f"The size of {unsized.name[:100]} depends on the data. TFLite Micro never resizes a"
            " tensor, so it may overrun this one and give WRONG ANSWERS, with or without a plan."
        )
    elif any(tensor.is_dynamic for tensor in tensors):
        yield "Dynamic dimensions count at the size that the file declares, as in TFLite Micro."
    if any(tensor.dtype in (DType.STRING, DType.VARIANT) for tensor in tensors):
        yield "Strings and variants have no fixed size, and are left out."
    if any(entry.name == offline.NAME for entry in model.metadata):
        yield "The model has an offline plan already; these figures are without it."


def _sized_by_values(model: Model, tensors: list[Tensor]) -> Tensor | None:
    """A dynamic tensor that the size of the inputs does not account for."""
    inputs_vary = any(x.is_dynamic for graph in model.entry_graphs for x in graph.inputs)
    in_calls = {tensor for graph in model.callees() for tensor in graph.tensors()}
    for tensor in tensors:
        if tensor.is_dynamic and (op := tensor.producer):
            is_moving_slice = tensor in in_calls and op.type == "SLICE" and op["size"].producer
            if is_moving_slice or not inputs_vary:
                return tensor
    return None


def _result(
    model: Model, needs: list[Demand], packing: Packing, micro_size: int, notes: list[str]
) -> ArenaResult:
    variables = (tensor for _, _, tensor in numbered_tensors(model) if tensor.is_variable)
    return ArenaResult(
        label(model),
        packing.size,
        packing.lower_bound,
        packing.gap,
        ALIGNMENT,
        list(map(_placed, needs, packing.offsets)),
        micro_size=micro_size,
        state_size=sum(padded(tensor_bytes(tensor)) for tensor in variables),
        notes=notes,
    )


def _placed(need: Demand, offset: int) -> PlacedBuffer:
    kind, block = "scratch" if need.slot is None else "tensor", need.block
    return PlacedBuffer(
        need.name, kind, block.start, block.end, block.size, offset, need.subgraph, need.index
    )
