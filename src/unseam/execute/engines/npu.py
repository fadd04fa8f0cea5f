"""LiteRT's NPU accelerator, through a vendor's compiler plugin and dispatch library."""

import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from unseam.execute.engines import host, native_log
from unseam.execute.engines.compiled import CompiledExecutable
from unseam.execute.engines.compiled_model import LiteRtGraph, run_trial, trial_part
from unseam.execute.engines.wiring import Wiring
from unseam.execute.interface import (
    Backend,
    BackendError,
    Device,
    Executable,
    Part,
    Settings,
    Writes,
)

_TARGETS = {"intel_openvino": "intel-npu", "qualcomm": "qualcomm"}
_queue = threading.RLock()


class Npu(Backend):
    """LiteRT's NPU accelerator, alone. It has not run on a real NPU.

    The vendor is the one whose dispatch library is in `ai_edge_litert/vendors/VENDOR/dispatch`, and
    the Linux wheel has Intel's. The probe runs a sum with the CPU ruled out, so it fails where
    there is no device.

    With `emulated`, Intel's plugin compiles for the CPU, so that this adapter can be tested. That
    needs `ai-edge-litert==2.3.0`, `openvino==2026.3.1` and `UNSEAM_TEST_BACKENDS=emulated-npu`.
    """

    name = "npu"
    writes = Writes.COPY

    def __init__(self, emulated: bool = False) -> None:
        self._emulated = emulated
        self._vendor = _vendor()
        self.target = _TARGETS.get(self._vendor.name) if self._vendor else None

    def missing(self) -> str | None:
        if self._vendor is None:
            return "LiteRT has no NPU dispatch library here; the NPU's vendor provides one"
        return None

    def probe(self) -> Device:
        vendor = self._vendor.name if self._vendor else ""
        try:
            run_trial(self.prepare(trial_part(), Settings()))
        except BackendError as error:
            cause = str(error).partition(";")[0].removeprefix("the NPU ")
            raise BackendError(
                f"no NPU answers LiteRT's {vendor} plugin, which needs the device and its driver "
                f"({cause})"
            ) from None
        version = host.litert_version()
        return Device("npu", f"{vendor} NPU", version, host.soc(), vendor, self._emulated)

    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        from ai_edge_litert.hardware_accelerator import HardwareAccelerator
        from ai_edge_litert.options import IntelOpenVinoGraphBackend, Options

        if cause := self.missing():
            raise BackendError(cause)
        options = Options(HardwareAccelerator.NPU)
        if self.target == "intel-npu":
            kinds = IntelOpenVinoGraphBackend
            options.intel_openvino_options.graph_backend = (
                kinds.CPU if self._emulated else kinds.NPU
            )
            if self._emulated:
                options.intel_openvino_options.configs_map = {"INFERENCE_PRECISION_HINT": "f32"}

        def compile_entry(_: int, wiring: Wiring) -> LiteRtGraph:
            with _queue:
                return LiteRtGraph(wiring, _environment(self._vendor), options, _queue)

        return CompiledExecutable("the NPU", part, compile_entry)


def _vendor() -> Path | None:
    package = find_spec("ai_edge_litert")
    if package is None or package.origin is None:
        return None
    found = Path(package.origin).parent.glob("vendors/*/dispatch/*LiteRtDispatch*")
    return min((library.parents[1] for library in found), default=None)


@cache
def _environment(vendor: Path) -> Any:
    from ai_edge_litert.environment import Environment

    with native_log.diverted():
        return Environment.create(
            compiler_plugin_path=str(vendor / "compiler"),
            dispatch_library_path=str(vendor / "dispatch"),
        )
