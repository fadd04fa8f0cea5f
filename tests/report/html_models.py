"""Models for the tests of the HTML report."""

from tests import graphs
from unseam.ir import Builder, DType, Tensor
from unseam.ir.text import parse

LOOP = """
    def more(i=i32[()], x=f32[1, 4]):
        return LESS(i, 3)
    def step(i=i32[()], x=f32[1, 4]):
        return ADD(i, 1), ROUND(SIN(x))
    i, y = WHILE(0, TANH(f32[1, 4]), cond_subgraph_index=more, body_subgraph_index=step,
        out=[i32[()], f32[1, 4]])
    return y
"""

ODD_NAMES = {
    "</script><img src=x>": "</script><img src=x>",
    '"\' onclick="x" {{ 7 * 7 }} &amp; <!--': '"\' onclick="x" {{ 7 * 7 }} &amp; <!--',
    "bell\x07\nline\r\x00": r"bell\x07\nline\r\x00",
    "flip\u202etxt\u2028": r"flip\u202etxt\u2028",
    "層/שכבה": "層/שכבה",
    "long/" * 1000: "long/" * 1000,
}
"""Each name, and how it should read."""


def oddly_named():
    """The outputs of its six ops have the odd names, in order."""
    model = parse(graphs.SHUFFLE)
    model.graphs[0].name = "</title></pre>\u202e"
    for op, name in zip(model.ops(), ODD_NAMES, strict=True):
        op.output.name = name
    return model


def blocks(count):
    """Residual blocks of five ops, of which XNNPACK refuses the third."""
    b = Builder()
    x = source = Tensor("x", DType.FLOAT32, (1, 8))
    for number in range(count):
        y = b.op("SIGN", b.op("TANH", b.op("ABS", x)))
        y.name = f"block_{number}/sign"
        x = b.op("ADD", x, b.op("RELU", y))
    return b.model([source], [x])
