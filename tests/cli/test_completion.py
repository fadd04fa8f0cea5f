import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import BashComplete

from unseam.cli import main

ASK = {
    "bash": 'eval "$(unseam completion bash)"; COMP_WORDS=(unseam fix m --allow io,stat);'
    ' COMP_CWORD=4; _unseam_completion unseam; printf "%s\\n" "${COMPREPLY[@]}"',
    "fish": 'unseam completion fish | source; complete -C "unseam fix m --allow io,stat"',
}


def completed(line):
    *before, typed = line.split(" ")
    items = BashComplete(main, {}, "unseam", "").get_completions(before, typed)
    return [item.value if item.type == "plain" else f"<{item.type}>" for item in items]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("che", ["check"]),
        ("check ", ["<file>"]),
        ("check m -t gp", ["gpu", "gpu-classic", "gpu-classic-gl"]),
        ("check m -t gpu,x", ["gpu,xnnpack"]),
        ("check m -t mi", ["mine.toml"]),
        ("check m -t chips/", ["<file>"]),
        ("check m --baseline ", ["<file>"]),
        ("check m --format s", ["sarif"]),
        ("check m --fail-on flex,", ["flex,hazard"]),
        ("check m --device pixel-4", ["pixel-4"]),
        ("fix m -o ", ["<file>"]),
        ("fix m --allow stat", ["static-shapes", "stateless"]),
        ("fix m --skip broadcast-as-t", ["broadcast-as-tile"]),
        ("explain flex0", ["FLEX001", "FLEX002"]),
        ("run m -b xn", ["xnnpack"]),
        ("schema ch", ["check"]),
    ],
)
def test_what_can_follow(tmp_path, monkeypatch, line, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").touch()
    assert completed(line) == expected


@pytest.mark.parametrize("shell", ASK)
def test_in_a_real_shell(tmp_path, shell):
    if sys.platform != "linux" or not shutil.which(shell):  # the bash of macOS is too old
        pytest.skip(f"needs {shell} on Linux")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(tmp_path)}
    said = subprocess.check_output([shell, "-c", ASK[shell]], env=environment, text=True)
    assert sorted(said.split()) == ["io,stateless", "io,static-shapes"]
