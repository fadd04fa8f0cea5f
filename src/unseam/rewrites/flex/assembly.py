"""From the draft of a lowering to ops that LiteRT's kernels run and that fit the graph.

A lowering is drafted at whatever rank reads best, with shapes inferred as if all were static.
"""

from collections.abc import Sequence
from contextlib import suppress

from unseam.compare.inputs import draw_inputs
from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.copying import extract
from unseam.ir.shapes import is_sized
from unseam.lowering.axes import RANK
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import Context, NotApplicable, require

_RANK_RULE = "RANK001"
_MAX_FOLDED_BYTES = 2**20
_NEVER_FOLDED = opset.RANDOM | {"DEQUANTIZE"}


def assemble(
    op: Op, draft: Builder, results: Sequence[Tensor], b: Builder, context: Context
) -> list[Tensor]:
    """Move the draft that replaces `op` into `b`, and return the tensors for the op's outputs."""
    require(
        len(results) == len(op.outputs), f"it has {len(op.outputs)} outputs, not {len(results)}"
    )
    static = all(map(is_sized, op.inputs))
    computed, renamed = _without_constant_ops(draft.ops, results, context)
    for drafted in computed:
        step = drafted.copy((renamed.get(t, t) for t in drafted.inputs), drafted.outputs)
        _mark_unknown_sizes(step)
        renamed.update(zip(step.outputs, _at_low_rank(step, b, context), strict=True))
    final = [renamed.get(tensor, tensor) for tensor in results]
    return [_as_declared(new, old, static, b) for new, old in zip(final, op.outputs, strict=True)]


def require_kernels(b: Builder, results: Sequence[Tensor], context: Context) -> None:
    """Put the ops to LiteRT. An op is often custom just because no builtin takes its type."""
    model = extract(b.ops, results)
    run = context.litert.run(model, [draw_inputs(model.graphs[0], 1)], "builtin")
    require(not run.failure, f"LiteRT's own kernels do not run its builtin form: {run.failure}")


def is_ordinary(b: Builder, data: Sequence[Tensor]) -> bool:
    """Whether LiteRT is sure to have the kernels: for float32 data, up to rank 4."""
    return all(tensor.dtype is DType.FLOAT32 for tensor in data) and not any(map(_is_tall, b.ops))


def _without_constant_ops(
    ops: list[Op], results: Sequence[Tensor], context: Context
) -> tuple[list[Op], dict[Tensor, Tensor]]:
    """The ops that depend on an input, and as constants what they need of the others.

    Folding a long formula op by op would not pay at every step, so it would stop half-way.
    """
    constant: dict[Op | None, None] = {}
    for op in ops:
        if op.type not in _NEVER_FOLDED and all(
            t.is_constant or t.producer in constant for t in op.inputs
        ):
            constant[op] = None
    rest = [op for op in ops if op not in constant]
    read = dict.fromkeys([*(tensor for op in rest for tensor in op.inputs), *results])
    needed = [tensor for tensor in read if tensor.producer in constant]
    if not needed or not all(0 < tensor.nbytes <= _MAX_FOLDED_BYTES for tensor in needed):
        return ops, {}
    run = context.litert.run(extract([op for op in ops if op in constant], needed), [[]], "builtin")
    require(not run.failure, f"LiteRT's own kernels do not run its builtin form: {run.failure}")
    pairs = zip(needed, run.outputs[0], strict=True)
    return rest, {old: Tensor.constant(value, old.dtype, old.quantization) for old, value in pairs}


def _is_tall(op: Op) -> bool:
    return op.type != "RESHAPE" and any(tensor.rank > RANK for tensor in op.tensors)


def _mark_unknown_sizes(op: Op) -> None:
    """Or later rewrites would trust shapes that were inferred from placeholders."""
    if not all(map(is_sized, op.inputs)):
        ranked = all(tensor.is_dynamic or is_sized(tensor) for tensor in op.inputs)
        for tensor in op.outputs:
            tensor.shape = tuple(max(size, 1) for size in tensor.shape) if ranked else ()
            tensor.signature = (-1,) * tensor.rank or None
            tensor.residue = {"has_rank": ranked}


def _at_low_rank(op: Op, b: Builder, context: Context) -> Sequence[Tensor]:
    if _is_tall(op) and all(map(is_sized, op.tensors)):
        for rewrite in all_rewrites():
            lowers_rank = rewrite.names(_RANK_RULE) and not (rewrite.whole_model or rewrite.opt_in)
            if lowers_rank and rewrite.knows(op):
                with suppress(NotApplicable):
                    trial = Builder()
                    built = rewrite.function(op, trial, context)
                    b.ops += trial.ops
                    return [built] if isinstance(built, Tensor) else list(built)
    return b.add(op)


def _as_declared(new: Tensor, declared: Tensor, static: bool, b: Builder) -> Tensor:
    """A result with the placeholder shape of its output, unless it has a real one to offer."""
    if new.shape == declared.shape or (static and is_sized(declared)):
        return new
    if static and is_sized(new) and declared.is_dynamic:
        return new
    if new.producer in b.ops:
        new.shape, new.signature, new.residue = declared.shape, declared.signature, declared.residue
        return new
    shape = new.shape if is_sized(new) else b.op("SHAPE", new, out_type=DType.INT32)
    return b.op("RESHAPE", new, shape, out=declared.like())
