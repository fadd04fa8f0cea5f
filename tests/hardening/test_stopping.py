"""Real signals and real write failures leave no partial file, scratch folder or process."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.hardening.commands import Sandbox, descendants, eventually, has_ended, posix_only
from unseam.execute.process import ChildProcess

# Summing an endless iterator is one native call, which keeps the interpreter's lock.
_STUCK = """
import itertools, os, pathlib, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
pathlib.Path('stuck').touch()
sum(itertools.repeat(0))
"""
_PARENTS = {
    "engine": "from unseam.execute.process import ChildProcess\n"
    "ChildProcess(600).call(exec, sys.argv[1], {})",
    "tool": "from unseam.execute.guard import run_tool\n"
    "run_tool([sys.executable, '-c', sys.argv[1]])",
}


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@posix_only
@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("fix m.tflite -t gpu -o out.tflite", "SIGTERM"),
        ("verify m.tflite -o out.txt", "SIGHUP"),
        ("compile m.tflite -b xnnpack --no-cache -o out.unseam", "SIGINT"),
        ("bench m.tflite --min_secs 100 --max_secs 100 --load 1 -o out.txt", "SIGTERM"),
        pytest.param(f"check {'m.tflite ' * 2000} --live -t xnnpack -j 2", "SIGTERM", id="check"),
        ("run m.tflite -b xnnpack --no-cache -o out.npz", "SIGTERM"),
        ("profile -o out.toml", "SIGINT"),
    ],
)
def test_a_signal_leaves_nothing(sandbox, words, name):
    number = getattr(signal, name)
    # A shell starts a background job with Ctrl-C ignored.
    heeding = partial(signal.signal, number, signal.SIG_DFL)
    with sandbox.start(words, preexec_fn=heeding) as command:
        wanted = 6 if "-j 2" in words else 2  # each child has a guard, and a worker has a child
        assert eventually(lambda: len(descendants(command)) >= wanted or command.poll() is not None)
        children = descendants(command)
        command.send_signal(number)
        _, errors = command.communicate()
    assert (command.returncode, errors) == (128 + number, "unseam: interrupted.\n")
    assert sandbox.new_files() == []
    assert eventually(lambda: all(map(has_ended, children)))


@pytest.mark.parametrize("parent", _PARENTS)
def test_a_stuck_child_ends_when_its_parent_is_killed(tmp_path, parent):
    command = [sys.executable, "-c", f"import pathlib, sys\n{_PARENTS[parent]}", _STUCK]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        assert eventually((tmp_path / "stuck").exists)
        children = descendants(process)
        process.kill()
    try:
        assert eventually(lambda: all(map(has_ended, children)))
    finally:
        for child in children:
            if not has_ended(child):
                child.kill()


@pytest.mark.parametrize(("name", "said"), [((), "it"), (("LiteRT",), "LiteRT")])
def test_a_crash_names_its_name_and_leaves_no_process(name, said):
    before = set(psutil.Process().children())
    reply = ChildProcess(120, *name).call(os._exit, 3)
    assert reply.failure == f"{said} crashed (exit status 3)"
    assert set(psutil.Process().children()) <= before


def test_a_reply_has_what_that_call_printed_even_if_it_crashed():
    dying = "import os; os.write(1, b'last'); os._exit(1)"
    with ChildProcess(120) as child:
        logs = [child.call(os.write, 2, text).log for text in (b"a long one", b"", b"short")]
        logs += [child.call(exec, dying).log, child.call(os.write, 1, b"new").log]
    assert logs == ["a long one", "", "short", "last", "new"]


@posix_only
@pytest.mark.parametrize(
    ("words", "room"),
    [
        ("check m.tflite --format json -o out.json", 100),
        ("fix m.tflite -t gpu -o out.tflite", 100),
        ("fix m.tflite -t gpu -o out.tflite", 0),
        ("arena m.tflite -o out.tflite", 100),
        ("run m.tflite -b xnnpack --no-cache --no-rewrite --device pixel-4 -o out.npz", 100),
    ],
)
def test_a_full_disk_leaves_nothing(sandbox, words, room):
    import resource

    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    with sandbox.start(words, preexec_fn=limit) as command:
        _, errors = command.communicate()
    assert command.returncode == 2
    assert errors.startswith("unseam: ")
    assert len(errors.splitlines()) == 1
    assert sandbox.new_files() == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
def test_a_full_stdout_is_an_error(sandbox):
    with Path("/dev/full").open("wb") as full, sandbox.start("explain", stdout=full) as command:
        _, errors = command.communicate()
    assert (command.returncode, errors) == (2, "unseam: no space left on device.\n")


@posix_only
def test_a_closed_pipe_is_no_failed_gate(sandbox):
    with sandbox.start("check m.tflite") as command:
        command.stdout.close()
        errors = command.stderr.read()
    assert (command.returncode, errors) == (141, "")
