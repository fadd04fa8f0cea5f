import click
import pytest

from tests import graphs
from tests.graphs import saved
from unseam import ModelError, check
from unseam.report.fleet_text import fleet_text
from unseam.targets import TARGETS


@pytest.fixture
def folder(tmp_path):
    (models := tmp_path / "models").mkdir()
    saved(models, graphs.SHUFFLE, "split.tflite")
    saved(models, graphs.WHOLE, "plain.TFLITE")
    saved(models, graphs.WRONG_ON_GPU, "wrong.tflite")
    for other in ("notes.txt", "._split.tflite"):
        (models / other).write_text("not a model")
    return models


def table(text):
    """Without the estimate's mark, which these small models all get."""
    return [line.replace("~", "").split() for line in text.split("\n\n")[0].splitlines()]


def test_a_folder_gives_one_table(unseam, folder, tmp_path):
    (tmp_path / "mine.toml").write_text('format = 1\nops = { add = "TANH", others = "unknown" }')
    text = unseam("check", folder, "-t", "gpu,mine.toml").stdout
    assert table(text) == [
        ["gpu", "mine"],
        ["plain.TFLITE", "whole", "whole"],
        ["split", "1p", "50%", "1p", "25%?"],
        ["wrong", "whole!", "none?"],
        ["whole,", "with", "no", "hazard", "1/3", "1/3"],
    ]
    assert "!  wrong answers likely" in text
    reasons = text.partition("Commonest reasons\n")[2].splitlines()
    assert reasons[0].split()[0] == "OP051"
    assert reasons[1].strip().startswith("2 models on mine: ")
    assert "3 ops refused" in unseam("check", folder, "--verbose").stdout


def test_all_is_every_target_with_nnapi_once(unseam, unseam_json, folder):
    names = list(unseam_json("check", folder / "split.tflite", "-t", "all")["models"][0]["targets"])
    assert set(TARGETS) - set(names) == {f"nnapi-{level}" for level in range(27, 32)}
    assert "Commonest reasons" in unseam("check", folder / "split.tflite", "-t", "ALL").stdout


def test_a_large_table_fits_a_narrow_terminal(folder):
    result = check(folder, [*TARGETS][:14])
    result.models[:] *= 17
    blocks = click.unstyle(fleet_text(result, 80)).partition("Predicted.")[0].splitlines()
    assert max(map(len, blocks)) <= 80
    cells = [word for line in blocks if line.startswith("plain") for word in line.split()[1:]]
    assert len(cells) == 17 * 14


def test_one_bad_model_does_not_stop_the_rest(unseam, unseam_json, folder):
    (folder / "bad.tflite").write_text("not a model")
    result = unseam("check", folder, "--require-whole", status=2)
    assert table(result.stdout)[1:3] == [["bad", "error"], ["plain.TFLITE", "whole", "whole"]]
    assert result.stderr.count("bad.tflite") == 1
    models = unseam_json("check", folder, status=2)["models"]
    assert [(bool(m["error"]), len(m["targets"])) for m in models] == [(True, 0)] + [(False, 2)] * 3
    assert "Not checked" in unseam("check", folder, "-v", status=2).stdout
    assert table(unseam("check", "x", "y", status=2).stdout) == [["x", "error"], ["y", "error"]]
    with pytest.raises(ModelError):
        check(folder / "bad.tflite")


def test_bad_usage(unseam, folder, tmp_path):
    assert "no .tflite file" in unseam("check", tmp_path, status=2).stderr
    assert "--jobs" in unseam("check", folder, "--jobs", -1, status=2).stderr
    assert "never" in unseam("check", folder, "-o", folder / "split.tflite", status=2).stderr
