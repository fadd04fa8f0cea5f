"""Running one of LiteRT's NPU compiler plugins, through the wheel's `apply_plugin_main`.

The tool moves each partition into a subgraph of its own and puts a dispatch op in its place. It
keeps tensor names, so it is given a copy of the model in which each result is named after its op.
"""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from unseam.execute.guard import run_tool
from unseam.execute.process import why_ended
from unseam.execute.vendors import ToolVerdict
from unseam.ir import Model
from unseam.ir.copying import Copier, copy_model
from unseam.ir.graph import called_graphs
from unseam.targets.compiled import DISPATCH_OP
from unseam.tflite import read_model, write_model
from unseam.tflite.decode import Decoder, Table

TIME_LIMIT = 300.0

# Nothing is imported from the packages: OpenVINO sends telemetry when it is.
_LOCATE = """
import importlib.metadata, json, sys
found = {}
for name in sys.argv[1:]:
    for package in importlib.metadata.distributions(name=name):
        found.setdefault(name, [str(package.locate_file("")), package.version])
print(json.dumps(found))
"""
_LITERT = "ai-edge-litert"
_SHARES = 7  # into which a failed run is divided
_NOT_LOADED = re.compile(r"Could not load shared library .*?: (.*[^.\n])")
_ERROR = re.compile(r"^(?:ERROR|WARNING): \[(?!\w+_registry)[^\]]*\] +(\S.*)|^└ (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Plugin:
    folder: str  # under `ai_edge_litert/vendors`
    manufacturer: str
    chip: str
    package: str  # the distribution that holds the vendor's libraries
    libraries: str  # their folder, from the root of that distribution
    advice: str  # how to get a pair of packages that work together
    reasons: Callable[[str, str], dict[str, str]] | None = None  # by an op's result, from logs


class _Installed(NamedTuple):
    command: list[str]
    libraries: Path
    version: str


class _Missing(Exception):
    """The tool cannot be run."""


class _Failed(Exception):
    """The tool ran, and wrote no usable model."""


def ask_plugin(plugin: Plugin, paths: Sequence[Path], python: Path) -> list[ToolVerdict]:
    try:
        return _verdicts(plugin, _locate(plugin, python), [read_model(path) for path in paths])
    except _Missing as missing:
        return [ToolVerdict(unavailable=f"{missing}. {plugin.advice}")] * len(paths)


def _verdicts(plugin: Plugin, installed: _Installed, models: Sequence[Model]) -> list[ToolVerdict]:
    """The tool partitions each subgraph by itself, so many models share a run until one fails."""
    try:
        with tempfile.TemporaryDirectory(prefix="unseam-", ignore_cleanup_errors=True) as folder:
            graphs, reasons = _partition(plugin, installed, _labelled(models), Path(folder))
    except _Failed as failure:
        if len(models) == 1:
            return [ToolVerdict(version=installed.version, failure=str(failure))]
        size = -(-len(models) // _SHARES)
        shares = (models[start : start + size] for start in range(0, len(models), size))
        return [verdict for share in shares for verdict in _verdicts(plugin, installed, share)]
    verdicts = []
    for number, (model, (partitions, stayed)) in enumerate(zip(models, graphs, strict=False)):
        # No plugin takes an op without a result. A composite is left if any part of it is.
        labels = {i: _label(number, i) for i in range(model.graphs[0].op_count)}
        ops = enumerate(model.graphs[0].ops)
        left = frozenset(i for i, op in ops if labels[i] in stayed or not op.outputs)
        said = {i: reasons[labels[i]] for i in left if labels[i] in reasons}
        verdicts.append(ToolVerdict(left, partitions, said, installed.version))
    return verdicts


def _locate(plugin: Plugin, python: Path) -> _Installed:
    command = [str(python), "-c", _LOCATE, _LITERT, plugin.package]
    try:
        found = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=60))
    except (OSError, ValueError, subprocess.SubprocessError):
        raise _Missing(f"{python} does not run as a Python interpreter") from None
    if absent := [name for name in (_LITERT, plugin.package) if name not in found]:
        raise _Missing(f"{python} does not have {' or '.join(absent)}")
    wheel = Path(found[_LITERT][0], "ai_edge_litert")
    tool = next(wheel.glob("tools/apply_plugin_main*"), None)
    compiler = wheel / "vendors" / plugin.folder / "compiler"
    if tool is None or not compiler.is_dir():
        raise _Missing(f"this build of {_LITERT} has no {plugin.manufacturer} compiler plugin")
    options = {"soc_manufacturer": plugin.manufacturer, "soc_model": plugin.chip, "libs": compiler}
    return _Installed(
        [str(tool), "--cmd=partition", *(f"--{name}={value}" for name, value in options.items())],
        Path(found[plugin.package][0], plugin.libraries),
        ", ".join(f"{name} {version}" for name, (_, version) in found.items()),
    )


def _partition(
    plugin: Plugin, installed: _Installed, model: Model, folder: Path
) -> tuple[list[tuple[int, set[str]]], dict[str, str]]:
    given, result = folder / "given.tflite", folder / "result.tflite"
    write_model(model, given)
    search = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"
    folders = filter(None, [str(installed.libraries), os.environ.get(search)])
    try:
        run = run_tool(
            [*installed.command, f"--model={given}", f"--o={result}"],
            env={**os.environ, search: os.pathsep.join(folders)},
            cwd=folder,
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        raise _Failed(f"it gave no answer in {TIME_LIMIT:g} s") from None
    except OSError as error:
        raise _Missing(f"{installed.command[0]} does not start: {error.strerror}") from None
    if not_loaded := _NOT_LOADED.search(run.stderr):
        raise _Missing(f"the plugin does not load with {installed.version}: {not_loaded[1]}")
    if run.returncode or not result.is_file():
        raise _Failed(_failure(run.returncode, run.stderr))
    reasons = plugin.reasons(run.stdout, run.stderr) if plugin.reasons else {}
    # Our reader would reject the file if a composite was taken, as its decomposition is gone.
    root = Decoder(memoryview(result.read_bytes())).root("Model")
    written = (tensor for graph in root["subgraphs"] for tensor in graph.get("tensors", ()))
    sparse = any(tensor.sparsity for op in model.ops() for tensor in op.inputs)
    if sparse and not any("sparsity" in tensor for tensor in written):
        raise _Failed("it wrote sparse weights without their layout")
    return list(_placements(root)), {_label_in(name): text for name, text in reasons.items()}


def _label(model: int, op: int) -> str:
    return f"m{model}op{op}"


def _label_in(tensor_name: str) -> str:
    return tensor_name.partition("_")[0]


def _labelled(models: Sequence[Model]) -> Model:
    """One model that starts with the first subgraph of each."""
    copies = [copy_model(model) for model in models]
    for number, copy in enumerate(copies):
        for index, op in enumerate(copy.graphs[0].ops):
            ops = [op]
            if op.type == "STABLEHLO_COMPOSITE":
                # The tool may put the decomposition in the op's place, so each op gets its own.
                op.options["decomposition_subgraph_index"] = Copier().graph(op.subgraphs[0])
                ops += [inner for graph in called_graphs(op.subgraphs) for inner in graph.ops]
            for count, tensor in enumerate(tensor for each in ops for tensor in each.outputs):
                tensor.name = f"{_label(number, index)}_{count}"
    firsts = [copy.graphs[0] for copy in copies]
    return Model(called_graphs(firsts + [g for copy in copies for g in copy.entry_graphs]))


def _placements(root: Table) -> Iterator[tuple[int, set[str]]]:
    """For each subgraph, the number of dispatch ops and the labels of the ops beside them."""
    codes = [code.get("custom_code") for code in root.get("operator_codes", ())]
    for graph in root["subgraphs"]:
        ops = graph.get("operators", ())
        stayed = [op for op in ops if codes[op.get("opcode_index", 0)] != DISPATCH_OP]
        results = (graph["tensors"][index] for op in stayed for index in op.get("outputs", ()))
        yield len(ops) - len(stayed), {_label_in(tensor.get("name", "")) for tensor in results}


def _failure(status: int, log: str) -> str:
    if status < 0:
        return f"it crashed ({why_ended(status)})"
    errors = ["".join(groups) for groups in _ERROR.findall(log)]
    return errors[-1] if errors else f"it wrote no model ({why_ended(status)})"
