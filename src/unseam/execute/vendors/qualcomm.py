"""LiteRT's compiler plugin for Qualcomm's NPU, which puts each op to the QNN libraries.

Those libraries are proprietary. Qualcomm publishes an x86-64 build of them in `onnxruntime-qnn`.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from unseam.execute.vendors import ToolVerdict
from unseam.execute.vendors.plugins import Plugin, ask_plugin

_QNN_ERROR = re.compile(r"<E> (.*)")
_ONLY_A_STATUS = re.compile(r" failed \d+")
_VERDICT = re.compile(r"Failed to validate op (\S+)")
_REFUSAL = re.compile(
    r"QNN op validation failed: '([^']+)'.*?LiteRT Op #.*?Outputs:\s+\[0\] name=.(\w*)", re.DOTALL
)


def _reasons(qnn_log: str, plugin_log: str) -> dict[str, str]:
    """QNN says why it refuses a node of its own, and the plugin says which op that stood for."""
    by_node: dict[str, str] = {}
    cause = None
    for error in _QNN_ERROR.findall(qnn_log):
        if verdict := _VERDICT.match(error):
            if cause:
                by_node[verdict[1]] = cause
            cause = None
        elif not (cause or _ONLY_A_STATUS.search(error)):
            cause = re.sub(r"^\[\d+\]", "an operand", error.split(" in the node ")[0].strip())
    refusals = _REFUSAL.findall(plugin_log)
    return {result: by_node[node] for node, result in refusals if node in by_node}


_PLUGIN = Plugin(
    folder="qualcomm",
    manufacturer="Qualcomm",
    chip="SM8650",
    package="onnxruntime-qnn",
    libraries="onnxruntime_qnn",
    advice="On x86-64 Linux, install `ai-edge-litert==2.2.0 onnxruntime-qnn==2.7.0` "
    "in an environment of their own, and name it by --tool-python",
    reasons=_reasons,
)


def ask_many(paths: Sequence[Path], target: str, python: Path) -> list[ToolVerdict]:
    return ask_plugin(_PLUGIN, paths, python)
