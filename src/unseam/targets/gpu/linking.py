"""Which elementwise ops the GPU accelerator appends to the kernel that makes their first input."""

from collections.abc import Container, Iterator
from itertools import islice

from unseam.ir import Op, Tensor, opset
from unseam.targets.gpu import merging, view
from unseam.targets.gpu.kinds import BINARY, RELUS, UNARY

ELEMENTWISE = UNARY | BINARY | RELUS | opset.names("CAST HARD_SWISH PRELU")
_REACH = 32  # how many ops back to look for an operand that is not ready


def appended(host: Op, delegated: Container[Op]) -> Iterator[Op]:
    """The chain of ops that run inside `host`, as it writes its first output."""
    tensor = host.output
    while not merging.leaves_gpu(tensor, delegated):
        reader = merging.sole_reader(tensor, delegated)
        if reader is None or not can_append(reader, tensor, host):
            return
        yield reader
        tensor = reader.output


def source(tensor: Tensor) -> Tensor:
    """The tensor, or the one that it only renames."""
    while tensor.producer and merging.is_identity(tensor.producer):
        tensor = tensor.producer.inputs[0]
    return tensor


def can_append(reader: Op, tensor: Tensor, host: Op) -> bool:
    if reader.type not in ELEMENTWISE or reader.output.size != tensor.size:
        return False
    computed = list(dict.fromkeys(map(source, filter(view.is_computed, reader.inputs))))
    if len(computed) == 1:
        return True
    other = computed[computed[0] is tensor]
    if reader.type in ("ADD", "MUL") and other.shape[-1:] == tensor.shape[-1:]:
        # The operand that is written last goes first. On a tie, the two change places.
        tied = other.producer is tensor.producer and other.shape == tensor.shape
        comes_first = not tied or computed[1] is tensor
    else:
        comes_first = computed[0] is tensor
    return comes_first and other.producer not in set(islice(_between(host, reader), _REACH))


def _between(first: Op, last: Op) -> Iterator[Op]:
    op = last.previous
    while op and op is not first:
        yield op
        op = op.previous
