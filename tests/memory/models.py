"""Small models whose arenas are worth planning."""

import random

# Largest first, Micro puts the first and last tensors at the bottom, and strands those between.
CHAIN = """
a = FULLY_CONNECTED(f32[1, 64], const(f32[48, 64]), None)
b = FULLY_CONNECTED(a, const(f32[48, 48]), None)
FULLY_CONNECTED(b, const(f32[64, 48]), None)
"""

LOOPS = """
def few(i=i32[()], x=f32[1, 8]):
    return LESS(i, 3)
def inner(i=i32[()], x=f32[1, 8]):
    a = FULLY_CONNECTED(FULLY_CONNECTED(x, const(f32[64, 8]), None), const(f32[48, 64]), None)
    b = FULLY_CONNECTED(FULLY_CONNECTED(a, const(f32[48, 48]), None), const(f32[64, 48]), None)
    return ADD(i, 1), TANH(FULLY_CONNECTED(b, const(f32[8, 64]), None))
def outer(i=i32[()], x=f32[1, 8]):
    j, y = WHILE(i, x, cond_subgraph_index=few, body_subgraph_index=inner,
                 out=[i32[()], f32[1, 8]])
    return ADD(i, 1), ADD(x, y)
x = f32[1, 8]
i, y = WHILE(0, x, cond_subgraph_index=few, body_subgraph_index=outer, out=[i32[()], f32[1, 8]])
return MUL(x, y)
"""

STATE_IN_A_BRANCH = """
def remember(x=f32[1, 64]):
    return SVDF(x, const(f32[4, 64]), const(f32[4, 3]), const(f32[4]), var(f32[1, 12]),
                rank=1, out=f32[1, 4])
def forget(x=f32[1, 64]):
    return FULLY_CONNECTED(x, const(f32[4, 64]), None)
x = TANH(TANH(TANH(TANH(TANH(f32[1, 64])))))
IF(True, x, then_subgraph_index=remember, else_subgraph_index=forget, out=f32[1, 4])
"""


def tangle(seed, layers=24):
    """Layers of many widths that read tensors of any age, some with scratch buffers."""
    rng = random.Random(seed)
    widths, lines = [32], ["t0 = f32[1, 32]"]
    for number in range(1, layers):
        source, width = rng.randrange(max(0, number - 4), number), 8 * rng.randint(2, 12)
        weights = f"const(f32[{width}, {widths[source]}])"
        value = f"FULLY_CONNECTED(t{source}, {weights}, None)"
        if rng.random() < 0.3:
            value = f"SUB({value}, MEAN(t{number - 1}, [1], keep_dims=True))"
        lines.append(f"t{number} = {value}")
        widths.append(width)
    return "\n".join(lines)
