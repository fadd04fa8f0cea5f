from unseam.ir.text import parse
from unseam.partition.select_ops import select_ops
from unseam.rewrites import has_builtin_form


def sorted_labels(model):
    found = select_ops(model, has_builtin_form)
    return [[op.label.removeprefix("Flex") for op in ops] for ops in found]


def test_ops_are_needed_lowerable_or_dead():
    model = parse("""
        def called(x=f32[2, 2]):
            return CUSTOM(x, code='FlexCholesky', out=f32[2, 2])
        def idle(x=f32[2, 2]):
            return CUSTOM(x, code='FlexQr', out=f32[2, 2])
        x = f32[2, 2]
        unread = TANH(CUSTOM(x, code='FlexMatrixInverse', out=f32[2, 2]))
        IF(bool[1], x, then_subgraph_index=idle, else_subgraph_index=idle, out=f32[2, 2])
        CUSTOM(CUSTOM(x, code='FlexIsNan', out=bool[2, 2]), code='FlexAssert', out=[])
        y = IF(bool[1], x, then_subgraph_index=called, else_subgraph_index=called, out=f32[2, 2])
        return CUSTOM(y, code='FlexErf', out=f32[2, 2])
    """)
    model.graphs += parse("CUSTOM(f32[2], code='FlexSelu', out=f32[2])").graphs
    assert sorted_labels(model) == [
        ["Assert", "Cholesky"],
        ["IsNan", "Erf"],
        ["MatrixInverse", "Qr", "Selu"],
    ]


def test_other_custom_ops_do_not_count():
    assert sorted_labels(parse("CUSTOM(f32[2], code='Mine', out=f32[2])")) == [[], [], []]
