"""Google's ai-edge-quantizer, in a child process. It pins a LiteRT of its own."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from unseam.errors import UnseamError
from unseam.execute import Sample
from unseam.execute.guard import run_tool
from unseam.execute.vendors.quantizer_worker import NOT_INSTALLED
from unseam.ir import DType, Model, Signature
from unseam.ir.copying import copy_model
from unseam.tflite import read_bytes, write_model

_WORKER = Path(__file__).with_name("quantizer_worker.py")
_HOW_TO_INSTALL = (
    "It needs an older LiteRT than Unseam does, so give it an environment of its own:"
    " `python -m venv quantizer`, install ai-edge-quantizer with that environment's pip, and name"
    " its python with --tool-python."
)


def quantise(
    model: Model, samples: Sequence[Sample], activations: DType, float_io: bool, python: Path | None
) -> Model:
    """A model with one entry point in integers. Tensors keep their names, which must be unique."""
    python = python or Path(sys.executable)
    with tempfile.TemporaryDirectory(prefix="unseam-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        write_model(_with_numbered_signature(model), folder / "float.tflite")
        for number, sample in enumerate(samples):
            np.savez(folder / f"{number}.npz", *sample)
        interface = "float" if float_io else "integer"
        _run(python, [scratch, str(activations.bits), interface])
        quantised = read_bytes((folder / "quantised.tflite").read_bytes())
    return _with_interface_of(model, quantised)


def _run(python: Path, arguments: list[str]) -> None:
    command = [str(python), "-P", str(_WORKER), *arguments]
    try:
        ended = run_tool(command)
    except OSError as error:
        raise UnseamError(f"cannot run {python}: {error.strerror}. See --tool-python.") from None
    if ended.returncode == NOT_INSTALLED:
        raise UnseamError(f"{python} does not have ai-edge-quantizer. {_HOW_TO_INSTALL}")
    if ended.returncode:
        last = ended.stderr.strip().splitlines()[-1:] or [f"exit status {ended.returncode}"]
        raise UnseamError(f"ai-edge-quantizer failed on this model: {last[0][:400]}")


def _with_numbered_signature(model: Model) -> Model:
    """The quantiser calibrates through a signature. Its inputs get the names that savez gives."""
    model = copy_model(model)
    graph = model.graphs[0]
    inputs = [(f"arr_{number}", tensor) for number, tensor in enumerate(graph.inputs)]
    outputs = [(f"out_{number}", tensor) for number, tensor in enumerate(graph.outputs)]
    graph.edited = True
    for op in model.ops():
        op.residue = {}  # the quantiser takes an op with only the older kind of code for an ADD
    return replace(model, signatures=[Signature("main", graph, inputs, outputs)], trailer=None)


def _with_interface_of(model: Model, quantised: Model) -> Model:
    """The quantiser renames what it converts, and knows nothing of appended files."""
    old, new = model.graphs[0], quantised.graphs[0]
    twins = dict(zip(old.inputs + old.outputs, new.inputs + new.outputs, strict=True))
    by_name = {tensor.name: tensor for tensor in new.tensors()}
    for tensor, twin in twins.items():
        if (holder := by_name.get(tensor.name, twin)) is not twin:
            holder.name = f"{tensor.name}/unseam:quantised"
        twin.name = tensor.name
    signatures = [
        replace(
            signature,
            graph=new,
            inputs=[(name, twins[tensor]) for name, tensor in signature.inputs],
            outputs=[(name, twins[tensor]) for name, tensor in signature.outputs],
        )
        for signature in model.signatures
    ]
    new.edited = True
    return replace(model, graphs=quantised.graphs, signatures=signatures)
