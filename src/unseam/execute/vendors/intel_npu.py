"""LiteRT's compiler plugin for Intel's NPU. It is linked against one release of OpenVINO."""

from collections.abc import Sequence
from pathlib import Path

from unseam.execute.vendors import ToolVerdict
from unseam.execute.vendors.plugins import Plugin, ask_plugin

_PLUGIN = Plugin(
    folder="intel_openvino",
    manufacturer="IntelOpenVINO",
    chip="LNL",
    package="openvino",
    libraries="openvino/libs",
    advice="Install Unseam's extra `intel-npu`, or name an environment with "
    "`ai-edge-litert==2.4.1 openvino==2026.5.0` by --tool-python",
)


def ask_many(paths: Sequence[Path], target: str, python: Path) -> list[ToolVerdict]:
    return ask_plugin(_PLUGIN, paths, python)
