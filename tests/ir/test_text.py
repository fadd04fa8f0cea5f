import pytest

from unseam.ir.text import format_graph, parse


def described(graph):
    def tensor(t):
        scale = t.quantization and (t.quantization.scale[0], t.quantization.zero_point[0])
        return t.dtype, t.shape, t.signature, t.is_variable, scale, t.ints()

    return [(op.label, op.version, op.options, list(map(tensor, op.tensors))) for op in graph.ops]


@pytest.mark.parametrize(
    "text",
    [
        "CONV_2D(f32[1, 8, 8, 4], const(f32[2, 1, 1, 4]), None, stride_h=2, padding='VALID')",
        "y: i8[4](0.1, -3) = QUANTIZE(f32[4])",
        "a, b = SPLIT(0, f32[4, 2], num_splits=2); ADD(a, b, fused_activation_function='RELU')",
        "RESHAPE(CAST(f32[2, 2], out_data_type=i32), const(i64[1], [4]))",
        "CUSTOM(f32[-1, 2], var(f32[()]), code='Mine', out=[f32[2], bool[1]])",
    ],
)
def test_a_printed_graph_reads_back(text):
    graph = parse(text).graphs[0]
    again = parse(format_graph(graph)).graphs[0]
    assert described(again) == described(graph)
    assert format_graph(again) == format_graph(graph)


def test_weights_depend_only_on_the_seed():
    a, b, c = (parse("return const(f32[8])", seed).graphs[0].outputs[0].data for seed in (1, 1, 2))
    assert a == b != c


@pytest.mark.parametrize("text", ["import os", "print(1)", "ABS(f32[4], axis=1)"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError):
        parse(text)
