import json

import pytest
from click.testing import CliRunner

from unseam.cli import main


@pytest.fixture
def unseam(tmp_path, monkeypatch):
    """Runs the command in a fresh folder. Any exception but an exit would be a traceback."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def unseam_json(unseam):
    def run(*arguments, status=0):
        data = json.loads(unseam(*arguments, "--format", "json", status=status).stdout)
        assert data["schema"] == 1
        return data

    return run
