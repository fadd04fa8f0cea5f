"""Scaled dot-product attention, the one composite that XNNPACK builds from ops of its own."""

from collections.abc import Iterator

from unseam.ir import Op
from unseam.ir.custom_options import flexbuffer_map
from unseam.targets.rule import Effect, Example, rule

ATTENTION = "odml.scaled_dot_product_attention"

_FLOAT32_BYTES = 4
_EXAMPLE = """
def attend(q={q}, k={k}, v={v}):
    q, k, v = TRANSPOSE(q, [0, 2, 1, 3]), TRANSPOSE(k, [0, 2, 3, 1]), TRANSPOSE(v, [0, 2, 1, 3])
    weights = SOFTMAX(MUL(BATCH_MATMUL(q, k), {scale}), beta=1.0)
    return TRANSPOSE(BATCH_MATMUL(weights, v), [0, 2, 1, 3])
STABLEHLO_COMPOSITE(
    {q}, {k}, {v}, out={y},
    name="{name}",
    decomposition_subgraph_index=attend, composite_attributes={{"scale": {scale}}},
)"""


def example(
    name: str = ATTENTION,
    batch: int = 1,
    query_heads: int = 2,
    key_heads: int = 2,
    value_size: int = 4,
    scale: float = 0.5,
) -> str:
    """The text of an attention composite of three queries and five keys."""
    q, k = f"f32[{batch}, 3, {query_heads}, 4]", f"f32[{batch}, 5, {key_heads}, 4]"
    v = f"f32[{batch}, 5, {key_heads}, {value_size}]"
    y = f"f32[{batch}, 3, {max(query_heads, key_heads)}, {value_size}]"
    return _EXAMPLE.format(q=q, k=k, v=v, y=y, name=name, scale=scale).strip()


def is_attention(op: Op) -> bool:
    """Whether a composite or custom op has attention's name."""
    return ATTENTION in (op.custom_code, op.options.get("name"))


@rule(
    "LOAD202",
    "layout of attention",
    Effect.BREAKS,
    example=Example("xnnpack", example(), example(query_heads=1)),
)
def head_layout(op: Op) -> Iterator[str]:
    """XNNPACK accepts this attention op, then cannot build it, and the model does not load.

    It needs queries, keys and values as [batch, position, head, channel], and a whole number of
    query heads for each key head. Inlining the decomposition avoids both limits.
    """
    if not is_attention(op):
        return
    query, key, _ = operands = op.inputs[:3]
    if ranks := {tensor.rank for tensor in operands} - {4}:
        yield f"rank {min(ranks)}, where 4 is needed"
    elif query.shape[2] % key.shape[2]:
        yield f"{query.shape[2]} query heads for {key.shape[2]} key heads"


@rule(
    "HAZ205",
    "batched attention with one key head",
    Effect.HAZARD,
    on="CUSTOM STABLEHLO_COMPOSITE",
    example=Example("xnnpack", example(key_heads=1), example(key_heads=1, batch=2)),
)
def shared_key_batch(op: Op) -> Iterator[str]:
    """With a single key head, XNNPACK takes the batch size of attention to be 1.

    Each query then attends to the keys of the whole batch. Inline the decomposition.
    """
    if is_attention(op) and (key := op.inputs[1]).rank == 4 and key.shape[2] == 1 < key.shape[0]:
        yield f"one key head, with a batch of {key.shape[0]}"


@rule(
    "HAZ206",
    "attention attribute misread",
    Effect.HAZARD,
    on="CUSTOM STABLEHLO_COMPOSITE",
    example=Example("xnnpack", example(scale=0.25), example(scale=0.1)),
)
def misread_attribute(op: Op) -> Iterator[str]:
    """XNNPACK reads the `scale` and `logit_cap` of attention as float32, however they are stored.

    It takes half of a float64 for the whole, and ignores an integer. Python's FlexBuffer writer
    stores a float64 whenever float32 would round the value. Inline the decomposition.
    """
    if not is_attention(op):
        return
    from flatbuffers import flexbuffers

    stored = op.custom_options.data if op.custom_options else op.options.get("composite_attributes")
    if stored is None or not len(stored):
        return
    try:
        keys = flexbuffer_map(bytes(stored)).keys()
    except ValueError:
        return
    attributes = flexbuffers.GetRoot(bytes(stored)).AsMap
    for name in sorted(keys & {"scale", "logit_cap"}):
        value = attributes.Values[list(keys).index(name)]  # a search would need the keys sorted
        if value.IsInt or (value.IsFloat and attributes.ByteWidth != _FLOAT32_BYTES):
            yield f"{name} is not stored as a float32"
