import pytest

import unseam
from tests.graphs import saved

LAYER = "TANH(FULLY_CONNECTED(f32[1, 64], const(i4[64, 64](0.1, block=32))))"


@pytest.mark.parametrize(
    ("target", "instead"),
    [("qualcomm", "int8 weights and int16 or int8 activations"), ("coreml", "float16 weights")],
)
def test_one_sentence_names_the_quantisation_that_a_chip_takes(tmp_path, target, instead):
    path = saved(tmp_path, LAYER)
    told = f"use {target}, which leaves 1 such layer on the CPU; export the model with {instead}."
    assert unseam.check(path, target).models[0].notes[0].endswith(told)
    assert unseam.fix(path, target, verify="none").next_step.endswith(told)


@pytest.mark.parametrize("target", ["qualcomm", "gpu", "xnnpack"])
def test_nothing_is_said_where_the_layer_can_be_delegated(tmp_path, target):
    path = saved(tmp_path, "TANH(FULLY_CONNECTED(f32[64, 64], const(i8[64, 64](0.1))))")
    assert not any("cannot use" in note for note in unseam.check(path, target).models[0].notes)
