"""Names in a file stay text, and paths in one stay inside its folder."""

import csv
import io
import re
import zipfile

import pytest
from click.testing import CliRunner

import unseam
from tests.hardening.commands import SPLIT
from tests.runtime.plans import FORK, placed
from tests.tflite.samples import external
from unseam.cli import main
from unseam.cli.output import progress_bar
from unseam.execute.interface import Part
from unseam.ir import Signature
from unseam.ir.text import parse
from unseam.runtime.bundle import bundle_bytes
from unseam.tflite import read_model, write_model

HOSTILE = "=\x1b]0;title\x07\x1b[2J\u202e\x9b\nFORGED\r<img src=x>|`MARK"
_OWN_STYLE = re.compile(r"\x1b\[[\d;]*m")
_CUSTOM = 'TANH(CUSTOM(ABS(f32[1, 4]), code="X", out=f32[1, 4]))'


@pytest.fixture(autouse=True)
def _hostile_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"split": SPLIT, "custom": _CUSTOM}.items():
        model = parse(text)
        graph = model.graphs[0]
        for number, tensor in enumerate(graph.tensors()):
            tensor.name = f"{HOSTILE}/{HOSTILE}{number}/out"
        for op in graph.ops:
            op.custom_code = op.custom_code and HOSTILE
        sides = [(HOSTILE, graph.inputs[0])], [(HOSTILE, graph.outputs[0])]
        model.signatures, graph.name = [Signature(HOSTILE, graph, *sides, {})], HOSTILE
        write_model(model, tmp_path / f"{name}.tflite")


def _shown(words, capfd):
    """What the command and native code would have put on the screen."""
    result = CliRunner().invoke(main, words.split(), color=True, catch_exceptions=False)
    return _OWN_STYLE.sub("", result.output) + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    "words",
    [
        "check custom.tflite -v",
        "check split.tflite custom.tflite -t all",
        "check custom.tflite --require-whole",
        "check custom.tflite --format json",
        "check custom.tflite --format markdown",
        "check custom.tflite --format sarif",
        "fix custom.tflite -t gpu --verify none -v",
        "arena split.tflite -v",
        "compile split.tflite -b xnnpack --no-rewrite -v",
        "run split.tflite -b xnnpack --no-rewrite",
        "run custom.tflite -b xnnpack --no-rewrite",
        "verify custom.tflite",
        "bench custom.tflite",
    ],
)
def test_names_cannot_steer_a_terminal(words, capfd):
    shown = _shown(words, capfd)
    assert "title" in shown
    for line in shown.split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("FORGED")


def test_names_are_no_markup_in_a_page(capfd):
    page = _shown("check split.tflite custom.tflite --format html", capfd)
    assert "MARK" in page
    assert "<img src=x" not in page


def test_a_progress_bar_shows_a_name_as_text(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar() as progress:
        progress("[/x]\x1b[2J", 0, 1)
    assert "[/x]\\x1b[2J" in terminal.getvalue()


def test_an_id_is_no_formula(tmp_path):
    rows = "".join(f"{name},0,1,8\n" for name in ("=1+1", "@SUM(A1)", "-a", "-1", "b"))
    (tmp_path / "in.csv").write_text(f"id,lower,upper,size\n{rows}")
    unseam.arena("in.csv", "out.csv")
    written = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [row["id"] for row in written] == ["'=1+1", "'@SUM(A1)", "'-a", "-1", "b"]


def test_a_file_does_not_hide_the_word_all(tmp_path):
    expected = unseam.check("split.tflite", "all")
    (tmp_path / "all").touch()
    assert unseam.check("split.tflite", "all") == expected


@pytest.mark.parametrize("name", ["..\\w", "a/../../w", "C:\\w", "C:w", "\\w", "\\\\.\\w"])
def test_a_path_of_any_system_cannot_leave_the_folder(tmp_path, name):
    (tmp_path / "m.tflite").write_bytes(external(name).bytes())
    with pytest.raises(unseam.ModelError, match="outside the model's folder"):
        read_model(tmp_path / "m.tflite")


def test_a_full_path_into_the_folder_is_read(tmp_path):
    (tmp_path / "w").write_bytes(bytes(24))
    (tmp_path / "m.tflite").write_bytes(external(str(tmp_path / "w")).bytes())
    assert read_model(tmp_path / "m.tflite").graphs[0].ops[0].inputs[1].data == bytes(16)


def test_a_model_in_a_bundle_reads_no_file_beside_it(tmp_path):
    (tmp_path / "w").write_bytes(bytes(24))
    (weights,) = (t for t in Part(external("w").bytes()).model.graphs[0].tensors() if t.external)
    assert weights.data is None


def test_the_members_of_a_bundle_are_never_unpacked(tmp_path):
    file = io.BytesIO(bundle_bytes(placed(FORK, *["builtin"] * 4)))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("../escaped", b"x")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "m.unseam").write_bytes(file.getvalue())
    assert unseam.run(tmp_path / "inner" / "m.unseam").outputs
    assert not list(tmp_path.parent.glob("escaped")) + list(tmp_path.rglob("escaped"))
