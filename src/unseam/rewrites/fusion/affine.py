"""Ops that scale and shift by constants, alone and in chains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.ir.values import real_value, stored_source
from unseam.rewrites.fusion.regrouping import is_rounded
from unseam.rewrites.rewrite import need, require

MOVES = opset.RESHAPES | opset.names("TRANSPOSE")
CHAIN_LIMIT = 12  # ops that one pattern may span, which keeps rewriting linear

# Regrouping a sum around a larger constant, such as an attention mask's, loses the small terms.
LARGEST_SHIFT = 1024.0
_LEAST_SHARE = 2**-10  # of a sum, that float16 still holds


class Affine(NamedTuple):
    """x * scale + shift. Both are float64, and broadcast against x."""

    scale: Array = np.ones(())
    shift: Array = np.zeros(())

    @property
    def scales(self) -> bool:
        return bool(np.any(self.scale != 1))

    @property
    def shifts(self) -> bool:
        return bool(np.any(self.shift))

    @property
    def is_moderate(self) -> bool:
        scale, shift = map(np.abs, self)
        return bool(np.all(scale <= HALF.largest) and np.all(shift <= LARGEST_SHIFT))

    def then(self, later: "Affine") -> "Affine":
        carried = self.shift * later.scale
        both = Affine(self.scale * later.scale, carried + later.shift)
        require(both.is_moderate, "its constants are too large to regroup")
        # Where the rest cancels, as in (1 - p) + 1e-8, the small addend is all that is left.
        is_lost = 0 < np.abs(later.shift).max() < _LEAST_SHARE * np.abs(carried).max()
        require(not is_lost, "a small addend would be lost in a larger one")
        # Adding a number and taking it off again rounds, and some graphs do it for that.
        cancels = np.abs(both.shift).max() < _LEAST_SHARE * np.abs(carried).max()
        require(not (cancels and later.shifts), "its shifts cancel, and so round the values")
        return both


def variable_operand(op: Op) -> Tensor:
    """What a move, or arithmetic with a constant, works on."""
    return op.inputs[op.type in opset.ARITHMETIC and stored_source(op.inputs[0]) is not None]


def as_affine(op: Op) -> Affine | None:
    """What an op does before its fused activation, if that is to scale or shift float32 values."""
    if op.type not in opset.ARITHMETIC or op.output.dtype is not DType.FLOAT32 or not is_static(op):
        return None
    if op.activation not in ACTIVATION_RANGES:  # engines disagree on what the others do
        return None
    x = variable_operand(op)
    reversed_operands = x is not op.inputs[0]
    value = real_value(op.inputs[not reversed_operands])
    if value is None or stored_source(x) or x.size != op.output.size or not x.size:
        return None
    constant = value.astype(np.float64)
    match op.type:
        case "MUL":
            return Affine(scale=constant)
        case "DIV":
            return None if reversed_operands or not constant.all() else Affine(scale=1 / constant)
        case "SUB":
            return (
                Affine(np.array(-1.0), constant) if reversed_operands else Affine(shift=-constant)
            )
    return Affine(shift=constant)


def is_static(op: Op) -> bool:
    return not any(tensor.is_dynamic for tensor in op.tensors)


def is_move(op: Op) -> bool:
    known = op.type != "TRANSPOSE" or op["permutation"].value is not None
    return op.type in MOVES and known and is_static(op)


def is_link(op: Op) -> bool:
    """Whether a constant scale and shift can be carried across the op."""
    return is_move(op) or (op.activation == "NONE" and as_affine(op) is not None)


def links_before(op: Op) -> list[Op]:
    """`op` and the run of links that leads to it, in order."""
    chain = [op]
    while (source := variable_operand(chain[0]).producer) and is_link(source):
        if len(chain) == CHAIN_LIMIT:
            break
        chain.insert(0, source)
    return chain


def require_movable_shifts(chain: Sequence[Op]) -> None:
    """For the ops of a chain that something is to be regrouped across."""
    shifted = [variable_operand(op) for op in chain if (affine := as_affine(op)) and affine.shifts]
    require(all(map(is_rounded, shifted)), "a shift that can be exact would lose digits")


def channel_affine(chain: Sequence[Op], *, at_end: bool) -> Affine:
    """What a chain does to each channel of the tensor at its start, or at its end.

    Channels lie along the last axis. The scale and shift are vectors of its length.
    """
    total = Affine()
    for position, op in enumerate(chain):
        if affine := as_affine(op):
            between = chain[position + 1 :] if at_end else chain[position::-1]
            total = total.then(Affine(*(_per_channel(c, op, between, at_end) for c in affine)))
    channels = (chain[-1].output if at_end else variable_operand(chain[0])).shape[-1]
    return Affine(*(np.broadcast_to(constant, channels) for constant in total))


def _per_channel(constant: Array, source: Op, between: Sequence[Op], forward: bool) -> Array:
    if np.all(constant == constant.flat[0]):
        return np.asarray(constant.flat[0])
    spread = np.broadcast_to(constant, source.output.shape)
    for op in between:
        if op.type == "TRANSPOSE":
            order = np.array(op["permutation"].ints()) % spread.ndim
            spread = spread.transpose(order if forward else np.argsort(order))
        else:
            spread = spread.reshape((op.output if forward else variable_operand(op)).shape)
    return need(_first_row(spread), "its constant differs by position, not only by channel")


def _first_row(spread: Array) -> Array | None:
    """The values along the last axis, if they are the same everywhere."""
    stored = spread[tuple(slice(None if stride else 1) for stride in spread.strides[:-1])]
    row = np.array(stored[(0,) * (stored.ndim - 1)])
    return row if np.all(stored == row) else None


def moved_again(b: Builder, x: Tensor, chain: Sequence[Op]) -> Tensor:
    """`x` taken through a chain's moves, without its arithmetic."""
    for op in chain:
        if op.type == "TRANSPOSE":
            x = b.again(op, x, op["permutation"])
        else:
            x = b.reshape(x, op.output.shape)
    return x
