"""Which of the ops that it accepts the GPU accelerator keeps."""

from collections.abc import Container, Iterator

from unseam.ir import Op
from unseam.targets.gpu.view import widens_float16
from unseam.targets.rule import Example, rule
from unseam.targets.target import Choice, keep_largest


def choose(choice: Choice) -> set[Op]:
    """The largest partition. The DEQUANTIZE ops of float16 weights go along only if all ops do."""
    if len(choice.accepted) == len(choice.ops):
        return choice.accepted
    accepted = {op for op in choice.accepted if not widens_float16(op)}
    return keep_largest(choice._replace(accepted=accepted))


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
    the ops on the GPU read the float16 weights directly. It goes away with the other refusals.
    """
    if op not in delegated and widens_float16(op):
        yield "left out only because other ops are refused"
