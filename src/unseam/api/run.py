import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unseam.api.load import load
from unseam.arguments.samples import samples_to_run
from unseam.arguments.sources import (
    ModelSource,
    StrPath,
    check_destination,
    one_source,
    source_label,
)
from unseam.errors import UnseamError
from unseam.execute.timer import once
from unseam.ir import Array
from unseam.runtime.events import Event, PartitionInfo
from unseam.runtime.ports import Inputs
from unseam.tflite import atomic_write


@dataclass
class RunResult:
    model: str
    signature: str | None
    drawn: bool  # whether the inputs were
    outputs: list[dict[str, Array]]  # for each sample
    ms: list[float]  # of each call, measured; the first is a cold one
    partitions: list[PartitionInfo]  # those that ran, and where
    events: list[Event]
    path: str | None


def run(
    model: ModelSource,
    inputs: Inputs | StrPath | None = None,
    output: StrPath | None = None,
    *,
    signature: str | None = None,
    **loading: Any,
) -> RunResult:
    """Run a model or a bundle, and tell where each part ran. It takes the arguments of `load`.

    `inputs` is one call's arrays, or the path of an `.npy` or `.npz` file or of a folder of them.
    Without it they are drawn. `output` is an `.npz` file, in which several samples are stacked.
    """
    source = one_source(model)
    files = [
        each for each in (source, inputs, loading.get("policy")) if isinstance(each, str | Path)
    ]
    if output is not None:
        check_destination(Path(output), map(Path, files))
    with load(source, **loading) as session:
        outputs, times, used = [], [], set[int]()
        original, graph, shapes = session._entry_point(signature)
        for sample in samples_to_run(original, graph, inputs, shapes):
            arrays, ms = once(session.run, sample, signature)
            outputs.append(arrays)
            times.append(ms)
            used.update(session.partitions_for(sample, signature))
        partitions = [each for each in session.partitions if each.index in used]
        events = session.events
    if output is not None:
        _save(outputs, Path(output))
    path = None if output is None else str(output)
    label = source_label(source)
    return RunResult(label, signature, inputs is None, outputs, times, partitions, events, path)


def _save(outputs: list[dict[str, Array]], path: Path) -> None:
    """As `numpy.savez` would, but that takes no array named "file"."""
    arrays = {}
    for name in outputs[0]:
        column = [
            each[name].astype("S") if each[name].dtype == object else each[name] for each in outputs
        ]
        if len({array.shape for array in column}) == 1:
            arrays[name] = np.stack(column) if len(column) > 1 else column[0]
        else:
            arrays |= {f"{name}#{number}": array for number, array in enumerate(column)}
    if path.suffix.lower() == ".npy" and len(arrays) != 1:
        raise UnseamError(f"an .npy file holds one array, and there are {len(arrays)}; use .npz.")
    with atomic_write(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, arrays.popitem()[1])
            return
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{_harmless(name)}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def _harmless(name: str) -> str:
    """A name from a model must not lead out of the folder into which the file is unpacked."""
    return name.replace("\\", "_").replace("..", "__").replace("\0", "_").lstrip("/")
