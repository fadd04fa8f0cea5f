import pytest

import unseam
from tests.runtime.plans import CHAIN, assert_right, backends, placed, session
from unseam.execute.interface import Device
from unseam.runtime import policy
from unseam.runtime.policy import ModelIdentity, read_policy

ADRENO = Device("gpu", "Adreno (TM) 740", "LiteRT 2.4.1", "SM8550", "Vulkan [512.676]")
MODEL = ModelIdentity("pose.tflite", "0123456789abcdef" * 4)
KILL = 'format = 1\n[[rule]]\naction = "kill"\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.toml"


@pytest.mark.parametrize(
    ("conditions", "killed"),
    [
        ('backend = "gpu"', True),
        ('backend = ["npu", "openvino"]', False),
        ('class = "GPU"', True),
        ('soc = "sm85*"', True),
        ('soc = "SM85"', False),
        ('driver = "*[512.676]"', True),
        ('device = "adreno*"\nmodel = "other"', False),
        ('device = "adreno*"\nmodel = "pose"', True),
        ('model = "0123456789"', True),
        ('model = "012"', False),
        ('class = "gpu"\n[[rule]]\naction = "enable"\nsoc = "SM8550"', False),
        ('class = "gpu"\n[[rule]]\naction = "enable"\nsoc = "SM8650"', True),
    ],
)
def test_the_last_rule_that_matches_decides(conditions, killed, path):
    path.write_text(KILL + conditions)
    assert bool(read_policy(path).veto("gpu", ADRENO, MODEL)) == killed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (KILL + 'backend = "gup"', "line 4.*Did you mean gpu"),
        (KILL + 'drivr = "x"', "line 4.*Did you mean driver"),
        ("format = 2", "later Unseam"),
        ('format = 1\n[[rule]]\nsoc = "x"', "action is missing"),
        ("", "must start with"),
    ],
)
def test_a_bad_policy_is_refused_at_load(text, message, path):
    path.write_text(text)
    with pytest.raises(unseam.UnseamError, match=message):
        session(placed("TANH(f32[4])", "xnnpack"), path)


def test_reloading_while_serving(path, monkeypatch):
    monkeypatch.setattr(policy, "_POLL_SECONDS", 0)
    plan = placed(CHAIN, "xnnpack", "openvino", "xnnpack", "xnnpack")
    path.write_text("format = 1")
    loaded = session(plan, path)

    def second_backend_after(text):
        path.write_text(text)
        assert_right(loaded, plan)
        return backends(loaded)[1]

    assert second_backend_after("format = 1\n") == "openvino"
    assert second_backend_after(KILL + 'backend = "openvino"\nreason = "recalled"') == "xnnpack"
    assert "recalled" in str(loaded.events[-1])
    for bad in ("format = ", KILL):  # the second would leave nothing to run on
        assert second_backend_after(bad) == "xnnpack"
        assert "last good policy stays" in str(loaded.events[-1])
    assert not loaded.reload_policy()
    assert second_backend_after("format = 1") == "openvino"
    path.unlink()
    assert_right(loaded, plan)
    assert backends(loaded)[1] == "openvino"


def test_a_killed_back_end_is_never_prepared(path):
    path.write_text(KILL + 'backend = ["openvino", "xnnpack"]')
    plan = placed(CHAIN, "xnnpack", "openvino", "xnnpack", "xnnpack")
    loaded = session(plan, path)
    assert backends(loaded) == ["builtin"] * 4
    assert_right(loaded, plan)
