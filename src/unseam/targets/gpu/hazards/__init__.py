"""Graphs that the GPU accelerator accepts and computes wrongly, with no error."""

from unseam.ir.opset import names
from unseam.targets.gpu.hazards import buffers, elementwise, fusions, layers, movement, overflow
from unseam.targets.gpu.kinds import BINARY, PADS, SELECTS, SUPPORTED

CHECKS = [
    elementwise.misaligned_constant.on(BINARY),
    elementwise.constant_with_batch.on(BINARY),
    elementwise.quantised_broadcast.on(BINARY),
    elementwise.swapped_integers.on(BINARY - elementwise.COMMUTATIVE),
    elementwise.integer_activation.on("ADD DIV MUL SUB"),
    elementwise.power.on("POW"),
    elementwise.leaky_slope.on("LEAKY_RELU"),
    elementwise.misaligned_condition.on("SELECT_V2"),
    elementwise.misread_scale.on("ABS ADD CAST DIV MUL REDUCE_PROD SUB SUM"),
    elementwise.large_scalar.on(BINARY),
    movement.batched_gather.on("GATHER"),
    movement.tied_maxima.on("ARG_MAX"),
    movement.padded_rank_3.on(PADS),
    movement.padded_batch.on(PADS),
    movement.misplaced_axis.on("CUMSUM DYNAMIC_UPDATE_SLICE SOFTMAX"),
    movement.ragged_channels.on("ARG_MAX REVERSE_V2 TOPK_V2"),
    movement.padded_integers.on("PAD PADV2"),
    movement.one_hot_indexes.on("ONE_HOT"),
    movement.unloaded_constant.on(BINARY | SELECTS | names("PACK STRIDED_SLICE")),
    movement.regrouped_bits.on("BITCAST"),
    movement.lone_concatenation.on("CONCATENATION"),
    movement.ignored_option.on("CUMSUM", exclusive=False, reverse=False),
    movement.ignored_option.on("TRANSPOSE_CONV", fused_activation_function="NONE"),
    layers.pointwise_convolution.on("CONV_2D"),
    layers.sparse_float16.on(SUPPORTED - {"DEQUANTIZE"}),
    layers.implied_reshape.on("FULLY_CONNECTED"),
    layers.computed_weights.on("CONV_2D FULLY_CONNECTED"),
    layers.shared_table_scale.on("EMBEDDING_LOOKUP"),
    layers.transposed_padding.on("TRANSPOSE_CONV"),
    layers.pointwise_multiplier.on("DEPTHWISE_CONV_2D"),
    layers.poisoned_channels.on(
        "BATCH_MATMUL CONV_2D FULLY_CONNECTED MEAN REDUCE_PROD SUM TRANSPOSE_CONV"
    ),
    layers.ragged_gates.on("LSTM"),
    fusions.infinite_padding.on("PADV2"),
    overflow.overflowing_sum.on("SUM"),
    fusions.lost_result.on(SUPPORTED),
    fusions.merged_padding.on("CONCATENATION PAD PADV2"),
    fusions.unwritten_part.on(BINARY),
    fusions.merged_factor.on("ADD MUL"),
    buffers.oversized_buffer.on(SUPPORTED),
    buffers.repeated_output.on(SUPPORTED),
]
