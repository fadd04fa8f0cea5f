import pytest

from tests import graphs
from tests.graphs import saved

SETTINGS = """\
[project]
name = "app"

[tool.unseam]
models = ["models/*.tflite"]
targets = ["gpu", "chips/mine.toml"]
fail-below-share = "99%"
"""
CHIP = 'format = 1\nextends = "xnnpack"\n'


@pytest.fixture
def project(unseam, tmp_path):
    for folder in ("models", "chips", "src/deep", ".git"):
        (tmp_path / folder).mkdir(parents=True)
    saved(tmp_path / "models", graphs.SHUFFLE)
    (tmp_path / "chips/mine.toml").write_text(CHIP)
    (tmp_path / "pyproject.toml").write_text(SETTINGS)
    return tmp_path


def targets(data):
    (model,) = data["models"]
    return list(model["targets"])


def test_settings_are_found_above_and_paths_start_at_the_file(unseam_json, project, monkeypatch):
    (project / "src/pyproject.toml").write_text('[project]\ndependencies = ["unseam"]\n')
    monkeypatch.chdir(project / "src/deep")
    data = unseam_json("check", status=1)
    assert targets(data) == ["gpu", "mine"]
    assert data["gates"]["checked"] == {"share": "--fail-below-share 99%"}


def test_the_settings_in_use_are_named(unseam, project):
    said = unseam("check", "-t", "xnnpack").stderr
    assert said == "unseam: from pyproject.toml: models, fail-below-share.\n"


def test_flags_override_settings(unseam, unseam_json, project):
    (project / "chips/mine.toml").unlink()  # a setting that is not used is not followed
    assert targets(unseam_json("check", "-t", "gpu", "--fail-below-share", "0")) == ["gpu"]
    (project / "pyproject.toml").write_text(
        '[tool.unseam]\nrequire-whole = true\nfail-on = "hazard"'
    )
    path = saved(project, graphs.WRONG_ON_GPU)
    unseam("check", path, "--no-require-whole", status=1)
    unseam("check", path, "--fail-on", "none", status=1)
    unseam("check", path, "--no-require-whole", "--fail-on", "none")


def test_settings_can_be_ignored_or_named(unseam, unseam_json, project):
    assert targets(unseam_json("check", "models", "--no-config")) == ["gpu", "xnnpack"]
    assert "Missing argument" in unseam("check", "--no-config", status=2).stderr
    (project / "chips/ci.toml").write_text('[tool.unseam]\ntargets = "mine.toml"\n')
    assert targets(unseam_json("check", "models", "--config", "chips/ci.toml")) == ["mine"]
    said = unseam("check", "models", "--config", "chips/mine.toml", status=2).stderr
    assert "has no [tool.unseam]" in said


def test_the_search_ends_at_the_repository(unseam_json, project, monkeypatch):
    (project / "src/.git").mkdir()
    (project / "src/pyproject.toml").write_text("another project's, and not TOML")
    monkeypatch.chdir(project / "src")
    assert unseam_json("check", "../models")["gates"] is None


def test_fix_shares_the_settings_but_not_the_baseline(unseam_json, project):
    (project / "pyproject.toml").write_text(
        '[tool.unseam]\ntargets = "gpu"\nallow = "io"\nrequire-whole = true\nbaseline = "no.toml"'
    )
    data = unseam_json("fix", saved(project, graphs.WIDE_OUTPUT), "--verify", "none")
    assert data["gates"]["passed"]
    assert list(data["gates"]["checked"]) == ["whole"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(unseam_json, project, encoding):
    text = SETTINGS.replace("fail-below-share", "Fail_Below_Share").replace("s/", "s\\\\")
    (project / "pyproject.toml").write_text(text, encoding=encoding, newline="\r\n")
    assert targets(unseam_json("check", status=1)) == ["gpu", "mine"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("targets", "target", 'line 6: there is no setting "target". Did you mean targets?'),
        ('"gpu"', '\n"gup"', "line 7: there is no target 'gup'"),
        ("*.tflite", "*.lite", "line 5: no file matches"),
        ('"99%"', "99", "line 7: fail-below-share must be a share"),
        ('"99%"', "99%", "line 7: not valid TOML"),
        ('below-share = "99%"', 'on = ["flexx"]', "line 7: there is no fault"),
        ("fail-below-share", "require-whole", "line 7: require-whole must be true or false"),
        ("fail-below-share", "tool-python", "line 7: there is no setting"),
        ("fail-below-share", "device", "line 7: there is no device"),
        ("fail-below-share", "allow", "line 7: there is no opt-in"),
    ],
)
def test_errors_name_the_file_and_the_line(unseam, project, old, new, message):
    (project / "pyproject.toml").write_text(SETTINGS.replace(old, new))
    assert f"unseam: pyproject.toml, {message}" in unseam("check", status=2).stderr
