"""Download a pretrained model and convert it with litert-torch: `pretrained_export.py ID OUT`."""

import sys
from pathlib import Path
from typing import Any

import litert_torch
import torch
from pretrained_models import MODELS, PICTURE_SIZE, SENTENCE_LENGTH, Task
from transformers import AutoModel, AutoModelForImageClassification


class OneOutput(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """A model as an app uses it: the logits, or one embedding."""

    def __init__(self, hub_id: str, task: Task) -> None:
        super().__init__()
        loader = AutoModelForImageClassification if task is Task.CLASSIFY else AutoModel
        self.model, self.task = loader.from_pretrained(hub_id), task

    def forward(self, values: Any, mask: Any = None) -> Any:
        if self.task is Task.CLASSIFY:
            return self.model(values).logits
        if self.task is Task.EMBED_PICTURE:
            return self.model(values).pooler_output
        tokens = self.model(input_ids=values, attention_mask=mask).last_hidden_state
        weights = mask.unsqueeze(-1).float()
        mean = (tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
        return torch.nn.functional.normalize(mean)


def export(hub_id: str, destination: Path) -> None:
    task = next(model.task for model in MODELS if model.hub_id == hub_id)
    if task is Task.EMBED_SENTENCE:
        example = [torch.ones(1, SENTENCE_LENGTH, dtype=torch.int64) for _ in ("ids", "mask")]
    else:
        example = [torch.zeros(1, 3, PICTURE_SIZE, PICTURE_SIZE)]
    # A file at the destination is taken as finished, so it must appear whole.
    partial = destination.with_suffix(".partial")
    litert_torch.convert(OneOutput(hub_id, task).eval(), tuple(example)).export(str(partial))
    partial.replace(destination)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
