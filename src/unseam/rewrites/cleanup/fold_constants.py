import math
from contextlib import suppress

from unseam.ir import ABSENT, Builder, Op, Tensor
from unseam.ir.copying import extract, free_tensors
from unseam.ir.shapes import output_shapes
from unseam.ir.validate import OPERAND_ERRORS
from unseam.ir.values import is_weight_unpacking, stored_source
from unseam.rewrites.editor import is_pure
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

# How many bytes larger than its operands a folded constant may be.
_GROWTH_FOR_SPEED = 2**16
_GROWTH_FOR_PLACEMENT = 2**26
_GROWTH_IN_ALL = 2**29
_MOST_UNPACKING = 256  # times the bytes that the file stores, which bounds sparse weights


@rewrite(
    "fold-constants",
    Exactness.EXACT,
    on=None,
    clears="HAZ107 HAZ201",
    always=True,
    dynamic=True,
    order=0,
    enables=lambda op: not is_weight_unpacking(op),
    examples=[
        Example("gpu", "ADD(f32[1, 2, 3, 4], BROADCAST_TO(const(f32[4]), [1, 2, 3, 4]))"),
        Example("gpu", "MUL(f32[1, 2, 3, 4], FILL([1, 2, 3, 4], 0.5))"),
    ],
)
def fold_constants(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Store the result of an op whose operands are all constant.

        op(constants)  ->  constant

    LiteRT's own kernel computes it, so the bits are the ones that LiteRT would have produced.
    Compressed weights are unpacked only if they are few, and a target refuses them.
    """
    is_large = is_weight_unpacking(op) and _growth(op) > _GROWTH_FOR_SPEED
    require(not is_large, "the weights are smaller as they are")
    return _folded(op, b, context)


@rewrite(
    "unpack-weights",
    Exactness.EXACT,
    on="DENSIFY DEQUANTIZE",
    clears="HAZ107 HAZ201",
    always=True,
    dynamic=True,
    order=1,
    examples=[Example("gpu", "ADD(f32[256, 128], DEQUANTIZE(const(i8[256, 128](0.1))))")],
)
def unpack_weights(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Store compressed weights in full, where a target takes them in no smaller form.

        DEQUANTIZE(int8 weights)  ->  float32 weights

    The file grows, so `--max-growth` limits this. Integers are not unpacked for a CPU's speed.
    """
    require(is_weight_unpacking(op) and _growth(op) > _GROWTH_FOR_SPEED, "it is no large weight")
    if op.type == "DEQUANTIZE" and op.inputs[0].quantization:
        found = ((target, each) for target in context.targets for each in target.findings(op))
        is_needed = any(not (target.on_cpu and each.effect.is_refusal) for target, each in found)
        require(is_needed, "the weights are smaller as they are")
    return _folded(op, b, context)


def _growth(op: Op) -> int:
    return _result_bytes(op) - _stored_bytes(op)


def _stored_bytes(op: Op) -> int:
    return sum(len((stored_source(tensor) or tensor).data or b"") for tensor in op.inputs)


def _folded(op: Op, b: Builder, context: Context) -> list[Tensor]:
    require(all(map(_is_known, op.inputs)), "an operand is computed at run time")
    require(op.outputs and is_pure(op) and not op.subgraphs, "it does more than compute")
    require(all(tensor.dtype.bits for tensor in op.outputs), "its result cannot be stored")
    # XNNPACK, the CPU's default, takes that for weights to unpack, and never writes the output.
    readers = (reader for y in op.outputs for reader in y.consumers if reader.type == "DEQUANTIZE")
    handed_out = any(each.graph and each.output in each.graph.outputs for each in readers)
    require(not handed_out, "an output would be a DEQUANTIZE of a constant")
    troubled, growth = bool(context.findings(op)), _growth(op)
    if is_weight_unpacking(op):
        require(troubled, "the weights are smaller as they are")
        limit = max(_GROWTH_FOR_PLACEMENT, _MOST_UNPACKING * _stored_bytes(op))
    else:
        limit = _GROWTH_FOR_PLACEMENT if troubled else _GROWTH_FOR_SPEED
    require(growth <= limit, f"the file would grow by {growth:,} bytes")
    if growth > _GROWTH_FOR_SPEED and not is_weight_unpacking(op):
        _count_growth(op, growth, context)
    unpacking = dict.fromkeys(tensor.producer for tensor in op.inputs if tensor.producer)
    ops = [*unpacking, op]
    require(not free_tensors(ops), "an operand is computed at run time")
    run = context.litert.run(extract(ops, op.outputs), [[]], "builtin")
    values = need(run.outputs[0] if run.outputs else None, f"LiteRT cannot run it: {run.failure}")
    require(all(value.size for value in values), "an empty tensor cannot be stored")
    return [b.constant(v, t.dtype, t.quantization) for v, t in zip(values, op.outputs, strict=True)]


def _result_bytes(op: Op) -> int:
    """A kernel goes by its operands, whatever shape the file declares for the result."""
    declared = sum(tensor.nbytes for tensor in op.outputs)
    with suppress(*OPERAND_ERRORS):
        elements = sum(map(math.prod, output_shapes(op)))
        return max(declared, elements * op.outputs[0].dtype.bits // 8)
    return declared


def _count_growth(op: Op, growth: int, context: Context) -> None:
    site = op.origins, op.type, growth  # so that another attempt at the same op counts once
    total = sum(context.growth.values()) + growth * (site not in context.growth)
    require(total <= _GROWTH_IN_ALL, f"folding would add over {_GROWTH_IN_ALL:,} bytes in all")
    context.growth[site] = growth


def _is_known(tensor: Tensor) -> bool:
    return tensor is ABSENT or stored_source(tensor) is not None or tensor.value is not None
