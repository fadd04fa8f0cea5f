"""Samples with names. Pictures are read when asked for, so that thousands fit in memory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from unseam.compare import pictures
from unseam.compare.samples import REPRODUCER_MARK, files_in, is_array_file, samples_in
from unseam.errors import UnseamError
from unseam.ir import Array, Graph, Model, Shape


@dataclass(frozen=True)
class Dataset(Sequence[list[Array]]):
    names: list[str]
    sample: Callable[[int], list[Array]]
    of_pictures: bool = False
    extremes: Collection[int] = ()  # drawn ones, of sizes that an app may never meet

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int) -> list[Array]:  # type: ignore[override]
        return self.sample(range(len(self))[number])

    @staticmethod
    def of(samples: list[list[Array]], names: list[str] | None = None) -> "Dataset":
        return Dataset(names or [str(n) for n in range(len(samples))], samples.__getitem__)


def load_dataset(
    path: Path,
    model: Model,
    graph: Graph,
    preparation: pictures.Preparation,
    shapes: Mapping[str, Shape],
    other_files: Collection[Path] = (),
) -> Dataset:
    """`other_files` are in the folder, perhaps, and are not samples."""
    ignored = {file.resolve() for file in other_files}
    files = [
        file
        for file in files_in(path)
        if file is path or (file.resolve() not in ignored and REPRODUCER_MARK not in file.suffixes)
    ]
    photos = [file for file in files if file.suffix.lower() in pictures.SUFFIXES]
    arrays = [file for file in files if is_array_file(file) or (file is path and not photos)]
    if photos and arrays:
        raise UnseamError(f"{path} holds both pictures and arrays; keep one kind in a folder.")
    if photos:
        return _of_pictures(photos, graph, preparation, shapes)
    names, samples = [], []
    for file in arrays:
        others = [each for each in model.entry_graphs if each is not graph]
        found = samples_in(file, model, [graph, *others]).get(graph, [])
        samples += found
        names += [file.name + f"[{number}]" * (len(found) > 1) for number in range(len(found))]
    if not samples:
        what = "samples for this signature" if arrays else "samples"
        raise UnseamError(f"{path} holds no {what}; give pictures, or .npy or .npz files.")
    return Dataset.of(samples, names)


def _of_pictures(
    files: list[Path], graph: Graph, preparation: pictures.Preparation, shapes: Mapping[str, Shape]
) -> Dataset:
    if len(graph.inputs) != 1:
        count = len(graph.inputs)
        raise UnseamError(f"pictures can feed one input, and the model has {count}; give an .npz.")
    tensor = graph.inputs[0]
    shape = shapes.get(tensor.name, tensor.shape)
    layout = pictures.layout_of(shape)
    if layout is None or not (tensor.dtype.is_float or tensor.dtype.is_integer):
        raise UnseamError(
            f"the input {tensor.name!r} takes {tensor.dtype}{list(shape)}, which is not one"
            " picture; give arrays."
        )
    if tensor.is_dynamic and layout.height == layout.width == 1:
        raise UnseamError(f"the input {tensor.name!r} has no fixed size; choose one with --shape.")
    return Dataset(
        [file.name for file in files],
        lambda number: [preparation.prepare(files[number], tensor, shape)],
        of_pictures=True,
    )
