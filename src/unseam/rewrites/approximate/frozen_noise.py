import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.rewrites.lowering.blocks import require_modest
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite


@rewrite(
    "freeze-noise",
    Exactness.APPROXIMATE,
    on="RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
    clears="OP",
    opt_in="approximate",
    examples=[
        Example(
            "gpu",
            "ADD(f32[1, 8], RANDOM_STANDARD_NORMAL([1, 8], seed=7, out=f32[1, 8]))",
        )
    ],
)
def freeze_noise(op: Op, b: Builder, context: Context) -> Tensor:
    """Store one draw of a random op, and use it at every call.

        RANDOM_STANDARD_NORMAL([1,64])  ->  64 stored samples

    This suits speech and image generators, whose noise only adds texture. It does not suit a model
    that is called again to get a different answer.
    """
    shape = constant_ints(op["shape"], "shape")
    require(op.output.dtype is DType.FLOAT32 and op.output.size, "it is empty, or not float32")
    require_modest(op.output.size)
    require(op.graph not in context.callees, "a loop would get the same noise at each step")
    # Ops that share a seed, as unseeded ones do, must still get independent noise.
    seeds = [abs(op.options["seed"]), abs(op.options["seed2"]), op.position]
    rng = np.random.default_rng([*seeds, *op.output.name.encode()])
    draw = rng.random if op.type == "RANDOM_UNIFORM" else rng.standard_normal
    return b.constant(draw(shape, np.float32))
