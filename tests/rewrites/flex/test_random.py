import numpy as np
import pytest

from tests.rewrites.flex.support import outputs
from tests.rewrites.harness import fixed, op_types

SEEDS = "options={'seed': 87654321, 'seed2': 5}"
NORMAL = "CUSTOM([64, 64], code='FlexRandomStandardNormal', out=f32[64, 64], {})"
CHOICE = "CUSTOM(f32[2, 3], 2000, code='FlexMultinomial', out=i64[2, 2000], {})"
ODDS = np.float32([[0.2, 0.3, 0.5], [0.9, 0.1, 1e-30]])


def test_two_ops_alike_still_draw_apart_at_every_call(litert):
    noise = NORMAL.format("")
    model = fixed(litert, f"ADD(f32[1], SUB({noise}, {noise}))", "xnnpack").model
    assert op_types(model).count("RANDOM_STANDARD_NORMAL") == 2
    (first,), (second,) = litert.run(model, [[np.zeros(1, np.float32)]] * 2, "builtin").outputs
    assert first.std() == pytest.approx(2**0.5, rel=0.1)
    assert not np.array_equal(first, second)


def test_choices_follow_their_odds(litert):
    model = fixed(litert, CHOICE.format(SEEDS), "xnnpack").model
    (chosen,) = outputs(litert.run(model, [[np.log(ODDS)]], "builtin"))
    shares = [np.bincount(row, minlength=3) / row.size for row in chosen]
    np.testing.assert_allclose(shares, ODDS, atol=0.04)


@pytest.mark.tensorflow
def test_a_seed_gives_tensorflows_numbers(litert):
    import tensorflow as tf

    seeds = {"seed": 87654321, "seed2": 5}
    normal = fixed(litert, f"ADD(f32[1], {NORMAL.format(SEEDS)})", "xnnpack").model
    (ours,) = outputs(litert.run(normal, [[np.zeros(1, np.float32)]], "builtin"))
    theirs = tf.raw_ops.RandomStandardNormal(shape=[64, 64], dtype=tf.float32, **seeds)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    choice = fixed(litert, CHOICE.format(SEEDS), "xnnpack").model
    (ours,) = outputs(litert.run(choice, [[np.log(ODDS)]], "builtin"))
    theirs = tf.raw_ops.Multinomial(logits=np.log(ODDS), num_samples=2000, **seeds)
    np.testing.assert_array_equal(ours[0], theirs[0])  # its threads skip ahead for further rows
