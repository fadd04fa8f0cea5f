from unseam.ir import Builder, DType, Tensor
from unseam.rewrites.flex.node import Node, flex_rewrite, index_operand
from unseam.rewrites.rewrite import Exactness, Example, require

_BUILTINS = {
    "Multinomial": "MULTINOMIAL",
    "RandomStandardNormal": "RANDOM_STANDARD_NORMAL",
    "RandomUniform": "RANDOM_UNIFORM",
}


@flex_rewrite(
    "flex-random",
    Exactness.ROUNDING,
    on=_BUILTINS,
    dynamic=True,
    examples=[
        Example(
            "gpu",
            """
            noise = CUSTOM([1, 8], code='FlexRandomUniform', out=f32[1, 8], options={'seed': 7})
            TANH(ADD(f32[1, 8], noise))
            """,
            whole=False,
        )
    ],
)
def flex_random(node: Node, b: Builder) -> Tensor:
    """Use LiteRT's own op to draw random numbers.

        FlexMultinomial(logits, 1)  ->  MULTINOMIAL(logits, 1)

    It has TensorFlow's generator, and keeps the seeds. A seed gives the same numbers, except in a
    MULTINOMIAL's rows after the first. No accelerator takes it, but the app no longer needs Flex.
    """
    *logits, size = node.inputs
    (y,) = node.outputs
    is_choice = node.name == "Multinomial"
    require(len(logits) == is_choice, "it has the wrong operands")
    require((logits[0] if logits else y).dtype is DType.FLOAT32, "it is not in float32")
    if (known := size.ints()) is not None and node.is_static:
        y = Tensor("", y.dtype, (logits[0].shape[0], *known) if is_choice else tuple(known))
    seeds = {name: node.attributes.get(name, 0) for name in ("seed", "seed2")}
    require(all(type(each) is int for each in seeds.values()), "its seeds are malformed")
    return b.op(_BUILTINS[node.name], *logits, index_operand(b, size), out=y, **seeds)
