import json
from pathlib import Path

import jsonschema
import pytest

from tests import graphs
from tests.graphs import saved
from unseam.cli import main
from unseam.report.json_schema import RESULTS, json_schema

PUBLISHED = Path(__file__).parents[2] / "docs" / "schemas"
FLEX = "CUSTOM(TANH(f32[1, 4]), code='FlexErf', out=f32[1, 4])"
LOG = """\
INFO: Created TensorFlow Lite XNNPACK delegate for CPU.
VERBOSE: Replacing 6 out of 6 node(s) with delegate (TfLiteXNNPackDelegate) node, yielding 1 partitions for subgraph 0.
INFO: Inference timings in us: Init: 900, First inference: 50, Warmup (avg): 30, Inference (avg): 20
"""  # noqa: E501

# The arguments of one real run of each command, and its exit status.
RUNS = [
    ("check . --require-whole --try-fixes -t gpu,ethos-u55", 2),
    ("check model.tflite -t xnnpack --live --log device.log", 0),
    ("fix model.tflite --verify cpu --require-whole", 0),
    ("profile -o mine.toml --model model.tflite --log device.log", 0),
    ("verify model.tflite --on xnnpack", 0),
    ("bench model.tflite --min_secs 0 --warmup_min_secs 0 --profile --sweep --load 1", 0),
    ("compile model.tflite -b xnnpack --no-cache", 0),
    ("run model.tflite -b xnnpack --no-cache", 0),
    ("arena model.tflite --seconds 0", 0),
    ("explain RANK001", 0),
    ("targets", 0),
    ("demo", 0),
    ("schema", 0),
    ("completion zsh", 0),
]


def closed(schema):
    """The schema with no room for further fields, so that one which it lacks is noticed."""
    for each in (schema, *schema["$defs"].values()):
        each["additionalProperties"] = False
    return schema


def test_every_command_has_a_schema_and_a_run():
    assert set(main.commands) == set(RESULTS) == {run.split()[0] for run, _ in RUNS}


@pytest.mark.parametrize(("run", "status"), RUNS)
def test_real_output_is_valid(unseam_json, tmp_path, run, status):
    saved(tmp_path, graphs.SHUFFLE)
    saved(tmp_path, FLEX, "flex.tflite")
    (tmp_path / "broken.tflite").write_text("no model")
    (tmp_path / "device.log").write_text(LOG)
    command, *arguments = run.split()
    data = unseam_json(command, *arguments, status=status)
    jsonschema.Draft202012Validator(closed(json_schema(command))).validate(data)


def test_a_field_may_be_added_but_not_changed_or_lost(unseam, unseam_json, tmp_path):
    schema = json.loads(unseam("schema", "check").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    data = unseam_json("check", saved(tmp_path, graphs.WHOLE))
    report = data["models"][0]["targets"]["gpu"]
    data["later"] = report["later"] = report["ops"][0]["later"] = 1
    assert is_valid(data)
    report["partitions"] = "1"
    assert not is_valid(data)
    del report["partitions"]
    assert not is_valid(data)


def test_the_published_files_are_current():
    published = {path.stem: json.loads(path.read_bytes()) for path in PUBLISHED.glob("*.json")}
    current = {command: json_schema(command) for command in RESULTS}
    assert published == current, "run scripts/generate_json_schemas.py"
