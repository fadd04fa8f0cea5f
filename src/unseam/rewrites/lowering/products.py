"""Matrix products for targets whose only one is a plain FULLY_CONNECTED."""

import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.lowering.movement import flipped
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.lowering.blocks import require_one_scale, require_usable_type, zero_bias
from unseam.rewrites.rewrite import Context, Exactness, Example, produced_by, require, rewrite
from unseam.targets import Effect

_MOST_MATRICES = 64
_FLATTENERS = ("MEAN", *sorted(opset.RESHAPES))


@rewrite(
    "product-as-dense-layers",
    Exactness.ROUNDING,
    on="BATCH_MATMUL",
    clears="OP001 OP701 RANK403",
    examples=[
        Example("nnapi", "BATCH_MATMUL(f32[2, 3, 4], const(f32[4, 5]))"),
        Example("nnapi", "BATCH_MATMUL(f32[1, 3, 4, 2], f32[2, 1, 5, 4], adj_x=True, adj_y=True)"),
        Example("gpu-classic", "BATCH_MATMUL(f32[1, 3, 4], const(f32[1, 4, 5]))"),
        Example(
            "hexagon",
            "BATCH_MATMUL(i8[2, 8, 16](0.01, 1), i8[2, 16, 8](0.01, -3), out=i8[2, 8, 8](0.1, 5))",
        ),
    ],
)
def product_as_dense_layers(op: Op, b: Builder, context: Context) -> Tensor:
    """Multiply each pair of matrices with a FULLY_CONNECTED, the right one as its weights.

        BATCH_MATMUL(a[2,m,k], b[2,k,n])  ->  CONCATENATION(FULLY_CONNECTED(a[i], b[i]ᵀ), ...)

    One right-hand matrix for the whole batch needs just one layer. In attention the weights are
    computed at run time, which NNAPI allows but some of its drivers refuse.
    """
    left, right, y = *op.inputs, op.output
    alike = left.dtype is right.dtype is y.dtype
    require(alike and y.dtype in (DType.FLOAT32, DType.INT8), "it is neither float32 nor int8")
    require(y.size and left.size, "it is empty")
    require_one_scale(left, right)
    batch, shared = y.shape[:-2], math.prod(right.shape[:-2]) == 1
    require(shared or math.prod(batch) <= _MOST_MATRICES, "it has too many matrices")
    left = flipped(b, left) if op.options["adj_x"] else left
    right = right if op.options["adj_y"] else flipped(b, right)
    depth = left.shape[-1]
    bias = zero_bias(b, left, right, y.shape[-1])

    def matrices(x: Tensor) -> list[Tensor]:
        """The matrix that `x` gives to each product of the batch."""
        count, height = math.prod(x.shape[:-2]), x.shape[-2]
        stacked = b.reshape(x, (-1, depth))
        parts = [b.narrow(stacked, 0, at * height, height) for at in range(count)]
        return [
            parts[at] for at in np.broadcast_to(np.arange(count).reshape(x.shape[:-2]), batch).flat
        ]

    def product(rows: Tensor, weights: Tensor) -> Tensor:
        out = y.like((rows.shape[0], y.shape[-1]))
        return b.op("FULLY_CONNECTED", rows, weights, bias, out=out)

    if shared:
        whole = product(b.reshape(left, (-1, depth)), b.reshape(right, (-1, depth)))
    else:
        parts = list(map(product, matrices(left), matrices(right)))
        taken = any(not target.findings(b.ops[-1]) for target in context.targets)
        require(taken, "the layers would be refused too")  # found out before each is rewritten
        whole = b.concat(parts, 0)
    return b.reshape(whole, y.shape)


@rewrite(
    "plain-dense-layer",
    Exactness.ROUNDING,
    on="FULLY_CONNECTED",
    clears="ATTR001 VER001 CONST050",
    order=45,
    exact_if=lambda op: op.bias is not None,
    examples=[
        Example("nnapi-29", "FULLY_CONNECTED(f32[1, 3, 4], const(f32[2, 4]), keep_num_dims=True)"),
        Example(
            "hexagon",
            "FULLY_CONNECTED(i8[1, 3, 4](0.02), const(i8[2, 4](0.01)), None, keep_num_dims=True,"
            " out=i8[1, 3, 2](0.05))",
        ),
    ],
)
def plain_dense_layer(op: Op, b: Builder, context: Context) -> Tensor:
    """Give a FULLY_CONNECTED its oldest form: with a bias, and with a matrix as its result.

    FULLY_CONNECTED(x[1,n,k], w, keep_num_dims)  ->  RESHAPE(FULLY_CONNECTED(x, w, zeros))
    """
    x, weights, y = *op.inputs[:2], op.output
    require(op.options["keep_num_dims"] or len(op.inputs) < 3, "it has that form already")
    require(len(op.outputs) == 1 and y.size, "it is shuffled or empty")
    require_usable_type(op, context)
    units = y.shape[-1]
    bias = op.bias or zero_bias(b, x, weights, units)
    options = op.options | {"keep_num_dims": False}
    out = y.like((y.size // units, units))
    return b.reshape(b.op(op.type, x, weights, bias, out=out, **options), y.shape)


@rewrite(
    "dense-flattens-its-input",
    Exactness.ROUNDING,
    on="FULLY_CONNECTED",
    dynamic=True,
    exact_if=lambda op: produced_by(op.inputs[0], *_FLATTENERS).type != "MEAN",
    examples=[
        Example(
            "coreml",
            "FULLY_CONNECTED(RESHAPE(RELU(f32[1, 1, 1, 8]), [1, 8]), const(f32[3, 8]), None)",
        ),
        Example("coreml", "FULLY_CONNECTED(MEAN(f32[1, 4, 4, 8], [1, 2]), const(f32[3, 8]), None)"),
    ],
)
@any_size
def dense_flattens_its_input(op: Op, b: Builder, context: Context) -> Tensor:
    """Let a FULLY_CONNECTED drop the axes of its input, where the op that does so is refused.

    FULLY_CONNECTED(RESHAPE(x[1,1,1,k], [1,k]), w)  ->  FULLY_CONNECTED(x, w)
    """
    rows = op.data
    before = produced_by(rows, *_FLATTENERS)
    refused = any(finding.effect is Effect.REFUSED for finding in context.findings(before))
    require(refused, "the op before it is taken")
    require(op.output.rank == 2 and len(op.outputs) == 1, "its result is not a matrix")
    x = before.inputs[0]
    require(x.rank == 4, "it does not follow an image")
    if before.type == "MEAN":
        require(not before.options["keep_dims"], "the MEAN drops no axes")
        require(before["axis"].is_constant, "the MEAN's axes are computed at run time")
        x = b.again(before, *before.inputs, keep_dims=True)
    require(x.shape[-1] == op.weights.shape[-1], "its rows are not the channels")
    options = op.options | {"keep_num_dims": False}
    return b.op(op.type, x, *op.inputs[1:], out=op.output.like(), **options)
