"""An Android phone over adb, on which LiteRT's own `benchmark_model` runs the models.

There are two tools of that name: the classic one has the Interpreter's delegates, and the current
one has CompiledModel's accelerators. Each lists its flags, which tells them apart.
"""

import math
import os
import re
import secrets
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from unseam.errors import UnseamError
from unseam.execute.guard import run_tool
from unseam.ir import Model
from unseam.logs import Run, parse_log
from unseam.logs.benchmark_tool import Figures, read_figures
from unseam.tflite import write_model

Flags: TypeAlias = Mapping[str, object]

_SCRATCH = "/data/local/tmp"
_LIBRARIES = ("libLiteRt*.so", "libQnn*.so", "libhexagon_*.so")
_QUICK, _PUSHING, _LOADING = 60, 900, 600  # seconds
_STATUS = re.compile(r"\nunseam: exit status (\d+)\s*\Z")
_CLASSIC: dict[str, Flags] = {
    "builtin": {"use_xnnpack": False},
    "xnnpack": {"use_xnnpack": True},
    "gpu-classic": {"use_gpu": True, "gpu_backend": "cl"},
    "gpu-classic-gl": {"use_gpu": True, "gpu_backend": "gl"},
    "nnapi": {"use_nnapi": True},
    "hexagon": {"use_hexagon": True, "hexagon_lib_path": "."},
}
_CURRENT: dict[str, Flags] = {
    "xnnpack": {"use_cpu": True},
    "gpu": {"use_gpu": True},
    "qualcomm": {
        "use_npu": True,
        "dispatch_library_path": ".",
        "compiler_plugin_library_path": ".",
    },
}


class Trial(NamedTuple):
    """One start of the tool."""

    run: Run
    figures: Figures | None
    failure: str | None


class Adb(NamedTuple):
    """What the user named."""

    serial: str  # empty for the only phone that is attached
    tool: Path

    @staticmethod
    def of(adb: str | bool | None, tool: str | os.PathLike[str] | None) -> "Adb | None":
        if adb is None or adb is False:
            if tool is not None:
                raise UnseamError("--benchmark-model needs --adb.")
            return None
        if (serial := "" if adb is True else adb).endswith(".tflite"):
            raise UnseamError(f"--adb took {serial} for a serial number; put the models before it.")
        if tool is None:
            raise UnseamError("--adb needs --benchmark-model: LiteRT's tool, built for Android.")
        if not Path(tool).is_file():
            raise UnseamError(f"there is no file {tool}; name benchmark_model, built for Android.")
        return Adb(serial, Path(tool))


class Phone:
    """The tool and the models lie in a folder of their own, which is removed on leaving."""

    def __init__(self, serial: str, tool: Path) -> None:
        if (adb := shutil.which("adb")) is None:
            raise UnseamError("adb is not on the PATH; it comes with Android's platform tools.")
        self._command = [adb, *["-s", serial] * bool(serial)]
        self._tool, self._folder = tool, f"{_SCRATCH}/unseam-{secrets.token_hex(6)}"
        self._pushed: dict[int, tuple[Model, str]] = {}
        self.name, self.flags = "", frozenset[str]()

    def __enter__(self) -> Self:
        self.name = self._demand(["getprop", "ro.product.model"]).strip() or "an Android device"
        try:
            self._demand(["mkdir", self._folder])
            self._push(self._tool, "benchmark_model")
            for library in (path for each in _LIBRARIES for path in self._tool.parent.glob(each)):
                self._push(library, library.name)
            self._demand(["chmod", "755", f"{self._folder}/benchmark_model"])
            _, usage = self._start(["--help"], _QUICK)
            self.flags = frozenset(re.findall(r"^\s*--([\w-]+)=", usage, re.M))
            if "graph" not in self.flags:
                raise UnseamError(f"{self._tool} does not run on {self.name}: {_last_line(usage)}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(UnseamError):  # the phone is gone, and the first error says so
            self._shell(shlex.join(["rm", "-rf", self._folder]), _QUICK)

    @property
    def delegates(self) -> Mapping[str, Flags]:
        """The flags that choose each delegate that this build of the tool has."""
        table = _CURRENT if "use_cpu" in self.flags else _CLASSIC
        return {name: flags for name, flags in table.items() if self.flags.issuperset(flags)}

    def lacks(self, delegate: str) -> str | None:
        if delegate in self.delegates:
            return None
        return f"{self._tool.name} has no {delegate}, only {', '.join(self.delegates)}"

    def run(self, model: Model, delegate: str, flags: Flags, seconds: float) -> Trial:
        """`seconds` is the most that the calls may take; loading has a limit of its own."""
        if unknown := sorted(flags.keys() - self.flags):  # it would ignore them
            raise UnseamError(f"{self._tool} has no flag --{unknown[0]}.")
        given = {"graph": self._file(model), **self.delegates[delegate], **flags}
        words = [f"--{name}={_spelled(value)}" for name, value in given.items()]
        status, log = self._start(words, _LOADING + seconds)
        run = next(reversed(parse_log(log)), Run(1))
        run.model = None  # our name for it, which is not the user's
        figures = read_figures(log)
        causes = [said.failure for said in run.delegations if said.failure]
        if status or not figures:
            causes.append(f"benchmark_model ended with status {status}: {_last_line(log)}")
        return Trial(run, None if causes else figures, next(iter(causes), None))

    def _file(self, model: Model) -> str:
        if id(model) not in self._pushed:
            name = f"{len(self._pushed)}.tflite"
            with tempfile.TemporaryDirectory(prefix="unseam-") as scratch:
                write_model(model, path := Path(scratch, name))
                self._push(path, name)
            self._pushed[id(model)] = model, name
        return self._pushed[id(model)][1]

    def _start(self, words: list[str], seconds: float) -> tuple[int, str]:
        """The phone keeps the time limit too, so that the tool ends even if the cable is pulled."""
        command = shlex.join(["timeout", str(math.ceil(seconds)), "./benchmark_model", *words])
        folder = shlex.quote(self._folder)
        line = f"cd {folder} && LD_LIBRARY_PATH={folder} ADSP_LIBRARY_PATH={folder} {command}"
        return self._shell(line, seconds + _QUICK)

    def _demand(self, words: list[str]) -> str:
        status, output = self._shell(shlex.join(words), _QUICK)
        if status:
            raise UnseamError(f"{words[0]} failed on the phone: {_last_line(output)}")
        return output

    def _shell(self, line: str, seconds: float) -> tuple[int, str]:
        """adb's own status does not tell a command's failure from a lost phone."""
        done = self._adb(
            ["shell", f"{{ {line}; }} 2>&1; s=$?; echo; echo unseam: exit status $s"], seconds
        )
        if ending := _STATUS.search(done.stdout):
            return int(ending[1]), done.stdout[: ending.start()]
        raise UnseamError(f"adb does not reach the phone: {_last_line(done.stdout + done.stderr)}")

    def _push(self, path: Path, name: str) -> None:
        done = self._adb(["push", str(path.resolve()), f"{self._folder}/{name}"], _PUSHING)
        if done.returncode:
            raise UnseamError(f"adb cannot push {name}: {_last_line(done.stdout + done.stderr)}")

    def _adb(self, words: list[str], seconds: float) -> subprocess.CompletedProcess[str]:
        try:
            return run_tool([*self._command, *words], seconds, stdin=subprocess.DEVNULL)
        except subprocess.TimeoutExpired:
            raise UnseamError(f"adb {words[0]} gave no answer in {seconds:.0f} seconds.") from None
        except OSError as error:
            raise UnseamError(f"cannot start adb: {error.strerror}.") from None


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:300] or "it printed nothing"
