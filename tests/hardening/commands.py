"""The real command, in a process of its own, with folders that a test can look into."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from unseam.ir.text import parse
from unseam.tflite import write_model

posix_only = pytest.mark.skipif(os.name != "posix", reason="it uses POSIX signals or limits")

SPLIT = """
    x = CONV_2D(f32[1, 4, 4, 8], const(f32[16, 3, 3, 8]), const(f32[16]))
    y = RESHAPE(TANH(RESHAPE(x, [1, 2, 2, 4, 16])), [1, 4, 4, 16])
"""


class Sandbox:
    def __init__(self, folder):
        self.work, self.scratch = folder / "work", folder / "scratch"
        self.work.mkdir()
        self.scratch.mkdir()
        write_model(parse(SPLIT), self.work / "m.tflite")

    def start(self, words, **options):
        scratch = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.scratch))
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        command = [sys.executable, "-B", "-m", "unseam", *words.split()]
        return subprocess.Popen(command, cwd=self.work, env=os.environ | scratch, **options)

    def new_files(self):
        found = [*self.work.iterdir(), *self.scratch.iterdir()]
        return [path.name for path in found if path.name != "m.tflite"]


def eventually(condition):
    """The deadline only keeps a failing test from hanging."""
    deadline = time.monotonic() + 120
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return result


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
