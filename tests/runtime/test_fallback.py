import numpy as np
import pytest

import unseam
from tests.runtime.faults import STAGES, inject, install_plugins
from tests.runtime.plans import (
    CHAIN,
    FORK,
    GPU,
    assert_close,
    assert_right,
    backends,
    placed,
    sample,
    session,
    stock,
    stored,
)
from unseam.compare.inputs import draw_inputs
from unseam.execute.cache import Cache
from unseam.rewrites.recurrent.stateless import FLOAT_LSTM
from unseam.rewrites.recurrent.variables import _ACCUMULATES
from unseam.runtime.trial import Trials

ENGINES = ["xnnpack", "builtin", "openvino", GPU]


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("side_by_side", [False, True])
def test_no_call_is_lost_or_wrong(name, stage, side_by_side, monkeypatch, caplog):
    other = "builtin" if name == "xnnpack" else "xnnpack"
    if side_by_side:
        plan, where = placed(FORK, other, (other, name), other), 2
    else:
        plan, where = placed(CHAIN, other, name, other, other), 1
    inject(monkeypatch, name, stage)
    with session(plan) as loaded:
        for seed in range(4):
            assert_right(loaded, plan, seed)
        if stage == "close":
            assert (backends(loaded)[where], loaded.events) == (name, [])
            return
        (event,) = loaded.events
        assert backends(loaded) == [other] * 4
    assert (event.partition, event.backend, event.moved_to) == (where, name, other)
    assert event.stage == {"create": "create", "prepare": "prepare"}.get(stage, "invoke")
    assert "the injected fault" in caplog.text
    assert stage == "create" or plan.partitions[where].device.name in caplog.text


@pytest.mark.parametrize("stage", STAGES[:-1])
def test_strict_raises_instead(stage, monkeypatch):
    plan = placed(CHAIN, "xnnpack", "openvino", "xnnpack", "xnnpack")
    inject(monkeypatch, "openvino", stage)
    with pytest.raises(unseam.UnseamError, match=r"openvino.*injected fault.*strict"):
        loaded = session(plan, strict=True)
        for _ in range(4):
            loaded.run(sample(plan))


@pytest.mark.parametrize("name", ENGINES)
def test_a_whole_model_moves_too(name, monkeypatch):
    plan = placed("TANH(f32[1, 8])", name)
    inject(monkeypatch, name, "later call")
    loaded = session(plan)
    inputs = [sample(plan, seed) for seed in range(5)]
    for given, outputs in zip(inputs, [*map(loaded.run, inputs)], strict=True):
        assert_close(outputs, stock(plan.original.data, given))
    assert [(event.stage, event.backend) for event in loaded.events] == [("invoke", name)]


def test_a_second_failure_moves_it_again(monkeypatch):
    plan = placed(CHAIN, "builtin", "openvino", "builtin", "builtin")
    inject(monkeypatch, "openvino", "first call")
    inject(monkeypatch, "xnnpack", "later call")
    loaded = session(plan)
    for seed in range(5):
        assert_right(loaded, plan, seed)
    assert [event.moved_to for event in loaded.events] == ["xnnpack", "builtin"]


def test_a_bad_input_is_not_blamed_on_the_back_end():
    plan = placed("GATHER(f32[4, 2], i32[3])", "xnnpack")
    loaded, table = session(plan), np.ones((4, 2), np.float32)
    with pytest.raises(unseam.UnseamError, match="out of bounds"):
        loaded.run([table, np.array([0, 1, 7], np.int32)])
    assert_right(loaded, plan)
    assert (backends(loaded), loaded.events) == (["xnnpack"], [])


@pytest.mark.parametrize(("plugin", "cause"), [("dies", "crashed"), ("stalls", "no answer")])
def test_a_crash_or_a_hang_is_met_in_a_child(plugin, cause, tmp_path, monkeypatch):
    install_plugins(tmp_path, monkeypatch)
    plan = placed(CHAIN, "xnnpack", plugin, "xnnpack", "xnnpack")
    loaded = session(plan, trials=Trials(Cache(None), 2 if plugin == "stalls" else 60))
    assert_right(loaded, plan)
    (event,) = loaded.events
    assert (event.stage, event.backend) == ("trial", plugin)
    assert cause in event.cause


@pytest.mark.parametrize("name", ["openvino", GPU])
def test_the_self_test_drops_only_a_back_end_that_is_wrong(name, monkeypatch):
    plan = placed(CHAIN, "xnnpack", name, "xnnpack", "xnnpack")
    assert backends(session(plan, test=True))[1] == name
    inject(monkeypatch, name, "numbers")
    with pytest.raises(AssertionError):
        assert_right(session(plan), plan)
    loaded = session(plan, test=True)
    assert_right(loaded, plan)
    assert [event.stage for event in loaded.events] == ["self-test"]


@pytest.mark.parametrize(
    ("text", "after"),
    [(FLOAT_LSTM, 3), (FLOAT_LSTM, 300), (_ACCUMULATES, 3)],
    ids=["lstm", "checkpoint", "resource"],
)
def test_state_moves_with_the_partition(text, after, monkeypatch):
    model = stored(text)
    calls = [[x / 100 for x in draw_inputs(model.graphs[0], seed)] for seed in range(after + 2)]
    inject(monkeypatch, "xnnpack", "later call", after)
    loaded = unseam.load(bytes(model.source), backends="xnnpack", rewrite=False)
    answers = [loaded.run(inputs) for inputs in calls]
    assert backends(loaded) == ["builtin"]
    for count in (after + 1, after + 2):
        assert_close(answers[count - 1], stock(model.source, *calls[:count]))
    with pytest.raises(AssertionError):
        assert_close(answers[-1], stock(model.source, calls[-1]))


def test_state_that_cannot_move_is_an_error_and_not_a_wrong_answer(monkeypatch):
    model = stored(_ACCUMULATES)
    inputs = draw_inputs(model.graphs[0], 0)
    inject(monkeypatch, "xnnpack", "later call", 300)
    loaded = unseam.load(bytes(model.source), backends="xnnpack", rewrite=False)
    with pytest.raises(unseam.UnseamError, match="state cannot be moved"):
        for _ in range(301):
            loaded.run(inputs)
    loaded.reset()
    assert_close(loaded.run(inputs), stock(model.source, inputs))
