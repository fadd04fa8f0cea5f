"""Ops whose place follows from their neighbours': unpacked weights and resource variables."""

from collections.abc import Iterator

from unseam.ir import Op
from unseam.targets.rule import Example, rule
from unseam.targets.target import Choice, keep_largest
from unseam.targets.xnnpack.kernels import VARIABLE_ACCESS, data_tensors
from unseam.targets.xnnpack.weights import unpacks_weights


def choose(choice: Choice) -> set[Op]:
    """XNNPACK keeps every partition, but leaves to the CPU what only serves the CPU.

    Weights are unpacked on the CPU if any reader is refused. A variable's handle goes with the
    delegate if any reader or writer does.
    """
    accepted = choice.accepted

    def is_kept(op: Op) -> bool:
        if op.type == "VAR_HANDLE":
            return not accepted.isdisjoint(op.output.consumers)
        return not unpacks_weights(op) or accepted.issuperset(op.output.consumers)

    kept = set(filter(is_kept, accepted))
    if choice.max_partitions is None:
        return kept
    return keep_largest(choice._replace(accepted=kept))


_VARIABLE = """
handle = VAR_HANDLE(shared_name="state", out=resource[()])
ASSIGN_VARIABLE(handle, f32[4], out=[])
ASSIGN_VARIABLE(handle, f32[{0}], out=[])
READ_VARIABLE(handle, out=f32[{0}])"""


@rule(
    "SIZE204",
    "variable of no fixed form",
    example=Example("xnnpack", _VARIABLE.format(4), _VARIABLE.format(8)),
)
def variable_form(op: Op) -> Iterator[str]:
    """XNNPACK holds a resource variable as one tensor, of the shape and type of its first use.

    The variable's VAR_HANDLE must also be in the same subgraph, not passed in from a caller.
    """
    handle = op.inputs[0]
    if handle.producer is None or handle.producer.type != "VAR_HANDLE":
        yield "the variable's handle comes from elsewhere"
        return
    first = next(user for user in handle.consumers if user.type in VARIABLE_ACCESS)
    fixed, value = data_tensors(first)[0], data_tensors(op)[0]
    if (value.dtype, value.shape) != (fixed.dtype, fixed.shape):
        yield f"{value.dtype}{list(value.shape)}, first used as {fixed.dtype}{list(fixed.shape)}"
