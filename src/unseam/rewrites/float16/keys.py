import numpy as np

from unseam.compare.error import MASK
from unseam.ir import Builder, Model, Op, Tensor, opset
from unseam.ir.patterns import beside_scalar, is_real, made_by, scalar, sole_reader
from unseam.ir.values import stored_source
from unseam.lowering.norms import centred
from unseam.lowering.terms import Term
from unseam.rewrites.editor import Editor
from unseam.rewrites.fusion.affine import CHAIN_LIMIT, is_move, is_static, moved_again
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite

_NAME = "centre-keys"
_COARSE = 256  # from here on float16 has steps of a quarter, which move a weight by 28%
_OFFSET_KEYS = """
x = f32[8, 16]
k = FULLY_CONNECTED(x, const(f32[16, 16]), const(f32[16], 300.0))
SOFTMAX(BATCH_MATMUL(RESHAPE(x, [1, 1, 8, 16]), RESHAPE(k, [1, 1, 8, 16]), adj_y=True))
"""


@model_rewrite(
    _NAME,
    Exactness.ROUNDING,
    on="BATCH_MATMUL",
    clears="HALF008",
    order=45,
    examples=[Example("gpu", _OFFSET_KEYS)],
)
def centre_keys(model: Model, context: Context) -> list[str]:
    """Take the mean off attention's keys, where the scores are too large for float16 to tell apart.

        SOFTMAX(q @ FULLY_CONNECTED(x, w, b))  ->  SOFTMAX(q @ FULLY_CONNECTED(x - MEAN(x), w))

    What all keys have in common adds the same to each score of a row, and SOFTMAX ignores that. So
    training leaves it free to grow. This is done where scores past 256 are measured, on samples or
    on drawn inputs. If the keys do not come straight from a layer, they are centred themselves.
    """
    count = 0
    for graph in model.entry_graphs if context.extents else ():
        editor = Editor(graph)
        for op in (op for op in graph.ops if op.type == "BATCH_MATMUL"):
            b, extent = Builder(), context.extents.get(op.output)
            if extent and extent.peak * _weight(op) > _COARSE and (keys := _centred_keys(b, op)):
                editor.replace(op, b.ops, [b.again(op, op["left"], keys)], _NAME)
                del context.extents[op.output]
                count += 1
        editor.commit()
    return [f"The keys of {count} attention layer{'s' * (count > 1)} are centred."] * bool(count)


def _weight(product: Op) -> float:
    """By which its result is multiplied ahead of a SOFTMAX; 0 if a shift of a row would show."""
    x, weight = product.output, 1.0
    for _ in range(CHAIN_LIMIT):
        op = sole_reader(x)
        if op is None or op.activation != "NONE" or op.output.shape[-1:] != x.shape[-1:]:
            break
        if op.type == "SOFTMAX":
            return weight * abs(float(op.options["beta"]))
        if op.type in ("DIV", "MUL") and (found := beside_scalar(op)) and found[1]:
            weight *= abs(found[1]) ** (1 if op.type == "MUL" else -1)
        elif op.type in opset.SELECTS:
            if not any((scalar(other) or 0) <= MASK for other in op.inputs[1:]):
                break
        elif op.type not in opset.RESHAPES | {"ADD", "SUB"}:
            break
        x = op.output
    return 0.0


def _centred_keys(b: Builder, product: Op) -> Tensor | None:
    """None if they cannot be centred, or have been."""
    keys = product["right"]
    axis, chain = keys.rank - 1 - product.options["adj_y"], list[Op]()
    if stored_source(keys) or not (is_real(keys) and is_static(product)):
        return None
    source = keys
    while (op := source.producer) and is_move(op) and sole_reader(source):
        source, chain = op.data, [op, *chain]
    layer = source.producer if sole_reader(source) else None
    if layer and _is_plain_layer(layer) and _keeps_channels(layer, chain, axis):
        if _is_centred(x := layer.data):
            return None
        x = centred(Term(b, x), range(x.rank - 1)).tensor
        return moved_again(b, b.again(layer, *layer.inputs_with(data=x, bias=None)), chain)
    return None if _is_centred(keys) else centred(Term(b, keys), [axis]).tensor


def _is_plain_layer(op: Op) -> bool:
    if op.type != "FULLY_CONNECTED" or op.activation != "NONE" or not is_static(op):
        return False
    has_rows = op.data.rank > 1 and op.data.shape[-1] == op.weights.shape[-1]
    return has_rows and is_real(op.data) and is_real(op.weights)


def _keeps_channels(layer: Op, chain: list[Op], axis: int) -> bool:
    """Whether each key has the layer's channels in the same places."""
    channels = np.broadcast_to(np.arange(layer.output.shape[-1]), layer.output.shape)
    for op in chain:
        order = op["permutation"].ints() if op.type == "TRANSPOSE" else None
        channels = channels.transpose(order) if order else channels.reshape(op.output.shape)
    return not np.ptp(channels, axis).any()


def _is_centred(x: Tensor) -> bool:
    difference = made_by(x, "SUB")
    return difference is not None and made_by(difference["right"], "MEAN") is not None
