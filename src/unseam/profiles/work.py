"""An op's work, in the units for which a profile gives rates."""

from collections.abc import Iterable
from typing import NamedTuple

from unseam.cost import Kernel, op_nanoseconds
from unseam.cost.work import multiply_adds, traffic
from unseam.ir import Op, opset
from unseam.ir.values import is_weight_unpacking

# The round rates of the core that `unseam.cost` describes, per nanosecond.
REFERENCE_MACS, REFERENCE_BYTES = 50.0, 80.0


class Work(NamedTuple):
    float_macs: float = 0
    int8_macs: float = 0
    bytes: float = 0
    ops: float = 0
    builtin_ns: float = 0  # in LiteRT's own kernels, on the reference core

    def times(self, count: float) -> "Work":
        return self if count == 1 else Work(*(amount * count for amount in self))


def total(parts: Iterable[Work]) -> Work:
    return Work(*map(sum, zip(*parts, strict=True)))


def cpu_work(op: Op, kernel: Kernel) -> Work:
    """What the reference core could do at full rate in the op's time.

    So the padding, short runs and fusions that `unseam.cost` knows carry over to any CPU.
    """
    if _is_free(op):
        return Work()
    nanoseconds = op_nanoseconds(op, kernel)
    if kernel is Kernel.BUILTIN:
        return Work(ops=1, builtin_ns=nanoseconds)
    if _multiply_adds(op):
        return _product(op, nanoseconds * REFERENCE_MACS, 0)
    # XNNPACK hands no reshape to its threads.
    return Work(bytes=nanoseconds * REFERENCE_BYTES, ops=op.type not in opset.RESHAPES)


def accelerator_work(op: Op) -> Work:
    if _is_free(op) or op.type in opset.RESHAPES:
        return Work()
    macs = _multiply_adds(op)
    return _product(op, macs, traffic(op)) if macs else Work(bytes=traffic(op), ops=1)


def _is_free(op: Op) -> bool:
    """Weights are unpacked once, and a call's work is that of the ops that it calls."""
    return not op.inputs or bool(op.subgraphs) or is_weight_unpacking(op)


def _multiply_adds(op: Op) -> int:
    try:
        return multiply_adds(op)
    except IndexError:  # the IR holds invalid ops too
        return 0


def _product(op: Op, macs: float, moved: float) -> Work:
    is_integer = any(t.dtype.is_integer and t.quantization for t in op.inputs[:2])
    return Work(0, macs, moved, 1) if is_integer else Work(macs, 0, moved, 1)
