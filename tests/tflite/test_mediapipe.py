"""A fixed `.task`, in MediaPipe's own Tasks API."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import unseam
from tests.containers import model_bytes
from tests.tools import PYTHONS
from unseam.arguments.sources import container_at
from unseam.compare.inputs import Kind, draw_inputs

CLIENT = Path(__file__).parents[1] / "mediapipe_client.py"

# The GPU refuses rank 5, so each model is rewritten. The outputs are those that MediaPipe reads.
FEATURES = """
x = AVERAGE_POOL_2D(
    f32[1, {size}, {size}, 3], filter_height={step}, filter_width={step}, stride_h={step},
    stride_w={step}, padding="VALID",
)
x = RESHAPE(TANH(RESHAPE(SUB(x, 0.5), [1, 2, 2, 4, 3])), [1, 48])
"""
DETECTOR = """
scores = RESHAPE(FULLY_CONNECTED(x, const(f32[2016, 48]), None), [1, 2016, 1])
boxes = ADD(scores, [0.0, 0.0, 40.0, 40.0, 0.0, 9.0, 0.0, 0.0, 0.0, -9.0, *REST])
return boxes, scores
""".replace("*REST", "0.0, " * 8)
LANDMARKS = """
points = FULLY_CONNECTED(x, const(f32[63, 48]), None)
sure = LOGISTIC(FULLY_CONNECTED(x, const(f32[1, 48], 0.01), const(f32[1], 3.0)))
return ADD(MUL(points, 50.0), 112.0), sure, MUL(sure, 0.9), MUL(points, 0.1)
"""


def client(*arguments):
    done = subprocess.run(
        [PYTHONS["mediapipe"], CLIENT, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.mediapipe
def test_a_fixed_hand_landmarker_finds_the_same_hands(tmp_path):
    task, models = tmp_path / "hands.task", [tmp_path / "a.tflite", tmp_path / "b.tflite"]
    for path, size, head in zip(models, (192, 224), (DETECTOR, LANDMARKS), strict=True):
        path.write_bytes(model_bytes(FEATURES.format(size=size, step=size // 4) + head))
    client("pack", task, *models)
    detector = container_at(task).model("hand_detector.tflite").graphs[0]
    usual, large = (draw_inputs(detector, 0, kind=kind)[0] for kind in (Kind.SMOOTH, Kind.LARGE))
    assert (usual.min(), usual.max()) == (0, 1) and large.min() < -1  # as the metadata scales it
    result = unseam.fix(task, verify="none")
    assert [each.changed for each in result.models] == [True, True]
    before, after = np.array(json.loads(client("run", task, *result.outputs)))
    assert before.shape == (1, 21, 3) and before[0].std(axis=0).min() > 1e-3
    np.testing.assert_allclose(after, before, atol=1e-5)
