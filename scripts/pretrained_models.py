"""The pretrained models that `pretrained.py` tries, and real inputs for them."""

import os
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from unseam.ir import Array

PICTURE_SIZE = 224
SENTENCE_LENGTH = 64
SENTENCES = (
    "The ferry leaves at six.",
    "How do I stop my sourdough from collapsing in the oven?",
    "Although the committee met twice in March, it reached no decision on the bridge, and the"
    " repairs, first promised in 2019, were put off for another year.",
)
_CORPUS = Path(os.environ.get("UNSEAM_CORPUS", Path(__file__).parents[2] / "shared/corpus"))
_CORPUS_PICTURES = _CORPUS / "pictures.npy"


class Task(Enum):
    CLASSIFY = auto()
    EMBED_PICTURE = auto()
    EMBED_SENTENCE = auto()


@dataclass(frozen=True)
class Pretrained:
    hub_id: str
    task: Task
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)  # of each colour in training, on a scale of 0 to 1
    deviation: tuple[float, ...] = (0.5, 0.5, 0.5)

    @property
    def name(self) -> str:
        return self.hub_id.partition("/")[2]

    def inputs(self, pictures: list[Image.Image]) -> dict[str, Array]:
        """A batch of samples, under the names that litert-torch gives to positional inputs."""
        if self.task is Task.EMBED_SENTENCE:
            tokenizer = Tokenizer.from_pretrained(self.hub_id)
            tokenizer.enable_padding(length=SENTENCE_LENGTH)
            encoded = [tokenizer.encode(sentence) for sentence in SENTENCES]
            return {
                "args_0": np.array([each.ids for each in encoded]),
                "args_1": np.array([each.attention_mask for each in encoded]),
            }
        size = PICTURE_SIZE, PICTURE_SIZE
        pixels = np.stack([np.asarray(each.convert("RGB").resize(size)) for each in pictures])
        return {"args_0": ((pixels / 255 - self.mean) / self.deviation).transpose(0, 3, 1, 2)}


MODELS = (
    Pretrained(
        "facebook/dinov2-small",
        Task.EMBED_PICTURE,
        mean=(0.485, 0.456, 0.406),
        deviation=(0.229, 0.224, 0.225),
    ),
    Pretrained("google/vit-base-patch16-224", Task.CLASSIFY),
    Pretrained("sentence-transformers/all-MiniLM-L6-v2", Task.EMBED_SENTENCE),
)


def load_pictures(source: Path | None) -> list[Image.Image]:
    """From a folder or an `.npy` file; by default the corpus's, or else scikit-image's."""
    source = source or _CORPUS_PICTURES
    if source is _CORPUS_PICTURES and not source.exists():
        from skimage import data

        return [Image.fromarray(each()) for each in (data.astronaut, data.chelsea, data.coffee)]
    if source.is_dir():
        suffixes = Image.registered_extensions()
        files = sorted(file for file in source.iterdir() if file.suffix.lower() in suffixes)
        pictures: list[Image.Image] = [Image.open(file) for file in files]
    else:
        pixels = np.load(source)
        if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8 or pixels.ndim != 4:
            raise ValueError(f"{source} must hold uint8 values of shape [count, height, width, 3]")
        pictures = [Image.fromarray(each) for each in pixels]
    if not pictures:
        raise ValueError(f"{source} holds no pictures")
    return pictures
