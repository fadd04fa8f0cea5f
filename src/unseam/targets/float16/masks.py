"""Attention masks: very large numbers that reach a SOFTMAX, to take entries out of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from unseam.ir import Array, Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.patterns import beside_scalar, is_real, made_by, scalar
from unseam.ir.values import real_value, stored_source
from unseam.targets.rule import Effect, Example, rule

LEAST_MASK = 64000.0
"""A larger constant is infinite in float16, or becomes so when a score is added."""

MOVES = opset.RESHAPES | opset.names(
    "BROADCAST_TO GATHER GATHER_ND SLICE STRIDED_SLICE TILE TRANSPOSE"
)
HOLDERS = opset.names("ADD CONCATENATION PADV2 SELECT SELECT_V2 SUB")
"""Ops that can bring a stored mask in."""

_REACH = 12
_ANYWHERE = np.ones((), bool)
_MASKED = "SOFTMAX(ADD(f32[1, 1, 2, 8], SELECT_V2(bool[1, 1, 1, 8], 0.0, {})))"
_SHIFTED = (
    "x = SELECT_V2(bool[1, 8], f32[1, 8], {}); EXP(SUB(x, REDUCE_MAX(x, [1], keep_dims=True)))"
)
_LEFT = [0, 0, 0, 0, 0, 1, 1, 1]


@dataclass(frozen=True, eq=False)
class Mask:
    """How a tensor comes to hold masked entries."""

    tensor: Tensor
    constants: frozenset[float]  # the large ones behind it
    level: float | None = None  # the value of every masked entry, if they all have the same
    places: Array = field(default_factory=_ANYWHERE.copy)  # which entries can be masked
    given: bool = False  # whether an input of the graph is part of it
    parts: dict[int, "Mask"] = field(default_factory=dict)  # by operand; none at the source


def mask_in(scores: Tensor) -> Mask | None:
    return _Tracer().of(scores, _REACH) if is_real(scores) else None


def carried(op: Op) -> list[int]:
    """The operands from which a masked entry comes through the op as one."""
    if not op.outputs or not is_real(op.output) or op.activation != "NONE":
        return []
    match op.type:
        case "ADD" | "CONCATENATION" | "NEG" | "SUB":
            return list(range(len(op.inputs)))
        case "SELECT" | "SELECT_V2":
            return [] if passes_only_if_held(op) or lifts_lowest(op) else [1, 2]
        case "PADV2":
            return [0, 2]
        case "FILL":
            return [1]
        case "DIV" | "MAXIMUM" | "MUL" if found := beside_scalar(op):
            x, number = found
            fits = number < -LEAST_MASK if op.type == "MAXIMUM" else 0 < abs(number) <= LEAST_MASK
            return [op.inputs.index(x)] if fits else []
        case "MUL":
            return [0, 1]
    return [0] if op.type in MOVES else []


def passes_only_if_held(op: Op) -> bool:
    """Whether it is the selection by which a cure passes a mask on only where that is finite."""
    test = made_by(op.inputs[0], "LESS") if op.type == "SELECT_V2" else None
    lesser = test and made_by(test.inputs[0], "MAXIMUM")
    return lesser is not None and scalar(lesser["right"]) == HALF.largest


def lifts_lowest(op: Op | None) -> bool:
    """Whether it is the selection by which a cure puts a finite number for minus infinity."""
    test = made_by(op.inputs[0], "EQUAL") if op and op.type == "SELECT_V2" else None
    return test is not None and scalar(test.inputs[1]) == -math.inf


def destinations(tensor: Tensor) -> set[Op | None]:
    """The ops that use a mask, past those that only carry it. None stands for a way out."""
    found: set[Op | None] = set()
    layer = {tensor}
    for _ in range(_REACH):
        following = set()
        for each in layer:
            graph = each.producer and each.producer.graph
            if graph and each in graph.outputs:
                found.add(None)
            for op in each.consumers:
                if any(op.inputs[position] is each for position in carried(op)):
                    following.add(op.output)
                else:
                    found.add(op)
        layer = following
    return found | {None} if layer else found


def is_exposed(mask: Mask, first_entries: int | None) -> bool:
    """Whether some row can have all of its first entries masked."""
    return bool(np.atleast_1d(mask.places)[..., :first_entries].all(-1).any())


class _Tracer:
    def __init__(self) -> None:
        self.known: dict[Tensor, Mask | None] = {}

    def of(self, tensor: Tensor, reach: int) -> Mask | None:
        if tensor not in self.known:
            self.known[tensor] = self._trace(tensor, reach)
        return self.known[tensor]

    def _trace(self, tensor: Tensor, reach: int) -> Mask | None:
        op = tensor.producer
        if stored_source(tensor):
            return _stored(tensor)
        if op is None or not reach:
            return None
        if op.type == "MUL" and op.activation == "NONE":
            for factor in filter(stored_source, op.inputs):
                if (mask := _stored(factor)) and all(map(math.isfinite, mask.constants)):
                    return Mask(tensor, mask.constants)
        parts = {at: part for at in carried(op) if (part := self.of(op.inputs[at], reach - 1))}
        if op.type == "MUL" and len(parts) > 1:
            return None
        if op.type == "ADD" and (at := _given_operand(op, parts)) is not None:
            parts[at] = Mask(op.inputs[at], frozenset(), given=True)
        return _joined(op, parts) if parts else None


def _stored(tensor: Tensor) -> Mask | None:
    value = real_value(tensor)
    if value is None or not value.size or not max(-value.min(), value.max()) > LEAST_MASK:
        return None
    places = np.abs(value) > LEAST_MASK
    large = value[places]
    finite = large[np.isfinite(large)]
    ends = [large.min(), large.max(), *([finite.min(), finite.max()] if finite.size else [])]
    constants = frozenset(map(float, ends))
    level = min(constants) if len(constants) == 1 else None
    return Mask(tensor, constants, level, places if max(constants) < 0 else _ANYWHERE)


def _given_operand(addition: Op, parts: dict[int, Mask]) -> int | None:
    """Which operand is an input of the graph that is added to scores."""
    for at in (1, 0):
        x, scores = addition.inputs[at], addition.inputs[1 - at]
        if x.size > scores.size or stored_source(scores):
            continue
        if x.size == scores.size and 1 - at in parts and _is_bare(parts[1 - at]):
            continue
        for _ in range(_REACH):
            if x.producer and x.producer.type in MOVES:
                x = x.producer.inputs[0]
        if x.producer is None and not x.is_constant and x.size > 1:
            return at
    return None


def _is_bare(mask: Mask) -> bool:
    """Whether it is a mask alone, with no scores added."""
    op = mask.tensor.producer
    added = op.inputs if op and mask.parts and op.type in ("ADD", "SUB") else ()
    if any(at not in mask.parts and not stored_source(x) for at, x in enumerate(added)):
        return False
    return all(map(_is_bare, mask.parts.values()))


def _joined(op: Op, parts: dict[int, Mask]) -> Mask:
    first, *_ = parts.values()
    mask = Mask(
        op.output,
        frozenset[float]().union(*(part.constants for part in parts.values())),
        first.level if len(parts) == 1 or _all_infinite(parts) else None,
        _places(op, parts),
        any(part.given for part in parts.values()),
        parts,
    )
    found = beside_scalar(op)
    if op.type == "MUL" and not found:  # by zero, an infinite entry becomes NaN, wherever it is
        return replace(mask, level=None, places=_ANYWHERE)
    number = found[1] if found else 1.0
    if op.type == "MAXIMUM":
        level = mask.level and max(mask.level, number)
        return replace(mask, constants=(mask.constants | {number}) - {-math.inf}, level=level)
    if op.type == "NEG" or (op.type == "SUB" and 1 in parts):
        factor = -1.0 if len(parts) == 1 else 0.0
    else:
        factor = {"MUL": number, "DIV": 1 / (number or 1)}.get(op.type, 1.0)
    return replace(mask, level=mask.level * factor if mask.level and factor else None)


def _all_infinite(parts: dict[int, Mask]) -> bool:
    return all(part.level == -math.inf for part in parts.values())


def _stored_condition(selection: Op) -> Array | None:
    condition = selection.inputs[0]
    if condition.producer and condition.producer.type == "BROADCAST_TO":
        condition = condition.producer.inputs[0]
    return condition.value


def _places(op: Op, parts: dict[int, Mask]) -> Array:
    """As an array that broadcasts to the op's rows, if not to its other axes."""
    places = {at: part.places for at, part in parts.items()}
    if op.type == "SELECT_V2" and (condition := _stored_condition(op)) is not None:
        places = {at: each.any() & (condition == (at == 1)) for at, each in places.items()}
    elif (
        op.type in opset.RESHAPES | {"BROADCAST_TO"}
        and op.inputs[0].shape[-1:] == op.output.shape[-1:]
    ):
        return places[0]
    elif op.type not in opset.ELEMENTWISE:
        return _ANYWHERE
    if len(places) == 1:
        return next(iter(places.values()))
    rows = (each.reshape(-1, (1, *each.shape)[-1]) for each in places.values())
    return np.asarray(reduce(np.logical_or, (each.any(0) for each in rows)))


@rule(
    "HALF001",
    "mask too large for float16",
    Effect.HAZARD,
    example=Example("gpu", _MASKED.format("-1e4"), _MASKED.format("-1e9"), ([1, 2, 3], _LEFT)),
)
def large_mask(op: Op, *, first_entries: int | None) -> Iterator[str]:
    """A mask such as -1e9 is minus infinity in float16, and SOFTMAX then gives NaN.

    That happens in a row that is wholly masked, and on the GPU accelerator in any row that is
    padded on the left. Where the mask is a product, as in `(1 - mask) * -1e9`, every row is NaN.
    Hold the masked scores at a number that float16 has.
    """
    mask = mask_in(op.data)
    if mask and any(map(math.isfinite, mask.constants)) and is_exposed(mask, first_entries):
        yield "its mask is infinite in float16"


@rule(
    "HAZ090",
    "mask given as an input",
    Effect.RISK,
    example=Example(
        "gpu",
        "SOFTMAX(MAXIMUM(ADD(f32[1, 1, 2, 8], f32[1, 1, 1, 8]), -1e4))",
        "SOFTMAX(ADD(f32[1, 1, 2, 8], f32[1, 1, 1, 8]))",
        ([1, 2, 3], [0 if kept else -1e9 for kept in _LEFT]),
    ),
)
def given_mask(op: Op) -> Iterator[str]:
    """An input of the model is added to the scores, so the app decides how large the mask is.

    Minus infinity, or in float16 anything below -65,504, gives NaN in a row that is wholly masked.
    On the GPU accelerator it does so in any row that is padded on the left, in float32 too.
    """
    if (mask := mask_in(op.data)) and mask.given:
        yield "an infinite mask from the app would give NaN"


def maximum_taken_off(difference: Op) -> Op | None:
    maximum = made_by(difference.inputs[1], "REDUCE_MAX")
    return maximum if maximum and maximum.inputs[0] is difference.inputs[0] else None


@rule(
    "HALF010",
    "maximum of a masked row",
    Effect.HAZARD,
    example=Example("gpu", _SHIFTED.format("-1e4"), _SHIFTED.format("-1e9"), ([0], [1, 2])),
)
def masked_maximum(op: Op) -> Iterator[str]:
    """A softmax that is spelt out takes each row's maximum off it first.

    A mask such as -1e9 is minus infinity in float16, so a row that is wholly masked gives NaN.
    JAX's attention has such rows for padding. Hold the masked scores at a number that float16 has.
    """
    maximum = maximum_taken_off(op)
    mask = maximum and mask_in(op.inputs[0])
    if maximum and mask and any(map(math.isfinite, mask.constants)):
        along_rows = maximum.inputs[1].ints() in ([-1], [op.inputs[0].rank - 1])
        if is_exposed(mask, None) or not along_rows:
            yield "a row that is wholly masked is infinite in float16"
