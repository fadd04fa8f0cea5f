"""Arm's Vela compiler as the judge of the Ethos-U targets.

The verdict is read from the model that Vela writes: what is not an Ethos-U op there is on the CPU.
"""

import csv
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from unseam.execute.guard import run_tool
from unseam.execute.vendors import ToolCost, ToolVerdict
from unseam.ir import Graph, Op
from unseam.tflite import read_bytes, read_model, write_model

_CHIPS = {"ethos-u55": "ethos-u55-128", "ethos-u85": "ethos-u85-256"}
_MEMORIES = ("sram", "dram", "on_chip_flash", "off_chip_flash")
_NPU_OP = "ethos-u"
_WORKER = Path(__file__).with_name("vela_worker.py")
_REFUSAL = re.compile(r"\(supported operators\) operator: \w+, ofm: '(.*)'\nReason: (.*)")
_NOT_INSTALLED = (
    "{python} does not have Vela; Unseam's extra `vela` provides it, or --tool-python names"
    " an environment that has ethos-u-vela"
)


def ask_many(paths: Sequence[Path], target: str, python: Path) -> list[ToolVerdict]:
    with tempfile.TemporaryDirectory(prefix="unseam-", ignore_cleanup_errors=True) as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(paths))]
        graphs = [_write_numbered(*pair) for pair in zip(paths, folders, strict=True)]
        pending, crashes = folders, {}
        while pending:
            ending = _compile(pending, _CHIPS[target], python)
            if not (pending[0] / "version").exists():
                return [ToolVerdict(unavailable=_NOT_INSTALLED.format(python=python))] * len(paths)
            if pending := [folder for folder in pending if not (folder / "done").exists()]:
                crashes[pending.pop(0)] = ending
        return [_verdict(g, f, crashes.get(f)) for g, f in zip(graphs, folders, strict=True)]


def _write_numbered(path: Path, folder: Path) -> Graph:
    """Vela keeps tensors' names, so names that are unique tie its ops to ours."""
    model = read_model(path)
    for number, tensor in enumerate(t for graph in model.graphs for t in graph.tensors()):
        tensor.name = f"t{number}"
    model.graphs[0].edited, model.unknown_fields = True, []
    folder.mkdir()
    write_model(model, folder / "model.tflite")
    return model.graphs[0]


def _compile(folders: Sequence[Path], chip: str, python: Path) -> str:
    """Returns how the process ended, for the model that it did not finish."""
    # Without -P, this module would be importable beside the worker and could hide Vela's own.
    command = [str(python), "-P", str(_WORKER), chip, *map(str, folders)]
    try:
        status = run_tool(command).returncode
    except OSError as error:
        return str(error)
    return f"Vela crashed (exit status {status})"


def _verdict(graph: Graph, folder: Path, crash: str | None) -> ToolVerdict:
    version = f"Vela {(folder / 'version').read_text()}"
    log = (folder / "log.txt").read_text(errors="replace")
    output = folder / "model_vela.tflite"
    if not output.exists():
        crash = "Vela gave no answer in time" if "Timeout (" in log else crash
        error = " ".join(log.rpartition("Error: ")[2].split()) if "Error: " in log else None
        return ToolVerdict(version=version, failure=error or crash or "Vela wrote no model")
    compiled = read_bytes(output.read_bytes()).graphs[0].ops
    numbers = {key: index for index, op in enumerate(graph.ops) for key in _keys(op)}
    on_cpu = [op for op in compiled if op.label != _NPU_OP]
    found = (next((numbers[key] for key in _keys(op) if key in numbers), None) for op in on_cpu)
    left = frozenset(index for index in found if index is not None)
    if len(left) != len(on_cpu):
        return ToolVerdict(version=version, failure="Vela's CPU ops are not the model's own")
    said = dict(_REFUSAL.findall(log))
    named = ((index, tensor.name) for index in left for tensor in graph.ops[index].outputs)
    reasons = {index: said[name] for index, name in named if name in said}
    return ToolVerdict(
        left, len(compiled) - len(on_cpu), reasons, version, cost=_cost(folder, len(left))
    )


def _cost(folder: Path, cpu_ops: int) -> ToolCost | None:
    """From Vela's summary, whose sizes are in KiB."""
    with suppress(StopIteration, KeyError, ValueError):  # a Vela that writes another summary
        row = next(
            csv.DictReader(next(folder.glob("model_summary_*.csv")).read_text().splitlines())
        )
        sram, *others = (round(float(row[f"{each}_memory_used"]) * 1024) for each in _MEMORIES)
        system = f"{row['accelerator_configuration']}, {row['system_config']}, {row['memory_mode']}"
        cycles = round(float(row["cycles_total"]))
        return ToolCost(
            system, cycles, 1000 * cycles / float(row["core_clock"]), sram, sum(others), cpu_ops
        )
    return None


def _keys(op: Op) -> Iterator[tuple[str, ...]]:
    """Vela may add a suffix to a name, and renames an operand where it removes a reshape."""
    yield from ((op.label, "writes", tensor.name.partition("_")[0]) for tensor in op.outputs)
    yield (op.label, "reads", *(tensor.name.partition("_")[0] for tensor in op.inputs))
