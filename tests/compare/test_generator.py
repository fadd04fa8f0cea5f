"""Which models generate, and the calls that a real client would make."""

import numpy as np
import pytest

from tests.graphs import WHOLE
from tests.language import CAPACITY, CHUNK, VOCABULARY, language_model, transcriber
from unseam.compare.generator import generator_of
from unseam.diagnose.transcript import Script
from unseam.execute.runner import stock
from unseam.ir.text import parse


def nameless(model):
    for signature in model.signatures:
        for side in ("inputs", "outputs"):
            places = enumerate(getattr(signature.graph, side))
            setattr(signature, side, [(f"{side}_{n}", tensor) for n, tensor in places])
    return model


@pytest.mark.parametrize("prepare", [lambda model: model, nameless])
def test_the_parts_are_told_with_or_without_names(prepare):
    found = generator_of(prepare(language_model()))
    assert (found.capacity, found.vocabulary) == (CAPACITY, VOCABULARY)
    assert [step.length for step in found.steps] == [CHUNK, 1]
    tokens, positions, mask, *cache = found.sample(
        found.prefills[0], 3, list(range(10, 19)), found.empty_cache(), {}
    )
    assert tokens.tolist() == [[13, 14, 15, 16, 17, 18, 0, 0]]
    assert positions.tolist() == list(range(3, 11))
    assert (mask[0, 0] == 0).sum(axis=1).tolist() == list(range(4, 12)) and mask.min() < -4e4
    assert len(cache) == 2 and not any(each.any() for each in cache)


NOT_GENERATORS = {
    "a layer": WHOLE,
    "a stream of sound": """
        state_in = f32[1, 8]
        state_out = TANH(ADD(state_in, f32[1, 8]))
        return state_out, FULLY_CONNECTED(state_out, const(f32[12, 8]), None)
    """,
    "a classifier of tokens, with state": """
        state_in = f32[1, 8]
        state_out = ADD(state_in, EMBEDDING_LOOKUP(i32[1], const(f32[99, 8]), out=f32[1, 8]))
        return state_out, FULLY_CONNECTED(state_out, const(f32[2, 8]), None)
    """,
}


@pytest.mark.parametrize("kind", NOT_GENERATORS)
def test_other_models_are_left_to_drawn_inputs(kind):
    assert generator_of(parse(NOT_GENERATORS[kind])) is None


def test_prefill_and_single_steps_leave_the_same_sequence(litert):
    whole, alone = language_model(), language_model()
    alone.graphs.remove(alone.signatures.pop(0).graph)
    alone.graphs.sort(key=lambda graph: graph is not alone.signatures[0].graph)
    first, second = (
        Script(generator_of(model), [[1, 5, 9, 2]], []).run(model, stock("xnnpack", litert))
        for model in (whole, alone)
    )
    assert first.histories == second.histories and len(first.histories[0]) == CAPACITY + 1
    np.testing.assert_allclose(first.logits[0], second.logits[0], atol=1e-3)
    assert np.abs(first.cache[0][0, 0]).max(axis=1).all()  # every place has been written


@pytest.mark.parametrize("length", [16, -1])
def test_embeddings_a_mask_of_booleans_and_an_open_cache(litert, length):
    model = parse(f"""
        embeddings = f32[1, 1, 8]
        input_pos = i32[1]
        mask = bool[1, 1, 1, {length}]
        past_in = f32[1, 1, {length}, 8]
        x = RESHAPE(embeddings, [1, 1, 1, 8])
        at = CONCATENATION([0, 0], input_pos, [0], axis=0)
        past_out: f32[1, 1, {length}, 8] = DYNAMIC_UPDATE_SLICE(past_in, x, at)
        weights: f32[1, 1, 1, {length}] = CAST(mask)
        return past_out, BATCH_MATMUL(weights, past_out, out=f32[1, 1, 1, 8])
    """)
    found = generator_of(model)
    ran = Script(found, [[0]], []).run(model, stock("xnnpack", litert))
    assert ran.cache[0].shape == (1, 1, found.capacity, 8) and ran.cache[0].all()
    np.testing.assert_allclose(ran.logits[0][-1], ran.cache[0].sum(axis=(0, 1, 2)), atol=1e-4)


def test_a_decoder_is_given_what_its_encoder_heard(litert):
    model = transcriber()
    found, sound = generator_of(model), np.linspace(-1, 1, 48, dtype=np.float32).reshape(1, 6, 8)
    assert (found.encoder.key, found.capacity, found.prefills) == ("encode", 12, [])
    ran = Script(found, [[3]], [sound]).run(model, stock("xnnpack", litert))
    np.testing.assert_allclose(ran.known["heard"], np.tanh(sound), atol=1e-5)
    assert ran.histories == [[3, *ran.logits[0].argmax(axis=1)]] and len(ran.logits[0]) == 12
