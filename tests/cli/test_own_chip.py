import re
from pathlib import Path

import pytest

from tests import graphs
from tests.graphs import saved
from tests.packages import declare
from unseam import list_targets
from unseam.example import write_example
from unseam.report.pages_text import targets_text
from unseam.targets.declared import description, limits

PAGE = (Path(__file__).parents[2] / "docs" / "your-own-chip.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def test_the_manual_s_example(unseam, unseam_json):
    first, second = blocks("toml")[:2]
    Path("acme.toml").write_text(first)
    model = write_example(Path("unseam-demo"))
    lines = blocks("console")[0].splitlines()
    check, fix = (line.split()[2:] for line in lines if line.startswith("$"))
    text = unseam(*check).stdout
    assert "on acme (Acme SDK 3.1): 2 partitions" in text
    assert text.endswith("-t acme.toml`.\n")
    fixed = unseam_json(*fix)
    assert fixed["verification"]["passed"]
    assert fixed["targets"]["acme"]["after"]["outcome"] == "whole"

    Path("acme2.toml").write_text(second)
    report = unseam_json("check", model, "-t", "acme2.toml")["models"][0]["targets"]["acme2"]
    ranks = [reason["message"] for reason in report["reasons"] if reason["code"] == "RANK001"]
    assert ranks == ["rank 6, limit 5"]
    Path("acme2.toml").write_text(second.replace("GATHER", "GAHTER"))
    assert unseam("check", model, "-t", "acme2.toml", status=2).stderr == blocks("text")[0]


def test_the_manual_has_every_key():
    for key in (*description.KEYS, *limits.KEYS):
        assert re.search(rf"`\[?{key}(\.NAME)?\]?`", PAGE), key


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A package with entry points, good and bad."""
    site = tmp_path / "site"
    declare(
        site,
        "chips",
        "[unseam.targets]\nas-text = test_chips:TEXT\nas-path = test_chips:path\n"
        "absent = no_such_chips:TEXT\nnumber = test_chips:NUMBER\ntypo = test_chips:TYPO\n"
        "gpu = test_chips:TEXT\n",
    )
    (site / "chip.toml").write_text('format = 1\nextends = "as-text"\nops.add = "TANH"')
    (site / "test_chips.py").write_text(
        "from pathlib import Path\n"
        "TEXT, TYPO, NUMBER = 'format = 1\\nops.add = \"ABS\"', 'format = 1\\nopps = 1', 4\n"
        "def path(): return Path(__file__).with_name('chip.toml')\n"
    )
    monkeypatch.syspath_prepend(site)


def test_entry_points(installed, unseam, unseam_json, tmp_path):
    model = saved(tmp_path, graphs.WHOLE)
    targets = unseam_json("check", model, "-t", "as-text,as-path,gpu")["models"][0]["targets"]
    outcomes = {name: report["outcome"] for name, report in targets.items()}
    assert outcomes == {"as-text": "none", "as-path": "whole", "gpu": "whole"}
    assert "Did you mean as-path?" in unseam("check", model, "-t", "as-pth", status=2).stderr
    assert "typo, line 2" in unseam("check", model, "-t", "typo", status=2).stderr

    listed = list_targets(probe=False)
    assert {each.name for each in listed if each.problem} == {"absent", "gpu", "number", "typo"}
    assert {"as-text", "as-path", "gpu"} <= {each.name for each in listed if not each.problem}
    assert re.search("absent .*broken: .*No module named", targets_text(listed))
