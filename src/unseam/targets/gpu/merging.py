"""Which neighbouring ops the GPU accelerator merges into one kernel.

It merges an op only with the single reader of its result. Quantised results are rounded in between,
which keeps the two apart.
"""

from collections.abc import Container

from unseam.ir import Op, Tensor, opset
from unseam.ir.opset import LAYERS, RESIZES
from unseam.ir.shapes import same_padding
from unseam.targets.gpu import view
from unseam.targets.gpu.kinds import POOLS

_WINDOWED = POOLS | opset.names("CONV_2D DEPTHWISE_CONV_2D")
_REDUCTIONS = opset.names("MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM")
_LONGEST_RUN = 16  # keeps the rules linear
_NORMALISATION = ("MEAN", "SUB", "SQUARE", "MEAN", "ADD", "RSQRT", "MUL")
_MISH = ("EXP", "ADD", "LOG", "TANH", "MUL")
_WEIGHTED = LAYERS | {"BATCH_MATMUL"}


def leaves_gpu(tensor: Tensor, delegated: Container[Op]) -> bool:
    """Whether the result of a delegated op is needed outside the delegate."""
    graph = tensor.producer and tensor.producer.graph
    if graph and tensor in graph.outputs:
        return True
    return any(reader not in delegated for reader in tensor.consumers)


def sole_reader(tensor: Tensor, delegated: Container[Op]) -> Op | None:
    """The only op on the GPU that reads `tensor`, past any op that the delegate drops."""
    while not view.is_emulated(tensor):
        readers = (reader for reader in tensor.consumers if reader in delegated)
        reader = next(readers, None)
        if reader is None or next(readers, None):
            break
        if not is_identity(reader) or leaves_gpu(reader.output, delegated):
            return reader
        tensor = reader.output
    return None


def is_identity(op: Op) -> bool:
    """Whether this is a reshape or a slice that changes nothing in the GPU's layout."""
    if op.type not in ("RESHAPE", "SLICE", "STRIDED_SLICE"):
        return False
    strided = op.type == "STRIDED_SLICE" and set(op["strides"].ints() or ()) != {1}
    return not strided and view.bhwc(op.inputs[0].shape) == view.bhwc(op.output.shape)


def merges(op: Op, reader: Op, delegated: Container[Op]) -> bool:
    """Whether `op` and the only reader of its result become one kernel."""
    if _takes_over_result(reader):
        return len(op.outputs) == 1
    return (
        absorbs_padding(op, reader)
        or joins_earlier_weights(reader, delegated)
        or (later_weights(op, delegated) is not None and not joins_earlier_weights(op, delegated))
        or (op.type == "ADD" and _is_plain_sum(op) and _reduces(reader))
    )


def is_inside_normalisation(op: Op, delegated: Container[Op]) -> bool:
    """Whether the op is one of the first six of the seven that make a layer normalisation."""
    start: Op | None = op
    for _ in _NORMALISATION:
        if start is None:
            break
        if start.type == "MEAN" and op in _normalisation_from(start, delegated)[:-1]:
            return True
        computed = list(filter(view.is_computed, start.inputs))
        start = computed[-1].producer if computed else None
    return False


def is_inside_mish(op: Op, delegated: Container[Op]) -> bool:
    """Whether the op is one of the first four of `x * TANH(LOG(EXP(x) + 1))`."""
    if op.type not in _MISH[:-1]:
        return False
    current: Op | None = op
    for kind in _MISH[_MISH.index(op.type) + 1 :]:
        current = current and sole_reader(current.output, delegated)
        if current is None or current.type != kind:
            return False
    start: Op | None = op
    for kind in reversed(_MISH[: _MISH.index(op.type)]):
        start = start and next(filter(view.is_computed, start.inputs), start.inputs[0]).producer
        if start is None or start.type != kind:
            return False
    return bool(start and current and start.inputs[0] in current.inputs)


def _normalisation_from(mean: Op, delegated: Container[Op]) -> list[Op]:
    chain = [mean]
    for kind in _NORMALISATION[1:]:
        readers = [reader for reader in chain[-1].output.consumers if reader in delegated]
        if len(readers) != (2 if kind == "SQUARE" else 1) or view.is_emulated(chain[-1].output):
            return []
        if not (found := [reader for reader in readers if _kind(reader) == kind]):
            return []
        chain.append(found[0])
    last_axis = ([-1], [mean.inputs[0].rank - 1])
    along_channels = all(chain[step]["axis"].ints() in last_axis for step in (0, 3))
    return chain if along_channels and chain[1].output in chain[-1].inputs else []


def _kind(op: Op) -> str:
    return "SQUARE" if op.type == "MUL" and op["left"] is op["right"] else op.type


def absorbs_padding(op: Op, reader: Op) -> bool:
    """Windows take over padding of the height and width, and an ADD padding of the channels."""
    padded = _padded(op)
    if padded is None:
        return False
    before, after = view.bhwc(padded.shape), view.bhwc(op.output.shape)
    if reader.type in _WINDOWED:
        return before[::3] == after[::3] and (reader.type in POOLS or _has_float_weights(reader))
    if reader.type != "ADD" or before[:3] != after[:3] or before[3] % 4:
        return False
    a, b = reader.inputs
    computed = a is not b and view.is_computed(a) and view.is_computed(b)
    return computed and _pads_only_at_end(op, padded)


def joins_earlier_weights(op: Op, delegated: Container[Op]) -> bool:
    return bool(run_from_weights(op, delegated))


def run_from_weights(op: Op, delegated: Container[Op]) -> list[Op]:
    """Float weights take over each MUL by one number per channel that follows, then each ADD.

    Returns the layer and the ops after it up to `op`; nothing if `op` is not taken over.
    """
    run = [op]
    while is_affine(op):
        producer = _sole_source(op, delegated)
        if producer is None or producer.activation != "NONE":
            break
        if _has_float_weights(producer):
            is_last = producer.type != "FULLY_CONNECTED" or _keeps_rows(producer)
            return [producer, *run] if is_last else []
        if _scales(op) and is_affine(producer) and not _scales(producer):
            break
        op = producer
        run.insert(0, op)
    return []


def later_weights(op: Op, delegated: Container[Op]) -> Op | None:
    """The layer that takes the op over, once it has taken over those between."""
    run = run_to_weights(op, delegated)
    return run[-1] if run else None


def run_to_weights(op: Op, delegated: Container[Op]) -> list[Op]:
    """From `op` to that layer."""
    run = [op]
    while is_affine(run[-1]) and len(run) < _LONGEST_RUN:
        reader = sole_reader(run[-1].output, delegated)
        if reader is None:
            break
        if _has_float_weights(reader):
            absorbed = all(_absorbs_earlier_factor(each, reader) for each in run)
            return [*run, reader] if absorbed else []
        run.append(reader)
    return []


def _absorbs_earlier_factor(op: Op, reader: Op) -> bool:
    """They take over a MUL before them too, and an ADD if no window reaches beyond the edge."""
    if not (is_affine(op) and op.activation == "NONE" and _has_float_weights(reader)):
        return False
    if _scales(op):
        return True
    image = view.bhwc(reader.inputs[0].shape)
    if reader.type == "FULLY_CONNECTED":
        return image[1:3] != (1, 1)
    if reader.type != "CONV_2D":
        return False
    window = reader.weights.shape
    if window[3] != image[3] or window[1:3] == image[1:3] == (1, 1):
        return False
    return reader.options["padding"] == "VALID" or not any(
        sum(same_padding(image[axis], window[axis], reader.options[stride]))
        for axis, stride in ((1, "stride_h"), (2, "stride_w"))
    )


def _sole_source(op: Op, delegated: Container[Op]) -> Op | None:
    """The op on the GPU whose result only `op` reads there."""
    producer = next(filter(view.is_computed, op.inputs), op.inputs[0]).producer
    while producer and is_identity(producer):
        producer = producer.inputs[0].producer
    if producer and producer in delegated and sole_reader(producer.output, delegated) is op:
        return producer
    return None


def _takes_over_result(op: Op) -> bool:
    """Whether the op changes nothing, and is dropped by letting the one before write its output."""
    if op.type == "CONCATENATION":
        return len(op.inputs) == 1
    if op.type in RESIZES:
        return op.inputs[0].shape == op.output.shape
    return op.type != "RESHAPE" and is_identity(op)


def _padded(op: Op) -> Tensor | None:
    """What the op pads. Joining a tensor to constant zeros counts as padding it."""
    if op.type in ("PAD", "PADV2"):
        return op.inputs[0]
    if op.type == "CONCATENATION" and len(op.inputs) == 2 and op.activation == "NONE":
        for part, other in (op.inputs, op.inputs[::-1]):
            if other.is_constant and view.is_zero(other):
                return part
    return None


def _pads_only_at_end(op: Op, padded: Tensor) -> bool:
    if op.type == "CONCATENATION":
        return op.inputs[0] is padded
    return op.output.rank == 4 and not any((op["paddings"].ints() or [1])[::2])


def is_affine(op: Op) -> bool:
    """Whether the op scales or shifts by one number, or by one for each channel."""
    if op.type not in ("ADD", "MUL"):
        return False
    if op["left"] is op["right"]:
        return op.type == "ADD"
    constant = view.sole_constant(op)
    return constant is not None and view.is_row(constant.shape) and view.reads_as_float(constant)


def _scales(op: Op) -> bool:
    """The delegate turns the sum of a tensor with itself into a MUL by two."""
    return op.type == "MUL" or op["left"] is op["right"]


def _has_float_weights(op: Op) -> bool:
    if op.type not in _WEIGHTED or view.is_computed(op.weights) or view.is_integer_product(op):
        return False
    if op.type == "CONV_2D":
        return not _is_split_into_groups(op)
    return op.type != "BATCH_MATMUL" or op.weights.rank == 2


def _is_split_into_groups(op: Op) -> bool:
    """The kernel for grouped convolutions needs groups of a multiple of four channels."""
    count, _, _, depth = op.weights.shape
    groups = op.inputs[0].shape[3] // depth
    depthwise = depth == 1 and count == groups
    return groups > 1 and not depthwise and bool(depth % 4 or count // groups % 4)


def _keeps_rows(op: Op) -> bool:
    """Whether a FULLY_CONNECTED needs no reshape after its kernel."""
    return view.bhwc(op.inputs[0].shape)[:3] == view.bhwc(op.output.shape)[:3]


def _is_plain_sum(op: Op) -> bool:
    a, b = op.inputs
    computed = a is not b and view.is_computed(a) and view.is_computed(b)
    return computed and a.shape == b.shape and op.activation == "NONE"


def _reduces(op: Op) -> bool:
    if op.type == "AVERAGE_POOL_2D":
        window = op.options["filter_height"], op.options["filter_width"]
        return window == op.inputs[0].shape[1:3] and op.output.shape[1:3] == (1, 1)
    return op.type in _REDUCTIONS
