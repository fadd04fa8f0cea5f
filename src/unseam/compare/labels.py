"""The right answers for a data set: classes, masks or boxes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from unseam.compare import pictures
from unseam.compare.class_table import by_stem, read_classes, stem
from unseam.compare.detection import Truth
from unseam.compare.samples import LABELS_KEY, files_in, is_array_file, read_arrays
from unseam.errors import UnseamError
from unseam.ir import Array
from unseam.textfile.decoding import read_text

_MOST_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Classes:
    numbers: Array


@dataclass(frozen=True)
class Boxes:
    truths: list[Truth]


@dataclass(frozen=True)
class Masks:
    sources: list[Path] | list[Array]
    resize: pictures.Resize = "stretch"

    def mask(self, number: int, height: int, width: int) -> Array:
        """At the size of the model's answer."""
        source = self.sources[number]
        if not isinstance(source, Path):
            rows = ((np.arange(height) + 0.5) * source.shape[0] / height).astype(int)
            columns = ((np.arange(width) + 0.5) * source.shape[1] / width).astype(int)
            return np.asarray(source[rows][:, columns], np.int64)
        layout = pictures.Layout(height, width, 1, False)
        pixels = pictures.read_picture(source, layout, self.resize, classes=True)[..., :3]
        if (pixels != pixels[..., :1]).any():
            raise UnseamError(f"{source} is in colour; a mask holds one class number per pixel.")
        return pixels[..., 0].astype(np.int64)


Labels: TypeAlias = Classes | Boxes | Masks


def load_labels(path: Path, names: list[str], resize: pictures.Resize = "stretch") -> Labels:
    """One label for each of the samples that have these names."""
    files = files_in(path)
    if files != [path]:
        masks = by_stem([(f.name, f) for f in files if f.suffix.lower() in pictures.SUFFIXES], path)
        return Masks([_own(masks, name, path) for name in names], resize)
    if is_array_file(path):
        return _from_array(path, len(names))
    text = read_text(path, _MOST_BYTES)
    if not text.lstrip().startswith("{"):
        return Classes(np.array(read_classes(text, names, path), np.int64))
    if resize == "crop":
        raise UnseamError("boxes are of whole pictures, so they cannot go with --resize crop.")
    try:
        truths = _from_coco(json.loads(text), path)
    except json.JSONDecodeError as error:
        raise UnseamError(f"{path}, line {error.lineno}: not JSON ({error.msg}).") from None
    except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError):
        raise UnseamError(
            f"{path} is not a COCO file: it needs images (id, file_name, width, height) and"
            " annotations (image_id, category_id, bbox)."
        ) from None
    return Boxes([_own(truths, name, path) for name in names])


def _own(labels: dict[str, Any], name: str, path: Path) -> Any:
    if stem(name) not in labels:
        raise UnseamError(f"{path} has no label for the sample {name}.")
    return labels[stem(name)]


def _from_array(path: Path, count: int) -> Classes | Masks:
    arrays = read_arrays(path)
    if LABELS_KEY not in arrays and len(arrays) > 1:
        raise UnseamError(f"{path} holds several arrays; name the one with labels {LABELS_KEY!r}.")
    array = np.atleast_1d(arrays.get(LABELS_KEY, next(iter(arrays.values()))))
    if len(array) != count:
        raise UnseamError(f"{path} has {len(array):,} labels for {count:,} samples.")
    with np.errstate(invalid="ignore"):
        if array.dtype.kind not in "biuf" or (array.astype(np.int64) != array).any():
            raise UnseamError(f"{path} holds {array.dtype} values that are not class numbers.")
    array = array.reshape(count, *(size for size in array.shape[1:] if size != 1))
    if array.ndim == 3 and array.size:
        return Masks(list(array))
    if array.ndim == 1:
        return Classes(array.astype(np.int64))
    if array.ndim == 2 and ((array != 0).sum(axis=1) == 1).all() and (array.sum(axis=1) == 1).all():
        return Classes(array.argmax(axis=1))
    raise UnseamError(
        f"{path} has labels of shape {list(array.shape[1:])}; each must be a class number, a"
        " one-hot row or a mask."
    )


def _from_coco(content: Any, path: Path) -> dict[str, Truth]:
    objects: dict[Any, list[Any]] = {image["id"]: [] for image in content["images"]}
    for annotation in content["annotations"]:
        objects.get(annotation["image_id"], []).append(annotation)
    truths = []
    for image in content["images"]:
        own = objects[image["id"]]
        boxes = np.array([each["bbox"] for each in own], np.float64).reshape(len(own), 4)
        boxes[:, 2:] += boxes[:, :2]
        scale = [1 / float(image["width"]), 1 / float(image["height"])] * 2
        classes = np.array([each["category_id"] for each in own], np.int64)
        crowd = np.array([int(each.get("iscrowd", 0)) for each in own], bool)
        truths.append((str(image["file_name"]), Truth(boxes * scale, classes, crowd)))
    return by_stem(truths, path)
