"""Download a pretrained model, and convert it with litert-torch: `pretrained_export.py NAME OUT`.

Real samples are saved beside it: scikit-image's photographs, the sentences below, or the LibriVox
recordings in Debian's `pocketsphinx-testdata`. UNSEAM_SPEECH names another folder of 16 kHz WAVs.
"""

import os
import sys
from pathlib import Path
from typing import Any

import litert_torch
import numpy as np
import torch
import transformers
from pretrained_models import MODELS, Pretrained, Task
from scipy.io import wavfile
from skimage import data, transform

SENTENCES = (
    "The ferry leaves at six, so we should be at the harbour with our tickets by half past five.",
    "How do I stop my sourdough from collapsing in the oven, when it looked so good in the bowl?",
    "Although the committee met twice in March, it reached no decision on the bridge, and the"
    " repairs, first promised in 2019, were put off for another year.",
    "Water boils at a lower temperature in the mountains, because the air presses on it less, and"
    " so an egg takes longer to cook there than it does by the sea.",
    "She opened the letter on the train, read it twice, and then looked out of the window until"
    " the conductor asked for her ticket.",
    "The new library has more than 40,000 books, a room for children, and a garden on the roof,"
    " where anyone may sit and read until eight in the evening.",
    "If the battery is empty, connect the charger and wait ten minutes before you press the button"
    " on the left side of the phone.",
    "Prices rose by three per cent last year, while wages stayed the same, and many families had"
    " to spend less on holidays and on clothes.",
)
SPEECH = Path(os.environ.get("UNSEAM_SPEECH", "/usr/share/pocketsphinx/test/data/librivox"))
TOKENS, ANSWER_TOKENS, RATE, SECONDS = 64, 32, 16_000, 3
LOADERS = {
    Task.CLASSIFY: "AutoModelForImageClassification",
    Task.CONTINUE_TEXT: "AutoModelForCausalLM",
    Task.TRANSLATE: "AutoModelForSeq2SeqLM",
    Task.TRANSCRIBE: "AutoModelForSpeechSeq2Seq",
    Task.SPELL: "AutoModelForCTC",
}


class OneOutput(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """A model as an app uses it: the logits, or one embedding."""

    def __init__(self, source: Pretrained) -> None:
        super().__init__()
        loader = getattr(transformers, LOADERS.get(source.task, "AutoModel"))
        self.model = loader.from_pretrained(source.hub_id, use_kernels=False)
        self.task = source.task

    def forward(self, x: Any, *more: Any) -> Any:
        match self.task:
            case Task.EMBED_PICTURE:
                return self.model(x).pooler_output
            case Task.EMBED_SENTENCE:
                tokens = self.model(x, attention_mask=more[0]).last_hidden_state
                weights = more[0].unsqueeze(-1).float()
                mean = (tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
                return torch.nn.functional.normalize(mean)
            case Task.CONTINUE_TEXT:
                mask, positions = more
                return self.model(
                    x, attention_mask=mask, position_ids=positions, use_cache=False
                ).logits
            case Task.TRANSLATE:
                return self.model(x, more[0], decoder_input_ids=more[1], use_cache=False).logits
            case Task.TRANSCRIBE:
                return self.model(x, decoder_input_ids=more[0], use_cache=False).logits
        return self.model(x).logits


def samples(source: Pretrained, model: Any) -> tuple[list[Any], Any]:
    """A batch for each input, and for each row of logits whether it is more than padding."""
    if source.task in (Task.CLASSIFY, Task.EMBED_PICTURE):
        pictures = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
        pixels = np.stack([transform.resize(each, (224, 224)) for each in pictures])
        config, _ = transformers.ImageProcessingMixin.get_image_processor_dict(source.hub_id)
        pixels = (pixels - config["image_mean"]) / config["image_std"]
        return [torch.tensor(pixels).permute(0, 3, 1, 2).float().contiguous()], True
    if source.task in (Task.TRANSCRIBE, Task.SPELL):
        clips = [wavfile.read(path)[1] / 2**15 for path in sorted(SPEECH.glob("*.wav"))]
        if not clips:
            sys.exit(f"{SPEECH} holds no WAV file; install pocketsphinx-testdata.")
        extract = transformers.AutoFeatureExtractor.from_pretrained(source.hub_id)
        if source.task is Task.SPELL:
            size = {"max_length": SECONDS * RATE, "padding": "max_length", "truncation": True}
            return [
                extract(clips, sampling_rate=RATE, return_tensors="pt", **size).input_values
            ], True
        features = extract(clips, sampling_rate=RATE, return_tensors="pt").input_features
        answer, counted = _own_answer(model, features, language="en", return_dict_in_generate=True)
        return [features, answer], counted
    prefix = "translate English to German: " * (source.task is Task.TRANSLATE)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source.hub_id)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    size = {"max_length": TOKENS, "padding": "max_length", "return_tensors": "pt"}
    # A causal model that is padded on the left has no answer in float32 either.
    sides = ("right", "left" if source.task is Task.TRANSLATE else "right")
    rows = [
        tokenizer(prefix + text, padding_side=sides[number % 2], **size)
        for number, text in enumerate(SENTENCES)
    ]
    ids, mask = (torch.cat([row[key] for row in rows]) for key in ("input_ids", "attention_mask"))
    if source.task is Task.CONTINUE_TEXT:
        return [ids, mask, (mask.cumsum(1) - 1).clamp(min=0)], mask.bool()
    if source.task is Task.TRANSLATE:
        answer, counted = _own_answer(model, ids, attention_mask=mask, return_dict_in_generate=True)
        return [ids, mask, answer], counted
    return [ids, mask], True


def _own_answer(model: Any, x: Any, **options: Any) -> tuple[Any, Any]:
    """The model's greedy tokens, as the history that its decoder is given."""
    ids = model.generate(x, max_new_tokens=ANSWER_TOKENS, **options).sequences[:, :ANSWER_TOKENS]
    end = model.config.eos_token_id
    ids = torch.nn.functional.pad(ids, (0, ANSWER_TOKENS - ids.shape[1]), value=end)
    return ids, (ids == end).cumsum(1) == 0


def export(source: Pretrained, destination: Path) -> None:
    module = OneOutput(source).eval()
    with torch.no_grad():
        batches, counted = samples(source, module.model)
    inputs = {f"args_{number}": batch.numpy() for number, batch in enumerate(batches)}
    np.savez(destination.with_suffix(".npz"), allow_pickle=False, **inputs)
    np.save(destination.with_suffix(".npy"), np.asarray(counted))
    # A file at the destination is taken as finished, so it must appear whole.
    partial = destination.with_suffix(".partial")
    litert_torch.convert(module, tuple(batch[:1] for batch in batches)).export(str(partial))
    partial.replace(destination)


if __name__ == "__main__":
    export(MODELS[sys.argv[1]], Path(sys.argv[2]))
