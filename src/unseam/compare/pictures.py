"""Pictures as inputs of a model."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from unseam.errors import UnseamError
from unseam.ir import Array, DType, Tensor
from unseam.ir.values import quantize

Resize: TypeAlias = Literal["stretch", "crop"]
ValueRange: TypeAlias = tuple[float, float] | Literal["imagenet"]

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")  # never one that runs a program
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Layout(NamedTuple):
    height: int
    width: int
    channels: int
    channels_first: bool


def layout_of(shape: tuple[int, ...]) -> Layout | None:
    """How a tensor would hold one picture, if it can."""
    if len(shape) == 4 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) != 3:
        return None
    if shape[2] in _MODES:
        return Layout(shape[0], shape[1], shape[2], False)
    return Layout(shape[1], shape[2], shape[0], True) if shape[0] in _MODES else None


def takes_pixels(tensor: Tensor) -> bool:
    """Whether the input's own type spans a picture's 256 levels, so that no range is needed."""
    return tensor.dtype in (DType.UINT8, DType.INT8)


@dataclass(frozen=True)
class Preparation:
    """`value_range` is what black and white become, in real values."""

    value_range: ValueRange | None = None
    resize: Resize = "stretch"

    def prepare(self, file: Path, tensor: Tensor, shape: tuple[int, ...]) -> Array:
        layout = layout_of(shape)
        assert layout
        pixels = read_picture(file, layout, self.resize)
        if self.value_range is None and takes_pixels(tensor):
            values = pixels.astype(np.int16) + tensor.dtype.limits[0]
        else:
            values = self._scaled(pixels / np.float32(255))
            if tensor.quantization and tensor.dtype.is_integer:
                values = quantize(values, tensor.dtype, tensor.quantization)
            elif tensor.dtype.is_integer:
                values = np.clip(np.round(values), *tensor.dtype.limits)
        values = values.transpose(2, 0, 1) if layout.channels_first else values
        return np.ascontiguousarray(values.reshape(shape), tensor.dtype.numpy)

    def _scaled(self, fractions: Array) -> Array:
        if self.value_range == "imagenet":
            if fractions.shape[-1] != len(_IMAGENET_MEAN):
                raise UnseamError("the range imagenet is for pictures of three channels.")
            return np.asarray((fractions - _IMAGENET_MEAN) / _IMAGENET_STD)
        low, high = self.value_range or (0.0, 1.0)
        return np.asarray(low + fractions * (high - low))


def read_picture(file: Path, layout: Layout, resize: Resize, classes: bool = False) -> Array:
    """Height by width by channels. With `classes`, pixels are class numbers and never blended."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    size = layout.width, layout.height
    method = Image.Resampling.NEAREST if classes else Image.Resampling.BILINEAR
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(file, formats=_FORMATS) as opened,
        ):
            picture = ImageOps.exif_transpose(opened)
            if not classes:
                if picture.mode.startswith("I;16"):  # Pillow would clip these, not scale them
                    picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
                picture = picture.convert(_MODES[layout.channels])
            fit = ImageOps.fit if resize == "crop" else Image.Image.resize
            return np.asarray(fit(picture, size, method)).reshape(layout.height, layout.width, -1)
    except UnidentifiedImageError:
        raise UnseamError(f"{file} is not a picture, or not in a common format.") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        limit = Image.MAX_IMAGE_PIXELS
        raise UnseamError(f"{file} is too large: the limit is {limit:,} pixels.") from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnseamError(f"cannot read the picture {file}: {cause}.") from None
