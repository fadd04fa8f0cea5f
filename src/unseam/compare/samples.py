"""The user's own inputs: an `.npy` file, an `.npz` file, or a folder of them."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from unseam.compare.inputs import Sample
from unseam.errors import UnseamError
from unseam.ir import Array, DType, Graph, Model, Tensor
from unseam.ir.values import quantize

LABELS_KEY = "labels"
REPRODUCER_MARK = ".repro"
"""In the names of what `verify` writes, which may land among the samples and is not one."""

_SUFFIXES = (".npy", ".npz")
MOST_UNPACKED_BYTES = 16 * 2**30  # of one .npz file


def load_samples(path: Path, model: Model, graph: Graph | None = None) -> list[Sample]:
    """For `graph`, by default the first. An array with one more leading axis holds several."""
    return _load(path, model, [graph or model.graphs[0]]).popitem()[1]


def samples_by_graph(path: Path, model: Model) -> dict[Graph, list[Sample]]:
    """Each file goes to every entry graph that it fits."""
    return _load(path, model, model.entry_graphs)


def _load(path: Path, model: Model, graphs: list[Graph]) -> dict[Graph, list[Sample]]:
    found: dict[Graph, list[Sample]] = {}
    for file in files_in(path):
        if file is path or (is_array_file(file) and REPRODUCER_MARK not in file.suffixes):
            for graph, samples in samples_in(file, model, graphs).items():
                found.setdefault(graph, []).extend(samples)
    if not any(found.values()):
        raise UnseamError(f"{path} holds no samples; give .npy or .npz files.")
    return found


def files_in(path: Path) -> list[Path]:
    """What a folder holds, by name and without hidden files; or else `path` itself."""
    try:
        if not path.is_dir():
            return [path]
        return sorted(file for file in path.iterdir() if not file.name.startswith("."))
    except OSError as error:
        raise UnseamError(f"cannot read {path}: {error.strerror}.") from None


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def samples_in(file: Path, model: Model, graphs: list[Graph]) -> dict[Graph, list[Sample]]:
    """For each of `graphs` that the file fits. Refuses one that fits none."""
    arrays, found, refusals = read_arrays(file), {}, []
    for graph in graphs:
        try:
            found[graph] = _samples(_in_input_order(arrays, model, graph, file), graph, file)
        except UnseamError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return found


def _samples(arrays: list[Array], graph: Graph, file: Path) -> list[Sample]:
    columns = [_split(a, tensor, file) for a, tensor in zip(arrays, graph.inputs, strict=True)]
    if len(counts := {len(column) for column in columns}) > 1:
        raise UnseamError(f"the arrays in {file} hold {sorted(counts)} samples; they must agree.")
    return list(map(list, zip(*columns, strict=True)))


def read_arrays(file: Path) -> dict[str, Array]:
    try:
        with file.open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                _check_unpacked_size(loaded.zip, file)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise UnseamError(f"cannot read {file}: {error.strerror}.") from None
    except UnseamError:
        raise
    except Exception:  # NumPy lets through whatever zipfile, a codec or Python's own parser raises
        arrays = {}
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise UnseamError(f"{file} does not hold arrays of numbers; write it with numpy.save.")
    return arrays


def _check_unpacked_size(archive: zipfile.ZipFile, file: Path) -> None:
    if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
        raise UnseamError(
            f"{file} unpacks to over {MOST_UNPACKED_BYTES:,} bytes, the limit; split it into a"
            " folder of files."
        )


def _in_input_order(
    arrays: Mapping[str, Array], model: Model, graph: Graph, file: Path
) -> list[Array]:
    aliases = {t: name for s in model.signatures if s.graph is graph for name, t in s.inputs}
    ordered = []
    for position, tensor in enumerate(graph.inputs):
        names = [tensor.name, aliases.get(tensor), f"arr_{position}"]
        if len(graph.inputs) == 1:
            others = [name for name in arrays if name != LABELS_KEY]
            names += ["input", *(others if len(others) == 1 else ())]
        name = next((name for name in names if name in arrays), None)
        if name is None:
            wanted = ", ".join(repr(aliases.get(each, each.name)) for each in graph.inputs)
            raise UnseamError(
                f"{file} has no array for the input {aliases.get(tensor, tensor.name)!r}."
                f" Write an .npz file with the keys {wanted}."
            )
        ordered.append(arrays[name])
    return ordered


def _split(array: Array, tensor: Tensor, file: Path) -> list[Array]:
    declared = tensor.signature or tensor.shape
    views = [array[None], array]
    if array.ndim and declared[:1] in ((1,), (-1,)):
        views += [array[:, None], array[None, None]]  # a batch, or one sample without its axis
    for view in views:
        sizes = view.shape[1:]
        if view.ndim == len(declared) + 1 and all(
            own in (-1, size) for own, size in zip(declared, sizes, strict=True)
        ):
            return [np.array(each, order="C") for each in _converted(view, tensor, file)]
    raise UnseamError(
        f"{file} has an array of shape {list(array.shape)}, but the input {tensor.name!r} takes"
        f" {list(declared)}."
    )


def _converted(array: Array, tensor: Tensor, file: Path) -> Array:
    if tensor.dtype is DType.STRING and array.dtype.kind in "SU":
        return array
    if array.dtype.kind == "f" and tensor.quantization and tensor.quantization.per_tensor:
        return quantize(np.nan_to_num(array), tensor.dtype, tensor.quantization)
    if array.dtype.kind in "biuf" or array.dtype == tensor.dtype.numpy:
        with np.errstate(all="ignore"):
            converted = array.astype(tensor.dtype.numpy)
        if tensor.dtype.is_float or np.array_equal(converted, array):
            return converted
    raise UnseamError(
        f"{file} has {array.dtype} values that do not fit the {tensor.dtype} input {tensor.name!r}."
    )
