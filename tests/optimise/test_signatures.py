import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import unseam
from tests.containers import members, model_bytes, task
from tests.graphs import WHOLE
from unseam.ir import Model, Signature
from unseam.ir.text import parse
from unseam.tflite import read_bytes, to_bytes

TRAIN = """
    x = ADD(f32[1, 9000], const(f32[1, 9000]))
    y = CUSTOM(x, code="FlexReluGrad", out=f32[1, 9000])
"""


def trainable():
    graphs = {"train": parse(TRAIN).graphs[0], "infer": parse("NEG(f32[1, 4])").graphs[0]}
    signatures = [
        Signature(key, graph, [("x", graph.inputs[0])], [("y", graph.outputs[0])])
        for key, graph in graphs.items()
    ]
    return to_bytes(Model(list(graphs.values()), signatures))


def test_infer_ships_without_train(tmp_path):
    path = tmp_path / "out.tflite"
    result = unseam.fix(trainable(), "xnnpack", path, signatures="infer")
    change = result.targets["xnnpack"]
    assert (result.changed, change.before.outcome, change.after.outcome) == (True, "fails", "whole")
    assert result.notes[:2] == [
        "Left out the signatures train.",
        "An app that names no signature now gets infer.",
    ]
    assert path.stat().st_size < 2000 and b"Flex" not in path.read_bytes()
    interpreter = Interpreter(str(path))
    assert list(interpreter.get_signature_list()) == ["infer"]
    answer = interpreter.get_signature_runner("infer")(x=np.float32([[1, -2, 3, 0]]))
    assert answer["y"].tolist() == [[-1, 2, -3, 0]]


def test_in_a_container_models_without_the_signature_keep_theirs(tmp_path):
    data, path = task({"a": trainable(), "b": model_bytes(WHOLE)}), tmp_path / "out.task"
    unseam.fix(data, "xnnpack", path, signatures=["infer"], verify="none")
    found = members(path.read_bytes())
    assert [each.key for each in read_bytes(found["a"]).signatures] == ["infer"]
    assert found["b"] == model_bytes(WHOLE)


def test_an_unknown_signature_is_refused(tmp_path):
    with pytest.raises(unseam.UnseamError, match=r"no signature 'infr'.*infer"):
        unseam.fix(trainable(), output=tmp_path / "out.tflite", signatures="infer,infr")
