"""Counting the instructions of an inference on Arm cores, under qemu-user.

Counts repeat to within 0.1% on any host, however busy. They are not cycles: they know nothing of
caches, or of how many instructions a core issues at once.
"""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np

from unseam.cost import Core, Kernel
from unseam.ir import Array
from unseam.ir.text import parse
from unseam.tflite import to_bytes

# QEMU's nearest CPU, and the part number by which XNNPACK picks its kernels.
_CPUS = {
    Core.A53: ("cortex-a53", 0xD03),
    Core.A76: ("cortex-a76", 0xD0B),
    Core.A710: ("max,sve=off,sme=off,pauth-impdef=on", 0xD47),
}
ARM_CORES = tuple(_CPUS)

_WARMING_CALLS = 12  # until Python has specialised the code around the call
_HERE = Path(__file__).parent


def _installed() -> Path:
    if not shutil.which("qemu-aarch64"):
        raise SystemExit("qemu-aarch64 was not found. On Debian 12: apt install qemu-user gcc")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    litert = version("ai-edge-litert")
    folder = cache / f"unseam-arm-{litert}"
    if not (folder / "counter.so").exists():
        subprocess.run(["bash", _HERE / "install.sh", folder, litert], check=True, stdout=2)
    return folder


class Emulator:
    """One core. It remembers every count on disk, as a large model takes minutes."""

    def __init__(self, core: Core) -> None:
        self.core, self.installed = core, _installed()
        self.counts = self.installed / "counts" / core
        self.counts.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp())
        self.guest: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        shutil.rmtree(self.folder)

    def count(self, model: bytes, sample: Sequence[Array], kernel: Kernel) -> int | None:
        """The instructions of a warm call from Python, on one thread. None if the model fails."""
        key = hashlib.sha256(model + kernel.encode())
        for value in sample:
            key.update(repr(value.shape).encode() + value.tobytes())
        if (known := self.counts / key.hexdigest()).exists():
            return int(known.read_text())
        if self.guest is None:
            self.guest = self._start()
            for _ in range(_WARMING_CALLS):
                if not self._ask(to_bytes(parse("NEG(f32[1])")), [np.ones(1, "f4")], kernel):
                    raise SystemExit(f"LiteRT does not run under qemu. Remove {self.installed}.")
        if (count := self._ask(model, sample, kernel)) is not None:
            known.write_text(str(count))
        return count

    def _ask(self, model: bytes, sample: Sequence[Array], kernel: Kernel) -> int | None:
        guest = self.guest
        assert guest and guest.stdin and guest.stdout
        (self.folder / "model.tflite").write_bytes(model)
        np.savez(self.folder / "inputs.npz", *sample)
        print(kernel, file=guest.stdin, flush=True)
        totals = []
        for line in guest.stdout:
            match line.split():
                case ["total", total]:
                    totals.append(int(total))
                case ["done"]:
                    return totals[-1] - totals[-2]
                case ["failed"]:
                    return None
        self._stop()  # it crashed
        return None

    def _start(self) -> "subprocess.Popen[str]":
        cpu, part = _CPUS[self.core]
        # QEMU looks for a path under this root first, so the guest reads this /proc/cpuinfo.
        root = self.folder / "root"
        (root / "proc").mkdir(parents=True, exist_ok=True)
        for name in ("lib", "usr"):
            with suppress(FileExistsError):
                (root / name).symlink_to(self.installed / "root" / name)
        fields = (
            f"CPU implementer: 0x41\nCPU architecture: 8\nCPU variant: 0x1\nCPU part: {part:#x}"
        )
        entries = (
            f"processor: {n}\n{fields}\nCPU revision: 0\n" for n in range(os.cpu_count() or 1)
        )
        (root / "proc/cpuinfo").write_text("\n".join(entries))
        qemu = [shutil.which("qemu-aarch64"), "-cpu", cpu, "-L", root]
        command = [*qemu, "-plugin", self.installed / "counter.so", root / "usr/bin/python3"]
        return subprocess.Popen(
            [*map(str, command), str(_HERE / "guest.py")],
            cwd=self.folder,
            env={"PYTHONPATH": str(self.installed / "packages"), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def _stop(self) -> None:
        if self.guest:
            self.guest.kill()
            self.guest.communicate()
            self.guest = None
