"""The pretrained models that the scripts beside this one try, and where their files go."""

import subprocess
import sys
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path


class Task(Enum):
    CLASSIFY = auto()
    EMBED_PICTURE = auto()
    EMBED_SENTENCE = auto()
    CONTINUE_TEXT = auto()
    TRANSLATE = auto()
    TRANSCRIBE = auto()
    SPELL = auto()  # a letter for each frame of speech


@dataclass(frozen=True)
class Pretrained:
    hub_id: str
    task: Task

    @property
    def name(self) -> str:
        return self.hub_id.partition("/")[2]

    def converted(self, folder: Path) -> Path:
        """Its `.tflite` file. Beside it are real samples in `.npz`, and in `.npy` which of their
        answers an app reads. What the folder holds already is reused."""
        path = folder / f"{self.name}.tflite"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            export = [sys.executable, Path(__file__).with_name("pretrained_export.py")]
            subprocess.run([*map(str, export), self.name, path], stdout=sys.stderr, check=True)
        return path


MODELS = {
    model.name: model
    for model in (
        Pretrained("facebook/dinov2-small", Task.EMBED_PICTURE),
        Pretrained("google/vit-base-patch16-224", Task.CLASSIFY),
        Pretrained("sentence-transformers/all-MiniLM-L6-v2", Task.EMBED_SENTENCE),
        Pretrained("distilbert/distilgpt2", Task.CONTINUE_TEXT),
        Pretrained("google/flan-t5-small", Task.TRANSLATE),
        Pretrained("openai/whisper-tiny", Task.TRANSCRIBE),
        Pretrained("facebook/wav2vec2-base-960h", Task.SPELL),
    )
}
