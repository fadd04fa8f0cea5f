"""Apps resize inputs that the file declares static. Some tensors keep their shape even so."""

from itertools import islice

from unseam.ir import ABSENT, Op, Tensor

_MOST_SEARCHED = 256  # tensors, which keeps rewriting linear


def stored_shape(op: Op) -> list[int] | None:
    """What a RESHAPE asks for, if the file holds that."""
    if op.type != "RESHAPE":
        return None
    return op["shape"].ints() if op.get("shape") else list(op.options["new_shape"] or ())


def fixes_size(op: Op) -> bool:
    """Whether it is a RESHAPE that refuses any other number of elements."""
    shape = stored_shape(op)
    return shape is not None and -1 not in shape


def has_fixed_size(x: Tensor) -> bool:
    """Whether every path from an input to `x` passes through such a RESHAPE."""
    found = {x: None}
    pending = [x]
    for tensor in islice(pending, _MOST_SEARCHED):
        op = tensor.producer
        if op is None and not (tensor.is_constant or tensor is ABSENT):
            return False
        if op and not fixes_size(op):
            pending += [t for t in op.inputs if t not in found and not t.is_constant]
            found |= dict.fromkeys(op.inputs)
    return len(pending) <= _MOST_SEARCHED
