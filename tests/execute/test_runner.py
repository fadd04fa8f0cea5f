"""`--runner`, on real Pythons, real old runtimes and a real sshd."""

import getpass
import io
import json
import os
import pickle
import shlex
import socket
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import psutil
import pytest
from click.testing import CliRunner

import unseam
from tests.hardening.commands import eventually, has_ended
from tests.tools import PYTHONS, SSHD
from unseam.cli import main
from unseam.compare.inputs import draw_inputs
from unseam.execute import LiteRT, process, remote, wire
from unseam.execute.process import ChildProcess
from unseam.ir.text import parse
from unseam.tflite import write_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="its runners are shell scripts")

THIS, OLD = sys.executable, str(PYTHONS["old_runtime"])
SHUFFLE = "RESHAPE(TRANSPOSE(RESHAPE(RELU(f32[1,2,2,6]), [1,2,2,2,3]), [0,1,2,4,3]), [1,2,2,6])"
QUICK = {"runs": 3, "min_seconds": 0, "warmup_seconds": 0}
# One native call, which keeps the interpreter's lock.
STUCK = "import itertools; sum(itertools.repeat(0))"
VALUES = [
    np.arange(6, dtype=np.float32).reshape(2, 3).T,
    np.array(True),
    np.zeros((0, 3), np.int64),
    np.array([b"a", b"bc"]),
    np.array([[b"a\0"], [b""]], object),
    np.array([1j], np.complex64),
]


def saved(folder, text):
    write_model(parse(text), folder / "model.tflite")
    return folder / "model.tflite"


def script(text):
    return ["sh", "-c", text, "sh"]


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    """The words that reach a server of our own, on loopback, with keys made for it."""
    folder = tmp_path_factory.mktemp("ssh")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    settings = {
        "ListenAddress": f"127.0.0.1:{port}", "HostKey": folder / "host", "PidFile": "none",
        "AuthorizedKeysFile": folder / "user.pub", "StrictModes": "no",
        "PasswordAuthentication": "no", "KbdInteractiveAuthentication": "no",
        "SetEnv": f"HOME={folder}",
    }  # fmt: skip
    options = [f"-o{name}={value}" for name, value in settings.items()]
    with subprocess.Popen(
        [SSHD, "-De", "-f", os.devnull, *options], stderr=subprocess.PIPE
    ) as sshd:
        try:
            assert b"listening" in (said := sshd.stderr.readline()), said
            yield [
                "ssh", "-F", "none", "-i", str(folder / "user"), "-p", str(port),
                "-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oIdentityAgent=none",
                f"-oUserKnownHostsFile={folder / 'known'}", f"{getpass.getuser()}@127.0.0.1",
            ]  # fmt: skip
        finally:
            sshd.terminate()


@pytest.mark.old_runtime
def test_an_old_python_takes_all_that_is_sent_and_every_kind_of_array():
    with ChildProcess(120, runner=OLD) as child:
        for name in remote.SENT:
            assert child.call(exec, f"import unseam.{name}", {}).failure is None
        echoed = child.call(list, VALUES).value
        assert "not sent" in child.call(exec, "import unseam.ir", {}).failure
    for sent, back in zip(VALUES, echoed, strict=True):
        np.testing.assert_array_equal(back, sent, strict=True)


def test_plain_answers_keep_their_types():
    file, small = io.BytesIO(), np.array([1.5], ml_dtypes.bfloat16)
    plain = {1: (b"x", None, float("inf")), "a": [True, np.int8(3)]}
    wire.write_answer(file, [plain, small])
    file.seek(0)
    back, array = wire.decode(*wire.read(file), trusted=False)
    assert (back, type(back["a"][1])) == (plain, np.int8)
    assert (array.dtype, array[0], array.flags.writeable) == (small.dtype, 1.5, True)


def test_nothing_that_comes_back_is_unpickled(tmp_path):
    bomb = f"type('B', (), {{'__reduce__': lambda _: (open, ({str(tmp_path / 'hit')!r}, 'w'))}})()"
    with ChildProcess(120, runner=THIS) as child, pytest.raises(unseam.UnseamError, match="no ans"):
        child.call(eval, bomb, {})
    assert not (tmp_path / "hit").exists()
    pointers = [b'{"array": [[1], "|O"]}', bytes(8)]
    for is_pickle, parts in ((False, pointers), (True, [pickle.dumps(1)]), (False, [b"[" * 10**5])):
        with pytest.raises(wire.Garbled):
            wire.decode(is_pickle, parts, trusted=False)


@pytest.mark.old_runtime
def test_each_command_runs_on_an_old_runtime_and_names_it(tmp_path):
    model, fixed = saved(tmp_path, SHUFFLE), tmp_path / "fixed.tflite"
    for words in (
        ["fix", model, "-t", "gpu", "-o", fixed],
        ["verify", model, fixed],
        ["check", model, "--live", "-t", "xnnpack"],
        ["bench", model, "--no-compare", "--num_runs=3", "--min_secs=0", "--warmup_min_secs=0"],
    ):
        done = CliRunner().invoke(main, [*map(str, words), "--runner", OLD])
        assert (done.exit_code, "tflite-runtime 2.14.0" in done.output) == (0, True), done.output
    with pytest.raises(unseam.UnseamError, match=r"does not work on the runner, tflite-runtime"):
        unseam.verify(model, on="gpu", runner=OLD)


@pytest.mark.old_runtime
def test_it_is_the_old_runtime_that_judges(litert):
    too_new = parse("STABLEHLO_MINIMUM(f32[4], f32[4], out=f32[4])")
    samples = [draw_inputs(too_new.graphs[0], 0)]
    assert litert.run(too_new, samples, "builtin").failure is None
    with LiteRT(runner=OLD) as old:
        assert old.run(too_new, samples, "builtin").failure


@pytest.mark.gpu
@pytest.mark.old_gpu
def test_an_old_gpu_computes_at_the_precision_asked_for():
    model, x = parse("MUL(f32[1, 2, 2, 4], 3.0)"), np.full((1, 2, 2, 4), 1.0001, np.float32)
    with LiteRT(runner=PYTHONS["old_gpu"]) as old:
        assert old.host.version == "2.1.4"
        full, half = (old.run(model, [[x]], engine) for engine in ("gpu", "gpu16"))
        assert old.observe(parse(SHUFFLE), "gpu").outcome == "partial"
    assert full.observation.outcome == half.observation.outcome == "whole"
    assert (full.outputs[0][0] == x * 3).all()
    assert (half.outputs[0][0] == 3).all()


@pytest.mark.ssh
def test_over_ssh(ssh, tmp_path):
    model, runner = saved(tmp_path, SHUFFLE), shlex.join([*ssh, THIS])
    fixed = unseam.fix(model, "xnnpack", runner=runner)
    assert fixed.verification.passed
    done = CliRunner().invoke(
        main, ["verify", str(model), fixed.outputs[0], "--runner", runner, "--format", "json"]
    )
    result = json.loads(done.output)
    assert (result["passed"], result["host"]["runtime"]) == (True, "LiteRT")


@pytest.mark.ssh
def test_over_ssh_a_crash_a_hang_and_a_lost_line_are_told_apart(ssh):
    with ChildProcess(120, "LiteRT", [*ssh, THIS]) as child:
        assert child.call(os.write, 2, b"late").log == "late"
        crashed = child.call(exec, "import os; os.write(2, b'last'); os.kill(os.getpid(), 9)", {})
        assert (crashed.failure, crashed.log[-4:]) == ("LiteRT crashed (SIGKILL)", "last")

        there = psutil.Process(child.call(os.getpid).value)
        both, child._time_limit = [there, there.parent()], 0.3
        assert "gave no answer" in child.call(exec, STUCK, {}).failure
        assert eventually(lambda: all(map(has_ended, both)))

        child._time_limit = 120
        there = psutil.Process(child.call(os.getpid).value)
        threading.Timer(0.2, child._process.kill).start()
        with pytest.raises(unseam.UnseamError, match="was lost"):
            child.call(exec, STUCK, {})
        assert eventually(lambda: has_ended(there))


@pytest.mark.parametrize(
    ("runner", "cause"),
    [
        ("", "is empty"),
        ("'unclosed", "no closing quotation"),
        ("no-such-python", "cannot be started: No such file"),
        (script("echo no route >&2; exit 255"), r"ended \(exit status 255\).*It said: no route"),
        (script("yes"), "does not start a Python"),
        (script("echo 'unseam: Python 3.7 linux 0'; cat"), "has Python 3.7; it needs 3.9"),
        ([THIS, "-I", "-S"], "No module named 'numpy'"),
        (script(f'{shlex.quote(THIS)} "$@" 2>&1'), "must keep stderr apart"),
        (script(f'exec {shlex.quote(THIS)} "$@" 2>/dev/null'), "drops stderr"),
    ],
)
def test_a_runner_that_does_not_work_says_why_and_leaves_nothing(tmp_path, runner, cause):
    model, before = saved(tmp_path, SHUFFLE), set(psutil.Process().children(recursive=True))
    with pytest.raises(unseam.UnseamError, match=cause):
        unseam.fix(model, runner=runner)
    assert set(psutil.Process().children(recursive=True)) <= before
    assert list(tmp_path.iterdir()) == [model]


def test_a_silent_runner_is_ended_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "START_LIMIT", 1.0)
    with pytest.raises(unseam.UnseamError, match="gave no answer in 1 s"):
        LiteRT(runner=script(f"sleep 600 & echo $! > {tmp_path}/pid; wait"))
    pid = int((tmp_path / "pid").read_text())
    assert eventually(lambda: not psutil.pid_exists(pid) or has_ended(psutil.Process(pid)))


def test_a_banner_and_a_path_with_spaces_do_no_harm(tmp_path):
    runner = tmp_path / "my python"
    runner.write_text(f'#!/bin/sh\nprintf "Welcome\\n$ "\nexec {shlex.quote(THIS)} "$@"\n')
    runner.chmod(0o700)
    with ChildProcess(120, runner=str(runner)) as child:
        assert child.call(len, Path(runner)).value == runner.stat().st_size


@pytest.mark.parametrize(
    ("command", "arguments", "cause"),
    [
        (unseam.check, {}, "needs --live"),
        (unseam.verify, {"on": "openvino"}, "only LiteRT's own"),
        (unseam.bench, {"profile": True}, "profiling does not work with --runner"),
        (unseam.bench, {"cores": [9999], **QUICK}, "cannot pin"),
    ],
)
def test_what_a_runner_cannot_do_is_refused(tmp_path, command, arguments, cause):
    with pytest.raises(unseam.UnseamError, match=cause):
        command(saved(tmp_path, SHUFFLE), runner=THIS, **arguments)
