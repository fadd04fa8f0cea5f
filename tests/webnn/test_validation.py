"""What the builder infers and what it refuses. No graph is compiled."""

import inspect
import re

import numpy as np
import pytest

from unseam import UnseamError, webnn
from unseam.webnn.limits import OPERATIONS

TYPES = {"f": "float32", "h": "float16", "i": "int32", "l": "int64", "b": "uint8", "q": "int4"}


def call(text, **extra):
    """A builder call, in which `f(2, 3)` is a float32 input. `TYPES` has the other letters."""
    builder, names = webnn.MLGraphBuilder(), iter(range(100))

    def maker(data_type):
        return lambda *shape: builder.input(f"x{next(names)}", shape, data_type)

    scope = {letter: maker(data_type) for letter, data_type in TYPES.items()}
    return eval(f"builder.{text[:-1]}, **extra)", scope | {"builder": builder, "extra": extra})


GRU = "f(5, 2, 3), f(1, 12, 3), f(1, 12, 4)"
LSTM = "f(5, 2, 3), f(2, 16, 3), f(2, 16, 4), 5, 4, direction='both'"

INFERRED = {
    "add(f(2, 1, 3), f(4, 1))": "float32[2, 4, 3]",
    "pow(i(), i(3))": "int32[3]",
    "lesser(h(2, 1), h(3))": "uint8[2, 3]",
    "is_nan(h(2))": "uint8[2]",
    "where(b(2, 1, 1), l(3, 1), l(4))": "int64[2, 3, 4]",
    "prelu(f(3), f(2, 1))": "float32[2, 3]",
    "cast(f(2), 'uint64')": "uint64[2]",
    "arg_max(f(2, 3), 1)": "int32[2]",
    "arg_min(f(2, 3), 0, True, 'int64')": "int64[1, 3]",
    "reduce_sum(f(2, 3))": "float32[]",
    "reduce_sum(f(2, 3), [])": "float32[2, 3]",
    "reduce_l2(f(2, 3, 4), [2, 0], keep_dimensions=True)": "float32[1, 3, 1]",
    "conv2d(f(1, 4, 9, 9), f(6, 2, 3, 3), [2, 1], [1, 2], [1, 2, 0, 0], 2)": "float32[1, 6, 5, 5]",
    "conv2d(f(1, 9, 8, 4), f(6, 4, 3, 2), input_layout='nhwc')": "float32[1, 7, 7, 6]",
    "conv_transpose2d(f(1, 4, 3, 3), f(4, 3, 3, 3), [2, 2], groups=2)": "float32[1, 6, 7, 7]",
    "conv_transpose2d(f(1, 1, 3, 3), f(1, 1, 3, 3), [3, 2], output_sizes=[11, 7])": (
        "float32[1, 1, 11, 7]"
    ),
    "average_pool2d(f(1, 2, 5, 7))": "float32[1, 2, 1, 1]",
    "max_pool2d(f(1, 2, 5, 7), [2, 2], [2, 2], output_shape_rounding='ceil')": (
        "float32[1, 2, 3, 4]"
    ),
    "l2_pool2d(f(1, 2, 5, 7), [2, 2], [2, 2], output_sizes=[3, 4])": "float32[1, 2, 3, 4]",
    "resample2d(f(1, 10, 3, 2), scales=[0.7, 1.5], axes=[1, 2])": "float32[1, 7, 4, 2]",
    "resample2d(f(1, 1, 2, 2), scales=[9, 9], sizes=[3, 5])": "float32[1, 1, 3, 5]",
    "matmul(f(5, 1, 2, 3), f(6, 3, 4))": "float32[5, 6, 2, 4]",
    "gemm(f(3, 2), f(4, 3), f(4), a_transpose=True, b_transpose=True)": "float32[2, 4]",
    "gather(f(2, 3, 4), i(5, 6), 1)": "float32[2, 5, 6, 4]",
    "gather(f(2), l())": "float32[]",
    "gather_elements(f(2, 3), i(2, 7), axis=1)": "float32[2, 7]",
    "gather_nd(f(2, 3, 4), i(5, 2))": "float32[5, 4]",
    "scatter_nd(f(2, 3, 4), i(5, 2), f(5, 4))": "float32[2, 3, 4]",
    "slice(f(9, 4), [1, 0], [7, 4], [3, 1])": "float32[3, 4]",
    "pad(f(2, 3), [1, 0], [2, 2], mode='edge')": "float32[5, 5]",
    "tile(f(2, 3), [2, 1])": "float32[4, 3]",
    "transpose(f(2, 3, 4))": "float32[4, 3, 2]",
    "concat([f(2, 3), f(2, 1)], 1)": "float32[2, 4]",
    "split(f(2, 6), [1, 5], 1)": "float32[2, 1] float32[2, 5]",
    "quantize_linear(f(4, 6), f(2, 3), q(2, 3))": "int4[4, 6]",
    "dequantize_linear(q(4, 6), h(1, 6), q(1, 6))": "float16[4, 6]",
    f"gru({GRU}, 5, 4, return_sequence=True)": "float32[1, 2, 4] float32[5, 1, 2, 4]",
    "gru_cell(f(2, 3), f(12, 3), f(12, 4), f(2, 4), 4)": "float32[2, 4]",
    f"lstm({LSTM}, peephole_weight=f(2, 12))": "float32[2, 2, 4] float32[2, 2, 4]",
}

IMAGE = "f(1, 4, 5, 5)"

REFUSED = {
    "add(f(2), i(2))": "data type of b must be float32, not int32",
    "add(f(2, 3), f(2))": "[2, 3] and [2] do not broadcast",
    "add(f(2), 1.0)": "b must be an MLOperand, not float",
    "add(q(2), q(2))": "not int4",
    "mul(b(65536, 1), b(65536))": "over the limit of 2,147,483,647 bytes",
    "sqrt(i(2))": "must be float32 or float16, not int32",
    "neg(b(2))": "not uint8",
    "logical_and(f(2), f(2))": "must be uint8",
    "is_infinite(i(2))": "not int32",
    "where(i(2), f(2), f(2))": "condition must be uint8",
    "where(b(2), f(2), h(2))": "false_value must be float32",
    "clamp(f(2), 2, 1)": "min_value 2.0 is greater than max_value 1.0",
    "clamp(f(2), '0')": "min_value must be a number",
    "elu(f(2), float('nan'))": "alpha must be finite",
    "softmax(f(2, 3), 2)": "Axis 2 out of bounds for rank 2",
    "softmax(f(2, 3), -1)": "axis must be from 0",
    "softmax(f(2, 3), 1.0)": "axis must be an integer",
    "cast(f(2), 'float64')": "data_type 'float64'",
    "arg_max(f(), 0)": "at least 1D",
    "arg_min(f(2), 0, output_data_type='uint8')": "int32 or int64",
    "reduce_mean(i(2))": "not int32",
    "reduce_sum(f(2, 3), [1, 1])": "Duplicate axis",
    "reduce_sum(f(2, 3), 1)": "axes must be a sequence",
    "reduce_max(f(2), keep_dimensions='no')": "must be True or False",
    "cumulative_sum(b(2), 0)": "not uint8",
    "conv2d(f(4, 5, 5), f(1, 4, 1, 1))": "input must be 4D",
    f"conv2d({IMAGE}, f(2, 3, 1, 1))": "takes 3 input channels per group",
    f"conv2d({IMAGE}, f(3, 1, 1, 1), groups=3)": "input channels (4) must be divisible",
    f"conv2d({IMAGE}, f(3, 2, 1, 1), groups=2)": "output channels (3) must be divisible",
    f"conv2d({IMAGE}, f(2, 4, 1, 1), groups=0)": "groups must be from 1",
    f"conv2d({IMAGE}, f(2, 4, 1, 1), bias=f(4))": "bias must have shape [2]",
    f"conv2d({IMAGE}, f(2, 4, 1, 1), strides=[0, 1])": "strides must be from 1",
    f"conv2d({IMAGE}, f(2, 4, 1, 1), pads=[1, 1])": "pads must have length 4",
    f"conv2d({IMAGE}, f(2, 4, 1, 1), pads=[0] * 4, padding=[1] * 4)": "not both",
    f"conv2d({IMAGE}, f(2, 4, 3, 3), dilations=[1, 3])": "spans 7, but the padded input's width",
    f"conv2d({IMAGE}, f(2, 4, 1, 1), filter_layout='iohw')": "filter_layout 'iohw'",
    f"conv_transpose2d({IMAGE}, f(2, 4, 1, 1))": "takes 2 input channels",
    f"conv_transpose2d({IMAGE}, f(4, 1, 1, 1), output_padding=[1, 0])": "less than strides",
    f"conv_transpose2d({IMAGE}, f(4, 1, 1, 1), [2, 2], output_sizes=[9, 11])": "to [10, 10]",
    f"conv_transpose2d({IMAGE}, f(4, 1, 1, 1), pads=[3, 2, 0, 0])": "would be empty",
    f"max_pool2d({IMAGE}, [6, 1])": "spans 6",
    f"max_pool2d({IMAGE}, [2, 2], [2, 2], output_sizes=[2, 3])": "[3, 3] (rounded up)",
    f"l2_pool2d({IMAGE}, output_shape_rounding='up')": "floor or ceil",
    "average_pool2d(i(1, 1, 2, 2))": "not int32",
    f"resample2d({IMAGE}, scales=[0, 1])": "must be positive",
    f"resample2d({IMAGE}, scales=[0.1, 1])": "would be empty",
    f"resample2d({IMAGE}, axes=[1, 2, 3])": "axes must have length 2",
    f"resample2d({IMAGE}, mode='cubic')": "mode 'cubic'",
    "matmul(f(3), f(3, 2))": "a must be at least 2D",
    "matmul(f(2, 3), f(4, 2))": "has 3 columns, but [4, 2] has 4 rows",
    "matmul(f(2, 1, 1), f(3, 1, 1))": "do not broadcast",
    "gemm(f(1, 3), f(3, 4), f(2, 4))": "does not broadcast to [1, 4]",
    f"batch_normalization({IMAGE}, f(4), f(5))": "variance must have shape [4]",
    f"instance_normalization({IMAGE}, f(4), layout='nhwc')": "scale must have shape [5]",
    "layer_normalization(f(2, 3, 4), f(3, 4), axes=[2, 1])": "scale must have shape [4, 3]",
    "reshape(f(2, 3), [4])": "has 6 elements",
    "reshape(f(2, 3), [-1])": "must be from 1",
    "reshape(f(1), [1] * 9)": "limit of rank 8",
    "expand(f(2, 3), [3])": "does not broadcast",
    "tile(f(2, 3), [2])": "must have length 2",
    "transpose(f(2, 3), [0])": "permutation must have length 2",
    "reverse(f(2), axes=[1])": "out of bounds",
    "slice(f(4), [2], [3])": "ends at 5",
    "slice(f(4), [0], [0])": "sizes must be from 1",
    "concat([], 0)": "number of inputs",
    "concat([f(2, 3), f(3, 3)], 1)": "may differ only on axis 1",
    "concat([f(2, 3), f(2)], 1)": "may differ only on axis 1",
    "split(f(5), 2)": "2 equal parts",
    "split(f(5), [2, 2])": "add up to 4",
    "pad(f(3), [3], [0], mode='reflection')": "at most 2, not 3",
    "pad(f(3), [1], [1], mode='symmetric')": "mode 'symmetric'",
    "pad(f(3), [1, 1, 1])": "padding must have length 2",
    "triangular(f(3))": "at least 2D",
    "gather(f(3), f(1))": "indices must be int32, uint32 or int64",
    "gather_elements(f(2, 3), i(2, 2))": "indices must have shape [2, 3]",
    "gather_nd(f(2), i(1, 2))": "2 coordinates",
    "scatter_elements(f(2, 3), i(1, 3), f(2, 3))": "updates must have shape [1, 3]",
    "scatter_nd(f(2, 3), i(4, 1), f(4))": "updates must have shape [4, 3]",
    "quantize_linear(f(4), f(3), b(3))": "does not divide",
    "quantize_linear(f(4, 4), f(4), b(4))": "scale must have rank 2",
    "dequantize_linear(b(4), f(2), b(1))": "zero_point must have shape [2]",
    "dequantize_linear(b(4), f(1), i(1))": "zero_point must be uint8",
    f"gru({GRU}, 4, 4)": "steps is 4",
    f"gru({GRU}, 5, 4, direction='both')": "weight must have shape [2, 12, 3]",
    f"gru({GRU}, 5, 4, activations=['relu'])": "activations must have length 2",
    f"gru({GRU}, 5, 4, activations=['relu', 'gelu'])": "activation 'gelu'",
    "gru_cell(f(2, 3), f(12, 3), f(12, 4), f(1, 4), 4)": "hidden_state must have shape [2, 4]",
    f"lstm({LSTM}, peephole_weight=f(2, 16))": "peephole_weight must have shape [2, 12]",
    f"lstm({LSTM}, layout='zrn')": "iofg or ifgo",
    "lstm_cell(f(2, 3), f(16, 3), f(16, 4), f(2, 4), h(2, 4), 4)": "cell_state must be float32",
    "squeeze(f(1, 2), [1])": "are not all 1",
    "unsqueeze(f(2), [2])": "out of bounds",
}


@pytest.mark.parametrize("text", INFERRED)
def test_results_have_the_specified_type_and_shape(text):
    result = call(text)
    results = result if isinstance(result, list) else [result]
    assert " ".join(f"{each.data_type}{each.shape}" for each in results) == INFERRED[text]


@pytest.mark.parametrize("text", REFUSED)
def test_an_error_names_the_operation_its_label_and_the_cause(text):
    with pytest.raises(webnn.ValidationError) as caught:
        call(text, label="layer 7")
    title, _, cause = str(caught.value).partition(": ")
    assert title.startswith(text.partition("(")[0])
    assert title.endswith("'layer 7'")
    assert REFUSED[text] in cause


@pytest.mark.parametrize("kind", [UnseamError, TypeError, ValueError])
def test_an_error_is_the_specifications_and_pywebnns(kind):
    with pytest.raises(kind, match=r"^reduce_l1 \(reduceL1\): "):
        call("reduce_l1(b(2))")


def test_a_label_cannot_steer_a_terminal():
    with pytest.raises(webnn.ValidationError) as caught:
        call("sqrt(i(2))", label="\x1b[2J\u202e\n")
    assert str(caught.value).isprintable()


def test_every_operation_is_a_documented_method_with_a_label():
    assert len(OPERATIONS) == 95
    methods = {name.replace("_", ""): name for name in dir(webnn.MLGraphBuilder) if name[0] != "_"}
    for op in OPERATIONS:
        method = getattr(webnn.MLGraphBuilder, methods[op.lower()])
        assert method.__doc__, op
        assert op == "pad" or "label" in inspect.signature(method).parameters, op


def test_an_unknown_option_is_not_dropped():
    with pytest.raises(TypeError, match="rounding_type"):
        call(f"max_pool2d({IMAGE}, rounding_type='ceil')")
    with pytest.raises(TypeError, match="fill"):
        call("pad(f(2), [1], [1], fill=3)")


def test_an_operand_of_another_builder_is_refused_even_as_an_option():
    foreign = webnn.MLGraphBuilder().input("c", [1], "float32")
    with pytest.raises(webnn.ValidationError, match="c belongs to another builder"):
        call("gemm(f(1, 1), f(1, 1))", c=foreign)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("", [1], "float32"), "not empty"),
        (("a\0b", [1], "float32"), "must be text"),
        (("x", [1], "float32"), "already an input"),
        (("y", [2, 0], "float32"), "must be from 1"),
        (("y", [2.5], "float32"), "must be an integer"),
        (("y", [1], "bool"), "data type 'bool'"),
        (("y", [2**29], "float32"), "over the limit"),
    ],
)
def test_bad_inputs(arguments, cause):
    builder = webnn.MLGraphBuilder()
    builder.input("x", [1], "float32")
    with pytest.raises(webnn.ValidationError, match=cause):
        builder.input(*arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.zeros(2),), "data type 'float64'"),
        ((np.zeros(3, "float32"), [2]), "does not fit float32[2]"),
        ((b"abc", [1], "float32"), "takes 4 bytes, not 3"),
        ((b"abcd",), "need a shape"),
        (([[1], [2, 3]],), "not an array of numbers"),
        (([1j],), "real numbers"),
        (([8], None, "int4"), "from -8 to 7"),
        (([0.5], None, "int32"), "whole numbers"),
        (([np.nan], None, "uint8"), "whole numbers"),
        (([2.0**63], None, "int64"), "whole numbers"),
    ],
)
def test_bad_constants(arguments, cause):
    with pytest.raises(webnn.ValidationError, match=f"^constant: .*{re.escape(cause)}"):
        webnn.MLGraphBuilder().constant(*arguments)
