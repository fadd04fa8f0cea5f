"""Inputs and outputs that no op on a target can read or write."""

import math

from unseam.ir import Builder, DType, Graph, Model, Op, Tensor
from unseam.ir.ranges import value_range, within
from unseam.ir.steps import before_steps
from unseam.lowering.axes import RANK
from unseam.rewrites.rewrite import MODEST_INPUT, Context, Exactness, Example, model_rewrite
from unseam.targets import Effect

_NARROWER = {DType.INT64: DType.INT32, DType.FLOAT64: DType.FLOAT32}


@model_rewrite(
    "narrow-interface",
    Exactness.ROUNDING,
    clears="TYPE RANK001 RANK950",
    opt_in="io",
    order=80,
    examples=[
        Example("gpu", "GATHER(const(f32[9, 4]), i64[1, 3])"),
        Example("gpu", "ARG_MAX(f32[1, 4, 4, 8], 3, output_type=i64)"),
        Example("gpu", "TANH(CAST(f64[1, 2, 3, 4], out_data_type=f32))"),
        Example("gpu", "TANH(f32[1, 2, 3, 4, 8])"),
    ],
)
def narrow_interface(model: Model, context: Context) -> list[str]:
    """Give an input or output a type and a rank that the target has.

        ids: int64[1,32]  ->  int32[1,32]
        video: float32[1,3,4,32,32]  ->  float32[3,4,32,32]

    float64 becomes float32, and leading axes merge until four are left. Names, order and the order
    of the elements stay, so the app changes only how it declares the buffer. A float64 input
    stays if its last digits can decide a step, such as FLOOR or a comparison.
    """
    called = {graph for op in model.ops() for graph in op.subgraphs}
    changes: list[str] = []
    before_step = before_steps(model)
    for graph in model.entry_graphs:
        if graph in called:
            continue
        for old in dict.fromkeys(graph.inputs + graph.outputs):
            if old in before_step and _uses_all_digits(old):
                continue
            if new := _acceptable_form(old, context):
                changes.append(_describe(old, new, old in graph.inputs))
                _replace(graph, old, new)
                for signature in (s for s in model.signatures if s.graph is graph):
                    signature.inputs = [(k, new if t is old else t) for k, t in signature.inputs]
                    signature.outputs = [(k, new if t is old else t) for k, t in signature.outputs]
    return changes


def _uses_all_digits(tensor: Tensor) -> bool:
    narrowed = (op.type == "CAST" and op.output.dtype is DType.FLOAT32 for op in tensor.consumers)
    return tensor.dtype is DType.FLOAT64 and tensor.producer is None and not all(narrowed)


def _acceptable_form(tensor: Tensor, context: Context) -> Tensor | None:
    """The tensor with only those changes that remove a finding, if its ops have any."""
    users = [op for op in (tensor.producer, *tensor.consumers) if op]
    scales = tensor.quantization
    if not tensor.size or (scales and not scales.per_tensor):
        return None
    if not any(map(context.findings, users)):
        return None
    merged = (math.prod(tensor.shape[: 1 - RANK]), *tensor.shape[1 - RANK :])
    dtypes = [tensor.dtype, tensor.dtype if scales else _NARROWER.get(tensor.dtype, tensor.dtype)]
    shapes = [
        tensor.shape,
        merged if tensor.rank > RANK and not tensor.is_dynamic else tensor.shape,
    ]
    signature = tensor.signature if tensor.is_dynamic else None
    forms = [Tensor(tensor.name, t, shape, scales, signature) for t in dtypes for shape in shapes]
    best = min(forms, key=lambda form: _objections(form, context))
    return None if best is forms[0] else best


def _objections(tensor: Tensor, context: Context) -> int:
    """How much the targets find wrong with copying such a tensor, or fatal in converting it."""
    b = Builder()
    b.op("RESHAPE", tensor.like(), [tensor.size])
    b.cast(tensor.like(), DType.INT32)
    copying, *converting = map(context.findings, b.ops)
    return len(copying) + sum(f.effect is Effect.BREAKS for found in converting for f in found)


def _describe(old: Tensor, new: Tensor, is_input: bool) -> str:
    change = f"{new.dtype}{list(new.shape)}, not {old.dtype}{list(old.shape)}"
    narrowed = old.dtype is DType.INT64 and new.dtype is DType.INT32
    caution = ""
    if narrowed and not within(value_range(old), DType.INT32.limits):
        caution = (
            f"; keep it below {MODEST_INPUT:,} in size" if is_input else "; its values must fit"
        )
    return f"{'input' if is_input else 'output'} {old.name} is {change}{caution}"


def _replace(graph: Graph, old: Tensor, new: Tensor) -> None:
    """Put `new` at the edge of the graph, and convert between it and what the ops expect."""
    inner, b = old.like(name=f"{old.name}/inner"), Builder()
    users = dict.fromkeys(op for op in (old.producer, *old.consumers) if op)
    is_input = old in graph.inputs
    # The rank changes in the narrow type, so that only the cast is left with the wide one.
    if is_input:
        b.cast(b.reshape(new, old.shape), old.dtype)
    else:
        b.reshape(b.cast(inner, new.dtype), new.shape)
    b.ops[-1].outputs = (inner if is_input else new,)
    for op in users:
        inputs, outputs = ([inner if t is old else t for t in s] for s in (op.inputs, op.outputs))
        graph.rewire(op, inputs, outputs)
    first: Op | None = graph.ops[0] if is_input else None
    for op in b.ops:
        op.origins = next(iter(users)).origins
        graph.insert(op, first)
    graph.inputs = [new if tensor is old else tensor for tensor in graph.inputs]
    graph.outputs = [new if tensor is old else tensor for tensor in graph.outputs]
