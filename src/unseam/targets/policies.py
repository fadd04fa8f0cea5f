"""Partition policies that several delegates share. The plainest is `target.keep_largest`."""

from collections.abc import Container, Iterator

from unseam.ir import Op
from unseam.targets.common import widens_float16
from unseam.targets.rule import Example, rule
from unseam.targets.target import Choice


def keep_largest_of(choice: Choice, *, least: int) -> set[Op]:
    """The largest partitions, of those that hold at least so many ops."""
    large = [partition for partition in choice.split(choice.accepted) if len(partition) >= least]
    large.sort(key=len, reverse=True)
    return {op for partition in large[: choice.max_partitions] for op in partition}


def keep_float16_if_whole(choice: Choice, *, least: int = 1) -> set[Op]:
    """The largest partitions. The DEQUANTIZE ops of float16 weights go along only if all ops do."""
    if len(choice.accepted) == len(choice.ops):
        return choice.accepted
    accepted = {op for op in choice.accepted if not widens_float16(op)}
    return keep_largest_of(choice._replace(accepted=accepted), least=least)


@rule(
    "PART101",
    "float16 weights of a split model",
    example=Example(
        "gpu",
        "TANH(ADD(f32[1, 4], DEQUANTIZE(const(f16[4]))))",
        "LOG_SOFTMAX(ADD(f32[1, 4], DEQUANTIZE(const(f16[4]))))",
    ),
)
def float16_weights_left_behind(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """Once another op is refused, the delegate leaves out each DEQUANTIZE of float16 weights.

    LiteRT's log lists DEQUANTIZE as unsupported, with no reason. It is a symptom and costs little:
    the delegated ops read the float16 weights directly. It goes away with the other refusals.
    """
    if op not in delegated and widens_float16(op):
        yield "left out only because other ops are refused"
