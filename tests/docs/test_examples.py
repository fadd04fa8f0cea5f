"""Runs each page's examples in order, in a folder that holds the files which they name."""

import re
import shutil
import tomllib
from unittest.mock import patch

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import unseam
from tests import graphs
from tests.corpus import CORPUS
from tests.docs.manual import FILE_KINDS, WRITTEN
from tests.logs.samples import GPU
from unseam.api.settings import read_settings
from unseam.cli import main
from unseam.example import write_example
from unseam.execute.engines import registry as backends
from unseam.gates.baseline_file import read_records
from unseam.profiles import get_profile
from unseam.rewrites.custom import registry as decompositions
from unseam.runtime.policy import read_policy
from unseam.targets import get_target
from unseam.targets.declared import plugins

CLASSIFIER = """
    image = f32[1, 8, 8, 3]
    features = MEAN(CONV_2D(image, const(f32[8, 3, 3, 3]), const(f32[8])), [1, 2])
    scores = SOFTMAX(FULLY_CONNECTED(features, const(f32[10, 8]), const(f32[10])))
"""
MODELS = {
    "model.tflite": CLASSIFIER,
    "fixed.tflite": CLASSIFIER,
    "models/classifier.tflite": CLASSIFIER,
    "shuffle.tflite": graphs.SHUFFLE,
}
REAL_MODELS = {
    "pose_detection.tflite": "mp_pose_detection.tflite",
    "vww_int8.tflite": "vww_int8.tflite",
    "deeplabv3_uint8.tflite": "deeplabv3_uint8.tflite",
}
BRIEF = {"bench": {"runs": 10, "min_seconds": 0, "warmup_seconds": 0}}


def read_entry_points(path):
    groups = tomllib.loads(path.read_text())["project"]["entry-points"]
    known = {backends.ENTRY_POINT_GROUP, decompositions.ENTRY_POINT_GROUP, plugins.GROUP}
    assert groups.keys() <= known


READERS = {
    "target": get_target,
    "profile": get_profile,
    "policy": read_policy,
    "baseline": read_records,
    "settings": read_settings,
    "package": read_entry_points,
    "lifetimes": unseam.arena,
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_example(folder / "unseam-demo")
    for name in ("models", "photos"):
        (folder / name).mkdir()
    for name, graph in MODELS.items():
        graphs.saved(folder, graph, name)
    pixels = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    np.save(folder / "input.npy", pixels[:1] / np.float32(255))
    for number, picture in enumerate(pixels):
        Image.fromarray(picture).save(folder / "photos" / f"{number}.png")
    (folder / "device.log").write_text(GPU)
    return folder


@pytest.fixture
def registries():
    """What an example registers must not reach other tests."""
    with patch.dict(decompositions._REGISTERED):
        yield


def sessions():
    for page in WRITTEN:
        blocks = [block for block in page.blocks if block.runs]
        for needs in sorted({block.needs for block in blocks}):
            yield pytest.param(
                [block for block in blocks if block.needs == needs],
                id="-".join([page.path.stem, *needs]),
                marks=[getattr(pytest.mark, need) for need in needs],
            )


@pytest.mark.parametrize("blocks", list(sessions()))
@pytest.mark.usefixtures("registries")
def test_the_examples_run(blocks, files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    if "corpus" in blocks[0].needs:
        for name, original in REAL_MODELS.items():
            shutil.copy(CORPUS / "models" / original, name)
    variables = {"unseam": unseam}
    for block in blocks:
        if block.file_kind:
            path = tmp_path / block.directions[block.file_kind]
            path.write_text(block.text, encoding="utf-8")
            READERS[block.file_kind](path)
        elif block.language == "python":
            exec(compile(block.text, block.where, "exec"), variables)
        else:
            for command, status in zip(block.commands, block.statuses, strict=True):
                run(command, status, block.where)


def run(command, status, where):
    program, *arguments = command.words
    assert program == "unseam", f"{where}: mark this block `not run`, with the reason"
    result = CliRunner().invoke(main, arguments, default_map=BRIEF, catch_exceptions=False)
    story = f"{where}: {command.line}\n{result.output}"
    assert result.exit_code == status, story
    assert first_missing(command.shown, result.output) is None, story


def first_missing(shown, output):
    printed = (line.rstrip().replace("\\", "/") for line in output.splitlines())
    for line in filter(str.strip, shown):
        if line.strip() != "..." and not any(map(pattern(line).fullmatch, printed)):
            return line
    return None


def pattern(line):
    varying = r"\.\.\.|\d[\d.]*e-\d+|\d[\d.,]*(?= [mµu]s\b)"
    return re.compile(".*".join(map(re.escape, re.split(varying, line))))


def test_output_that_a_page_shows_wrongly_is_noticed():
    output = "2 partitions\n\nerror 3.1e-07 in 0.52 ms\n"
    assert first_missing(["2 part...", "...", "error 4e-06 in 11 ms"], output) is None
    assert first_missing(["3 partitions"], output) == "3 partitions"
    assert first_missing(["error ...", "2 partitions"], output) == "2 partitions"


@pytest.mark.parametrize("page", WRITTEN, ids=str)
def test_each_block_is_tested_or_says_why_not(page):
    known = {"not run", "needs", "exits", "source", *FILE_KINDS}
    for block in page.blocks:
        assert block.directions.keys() <= known, block.where
        assert all(block.directions.values()), block.where
        assert block.language, f"{block.where}: name the block's language"
        if block.language in ("toml", "csv"):
            assert block.file_kind, f"{block.where}: say which kind of file this is"
        if block.language == "python":
            compile(block.text, block.where, "exec")
