"""Where `fix` writes, and what the user should know about the file."""

from collections.abc import Iterable
from pathlib import Path

from unseam.arguments.sources import StrPath, check_destination, container_at
from unseam.errors import UnseamError
from unseam.ir import Model
from unseam.tflite.metadata import drop_unused, refresh_metadata
from unseam.tflite.writer import unknown_fields_message


def destinations(
    source: Path | bytes, output: StrPath | None, cut: bool, other_inputs: Iterable[StrPath | None]
) -> list[Path]:
    """The paths to write, once each is known to be writable and to be no input."""
    paths = output_paths(source, output, cut)
    inputs = [
        source if isinstance(source, Path) else None,
        *(Path(each) for each in other_inputs if each),
    ]
    for path in paths:
        check_destination(path, inputs)
    return paths


def output_paths(source: Path | bytes, output: StrPath | None, cut: bool) -> list[Path]:
    """The fixed model's path and, if it is to be cut, those of its head and tail."""
    if output is not None:
        path = Path(output)
    elif isinstance(source, Path):
        container = container_at(source)
        path = source.parent / f"{source.stem}.fixed{container.suffix if container else '.tflite'}"
    else:
        raise UnseamError("a model given as bytes needs an output path.")
    parts = [path.parent / f"{path.stem}.{part}{path.suffix}" for part in ("head", "tail") * cut]
    return [path, *parts]


def accept_loss(model: Model, accepted: bool) -> list[str]:
    """Clear the way for editing a file of a newer format. Returns a note on what an edit loses."""
    if not model.unknown_fields:
        return []
    if not accepted:
        raise UnseamError(unknown_fields_message(model))
    lost, model.unknown_fields = model.unknown_fields, []
    return [f"Dropped the fields of a newer file format: {', '.join(lost)}."]


def finish(model: Model, original: Model, destination: Path) -> list[str]:
    """Make an edited model ready to write. Returns notes for the user."""
    drop_unused(model)
    notes = refresh_metadata(model, original)
    external = any(tensor.external for graph in model.graphs for tensor in graph.tensors())
    if external and model.path and model.path.resolve().parent != destination.resolve().parent:
        notes.append("The model reads weights from other files: copy them beside the fixed model.")
    return notes
