"""Intel's NPU, through LiteRT's OpenVINO compiler plugin (`litert/vendors/intel_openvino`).

The plugin chooses by op type, and looks at almost nothing else. OpenVINO compiles the partitions
afterwards, and can still reject one. A variable tensor, sparse weights or an input of rank 6 make
the whole model fail.
"""

from collections.abc import Iterator

from unseam.ir import Op
from unseam.ir.opset import COMPARISONS, names
from unseam.targets import common, float16
from unseam.targets.npu_plugin import plugin_target
from unseam.targets.rule import Effect, Example, own_checks, rule

_SUPPORTED = COMPARISONS | names(
    """ABS ADD ARG_MAX AVERAGE_POOL_2D BATCH_MATMUL BROADCAST_TO CAST CONCATENATION CONV_2D CONV_3D
    COS CUMSUM DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV EMBEDDING_LOOKUP EXP EXPAND_DIMS
    FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU
    LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL
    ONE_HOT PACK PAD PADV2 POW PRELU QUANTIZE RANGE REDUCE_ALL REDUCE_ANY REDUCE_MAX RELU
    RELU_0_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RSQRT SELECT SELECT_V2
    SIGN SIN SLICE SOFTMAX SPLIT SQRT SQUARE SQUARED_DIFFERENCE STABLEHLO_COMPOSITE STRIDED_SLICE
    SUB SUM TANH TILE TOPK_V2 TRANSPOSE TRANSPOSE_CONV UNPACK"""
)


@rule(
    "RANK950",
    "input of too high a rank",
    Effect.FAILS,
    example=Example("intel-npu", "RELU(f32[2, 2, 2, 2, 2])", "RELU(f32[2, 2, 2, 2, 2, 2])"),
)
def input_rank(op: Op, *, limit: int) -> Iterator[str]:
    """The plugin gives up on a model with an input of this rank. Inner tensors may have it.

    The same elements can be given in fewer dimensions.
    """
    for tensor in op.inputs:
        if tensor.rank > limit and op.graph and tensor in op.graph.inputs:
            yield f"an input of the graph has rank {tensor.rank}, limit {limit}"


@rule(
    "LOAD950",
    "op unknown to the NPU compiler",
    Effect.FAILS,
    example=Example(
        "intel-npu", "MUL(i32[4], i32[4])", "STABLEHLO_SHIFT_LEFT(i32[4], i32[4], out=i32[4])"
    ),
)
def unknown_op(op: Op) -> Iterator[str]:
    """LiteRT's NPU compiler has its own list of op codes, and reads no model with a later one."""
    yield "the NPU compiler does not know this op's code"


TARGET = plugin_target(
    "intel-npu",
    title="Intel's NPU (LiteRT's OpenVINO plugin)",
    upstream="LiteRT 2.4",
    maker="Intel",
    checks=[
        common.unsupported_op.on(unless=" ".join(_SUPPORTED) + " CUSTOM", supported=_SUPPORTED),
        common.constant_operand.on("TOPK_V2", inputs={1: "number of results"}),
        unknown_op.on("STABLEHLO_CASE STABLEHLO_CBRT STABLEHLO_SHIFT_LEFT"),
        input_rank.on(limit=5),
        *float16.checks(),  # OpenVINO's manual: the NPU computes in float16
        *own_checks(__name__),
    ],
    fuses=lambda op: op.options["name"] == "odml.rms_norm",
)
