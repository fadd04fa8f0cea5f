"""A Flex op as a lowering sees it, and how to declare a lowering."""

import functools
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from unseam.ir import ABSENT, Builder, DType, Op, Tensor, flex
from unseam.ir.ranges import value_range, within
from unseam.ir.shapes import CannotInfer, is_sized
from unseam.lowering.terms import Term
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.flex.assembly import assemble, is_ordinary, require_kernels
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    Rewrite,
    require,
    rewrite,
)

T = TypeVar("T", bool, int, float, str, list[int])

# LiteRT's kernels lack these types, or compute wrongly in them.
_WIDER = dict.fromkeys((DType.FLOAT16, DType.BFLOAT16), DType.FLOAT32)
_WIDER |= dict.fromkeys((DType.INT8, DType.UINT8, DType.INT16, DType.UINT16), DType.INT32)


@dataclass(frozen=True)
class Node:
    """`inputs` are widened to types that LiteRT computes in, and so are the declared `outputs`."""

    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    attributes: dict[str, Any]
    may_use_float16: bool = False
    before_steps: Container[Tensor] = frozenset()

    @property
    def is_static(self) -> bool:
        return all(map(is_sized, self.inputs))

    def require_static(self) -> None:
        require(self.is_static, DYNAMIC)

    def get(self, name: str, default: T) -> T:
        """An attribute, which must be of the kind of `default`."""
        value: T = self.attributes.get(name, default)
        require(is_like(value, default), f"its attribute {name} is malformed")
        return value

    def as_builtin(self, b: Builder, op_type: str, *inputs: Any, **options: Any) -> list[Tensor]:
        """One op that gives this node's outputs. Their declared shapes serve if no others do."""
        if self.is_static:
            try:
                return b.multi(op_type, *inputs, **options)
            except CannotInfer:
                pass
        return b.multi(op_type, *inputs, out=self.outputs, **options)


Lowering: TypeAlias = Callable[[Node, Builder], Tensor | Sequence[Tensor]]


def labels(names: str | Iterable[str]) -> frozenset[str]:
    """The custom codes of TensorFlow ops."""
    return frozenset(flex.PREFIX + n for n in (names.split() if isinstance(names, str) else names))


def flex_rewrite(
    name: str,
    exactness: Exactness,
    *,
    on: str | Iterable[str],
    examples: Sequence[Example],
    dynamic: bool = False,
) -> Callable[[Lowering], Rewrite]:
    """Declare the builtin form of the TensorFlow ops in `on`. Its docstring is its page.

    It is offered inputs of dynamic shape only if `dynamic`, and must then build with `Builder.op`:
    the builder's other helpers trust declared shapes.
    """

    def declare(lower: Lowering) -> Rewrite:
        @functools.wraps(lower)
        def function(op: Op, b: Builder, context: Context) -> list[Tensor]:
            draft = Builder()
            node = _read(op, draft, context)
            if not dynamic:
                node.require_static()
            returned = lower(node, draft)
            wide = [returned] if isinstance(returned, Tensor) else returned
            narrow = [draft.cast(new, old.dtype) for new, old in zip(wide, op.outputs, strict=True)]
            results = assemble(op, draft, narrow, b, context)
            if not is_ordinary(b, [*op.inputs[:1], *op.outputs]):
                require_kernels(b, results, context)
            return results

        # An output may be declared dynamic though the inputs are not, so `dynamic` is judged above.
        return rewrite(
            name, exactness, on="CUSTOM", clears="FLEX", examples=examples, dynamic=True,
            custom_ops=labels(on),
        )(function)  # fmt: skip

    return declare


def read_attributes(op: Op) -> dict[str, Any]:
    try:
        return flex.attributes(op)
    except ValueError as error:
        raise NotApplicable(f"its TensorFlow attributes cannot be read: {error}") from None


def is_like(value: Any, model: Any) -> bool:
    """Of the same kind, and with integers that an op's options can hold."""
    if type(value) is not type(model):
        return False
    if isinstance(value, list):
        return all(is_like(item, 0) for item in value)
    return not isinstance(value, int) or abs(value) <= DType.INT32.limits[1]


def index_operand(b: Builder, tensor: Tensor) -> Tensor:
    """Axes, sizes or positions as int32, which every kernel takes."""
    if tensor.dtype is DType.INT32 or (value := tensor.value) is None:
        return b.cast(tensor, DType.INT32)
    return b.constant(np.clip(value, *DType.INT32.limits), DType.INT32)


def unbounded_index(b: Builder, tensor: Tensor) -> Tensor:
    """For a position that may lie far outside the data, as the end of a slice often does."""
    if tensor.value is None and not within(value_range(tensor), DType.INT32.limits):
        tensor = Term(b, tensor).clipped(*DType.INT32.limits).tensor
    return index_operand(b, tensor)


def _read(op: Op, b: Builder, context: Context) -> Node:
    require(op.outputs and ABSENT not in op.inputs + op.outputs, "it lacks an operand")
    require(not any(tensor.quantization for tensor in op.tensors), "it has a quantised operand")
    opaque = (DType.RESOURCE, DType.VARIANT)
    require(all(tensor.dtype not in opaque for tensor in op.tensors), "it works on a handle")
    outputs = [tensor.copy() for tensor in op.outputs]
    for tensor in outputs:
        tensor.name, tensor.dtype = "", _WIDER.get(tensor.dtype, tensor.dtype)
    inputs = [_widened(b, tensor) for tensor in op.inputs]
    name, attributes = op.label.removeprefix(flex.PREFIX), read_attributes(op)
    return Node(name, inputs, outputs, attributes, context.may_use_float16, context.before_steps)


def _widened(b: Builder, tensor: Tensor) -> Tensor:
    if (wider := _WIDER.get(tensor.dtype)) is None:
        return tensor
    if tensor.dtype is DType.FLOAT16 and tensor.is_constant:
        return b.op("DEQUANTIZE", tensor)
    if (value := tensor.value) is not None:
        return b.constant(value, wider)
    wide = b.cast(tensor, wider)
    wide.signature, wide.residue = tensor.signature, {"has_rank": is_sized(tensor)}
    return wide
