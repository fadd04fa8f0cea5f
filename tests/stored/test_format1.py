"""Files as users stored them. Never write these again: a new format gets a folder of its own."""

from pathlib import Path

import numpy as np
import pytest

import unseam
from unseam.execute.interface import Device
from unseam.gates.baseline_file import read_records
from unseam.gates.record import Record
from unseam.ir.text import parse
from unseam.profiles import get_profile
from unseam.runtime.policy import ModelIdentity, read_policy
from unseam.tflite import to_bytes

STORED = Path(__file__).parent / "format1"


@pytest.mark.parametrize(
    ("rows", "backends"),
    [(2, "xnnpack openvino builtin"), (3, "xnnpack openvino builtin"), (5, "xnnpack")],
    ids=["a bucket", "padded", "no bucket"],
)
def test_a_bundle(rows, backends):
    x = np.linspace(-2, 2, rows * 4, dtype=np.float32).reshape(1, rows, 4)
    with unseam.load(STORED / "rows.unseam", strict=True) as session:
        y = session.run({"in0": x})["out0"]
        used = [session.partitions[number].backend for number in session.partitions_for([x])]
    np.testing.assert_allclose(y, 1 / (1 + np.exp(np.abs(np.tanh(x)))), atol=1e-5)
    assert used == backends.split()


def test_a_policy():
    policy, gpu = read_policy(STORED / "policy.toml"), Device("gpu", "Mali", "1", driver="25.0.1")
    assert "wrong answers" in policy.veto("gpu", gpu, ModelIdentity("face.tflite", "0" * 64))
    assert policy.veto("gpu", gpu, ModelIdentity("pose.tflite", "0" * 64)) is None


def test_a_baseline():
    record = Record("partial", 1, 38, 0.7233, 0, 0, ("RANK001",))
    assert read_records(STORED / "baseline.toml") == {"models/conformer.tflite": {"gpu": record}}


@pytest.mark.parametrize(("name", "outcome"), [("acme", "none"), ("acme2", "whole")])
def test_a_target(name, outcome):
    model = bytes(to_bytes(parse("TANH(TANH(TANH(f32[1, 2, 2, 2, 2])))")))
    assert unseam.check(model, STORED / f"{name}.toml").models[0].targets[name].outcome == outcome


def test_a_profile():
    profile = get_profile(STORED / "board.toml")
    assert (profile.title, profile.cpu.memory_gbps) == ("My board", 6.4)
    assert profile.cpu.sources["memory_gbps"] == "the data sheet"
    assert profile.accelerator("nnapi-31").int8_gmacs == 800
