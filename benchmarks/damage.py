"""How many random damages to real models the judge catches, of those that change an answer.

    python benchmarks/damage.py [MODEL...] [--each N] [--seed N]

Whether a damage changes an answer is decided without the judge, on inputs that `verify` never
sees: an element must move by 0.1% of itself and of the median, or by over one quantisation step.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import click
import numpy as np
from corpus import MODELS, manifest_pictures

import unseam
from unseam.compare.inputs import Kind, draw_inputs
from unseam.cost import operations
from unseam.execute import LiteRT, Sample
from unseam.ir import Array, Model, Op, Tensor, opset
from unseam.ir.copying import copy_model
from unseam.ir.values import quantize, real_value, stored_source
from unseam.tflite import read_model, write_model

_MOST_OPERATIONS = 4 * 10**8  # of a model that is used by default, so that a run takes minutes
_UNSEEN = [Kind.NOISE, Kind.POSITIVE, Kind.SMOOTH, Kind.LARGE, Kind.TINY] * 3 + [Kind.ZEROS]

Edit: TypeAlias = tuple[Op, Tensor, Array]  # an op, a constant behind it, and its new real values


def _constants(model: Model) -> Iterator[Edit]:
    for op in model.graphs[0].ops:
        for tensor in op.inputs if op.type != "DEQUANTIZE" else ():
            source = stored_source(tensor)
            if source and not source.sparsity and (values := real_value(source)) is not None:
                yield op, source, values


def zeroed_layers(model: Model) -> Iterator[Edit]:
    for op, tensor, values in _constants(model):
        if op.type in opset.PRODUCTS | opset.RECURRENT and values.ndim > 1 and values.any():
            yield op, tensor, np.zeros_like(values)


def changed_constants(model: Model) -> Iterator[Edit]:
    for op, tensor, values in _constants(model):
        if values.dtype.kind == "f" and values.any():
            yield op, tensor, values * 0.9


def shifted_slices(model: Model) -> Iterator[Edit]:
    for op, tensor, values in _constants(model):
        if op.type in ("PAD", "SLICE") and tensor is op.inputs[1]:
            for axis, size in enumerate(op.inputs[0].shape):
                moved = values.copy()
                if op.type == "PAD" and values[axis, 1]:
                    moved[axis] += (1, -1)
                elif op.type == "SLICE" and op.output.shape[axis] < size:
                    moved[axis] += -1 if values[axis] else 1
                else:
                    continue
                yield op, tensor, moved


def removed_guards(model: Model) -> Iterator[Edit]:
    for op, tensor, values in _constants(model):
        if values.size == 1 and values.dtype.kind == "f" and not tensor.quantization:
            if op.type == "ADD" and 0 < values.item() <= 1e-3:
                yield op, tensor, np.zeros_like(values)
            elif op.type in ("MAXIMUM", "MINIMUM"):
                yield op, tensor, np.full_like(values, 6e4 if op.type == "MINIMUM" else -6e4)


DAMAGES: dict[str, Callable[[Model], Iterator[Edit]]] = {
    "a layer zeroed": zeroed_layers,
    "a constant changed by 10%": changed_constants,
    "a slice shifted": shifted_slices,
    "a guard removed": removed_guards,
}


def damaged(model: Model, rng: np.random.Generator) -> tuple[str, str, Model]:
    copy = copy_model(model)
    edits = {kind: found for kind, find in DAMAGES.items() if (found := list(find(copy)))}
    kind = list(edits)[rng.integers(len(edits))]
    op, tensor, values = edits[kind][rng.integers(len(edits[kind]))]
    if tensor.quantization and tensor.dtype.is_integer:
        values = quantize(values, tensor.dtype, tensor.quantization)
    tensor.buffer = Tensor.constant(values, tensor.dtype).buffer
    copy.graphs[0].edited = True
    return kind, f"#{copy.graphs[0].ops.index(op)} {op.label}", copy


def unseen_inputs(path: Path, model: Model) -> list[Sample]:
    samples = [draw_inputs(model.graphs[0], 1000 + n, kind=kind) for n, kind in enumerate(_UNSEEN)]
    for position, pictures in manifest_pictures(path, model).items():
        for sample, picture in zip(samples, pictures, strict=False):
            sample[position] = picture
    return samples


def moves(before: Array, after: Array, tensor: Tensor) -> bool:
    if before.dtype.kind != "f":
        return bool(np.abs(before.astype(int) - after).max() > bool(tensor.quantization))
    finite = np.isfinite(before)
    slack = 1e-3 * np.median(np.abs(before[finite])) + 1e-6 if finite.any() else 0
    return not np.allclose(after[finite], before[finite], 1e-3, slack)


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--each", default=10, show_default=True, help="Damages to each model.")
@click.option("--seed", default=0, show_default=True)
def main(paths: tuple[Path, ...], each: int, seed: int) -> None:
    corpus = sorted([*MODELS.glob("*.tflite"), *MODELS.parent.glob("real/*.tflite")])
    made, changing, caught, models = Counter[str](), Counter[str](), Counter[str](), 0
    with LiteRT() as litert, tempfile.TemporaryDirectory() as scratch:
        for path in paths or corpus:
            model, rng = read_model(path), np.random.default_rng([seed, *path.name.encode()])
            if not paths and sum(map(operations, model.ops())) > _MOST_OPERATIONS:
                continue
            samples = unseen_inputs(path, model)
            expected = litert.run(model, samples, "xnnpack")
            if expected.failure or not any(_constants(model)):
                continue
            models += 1
            for _ in range(each):
                kind, where, copy = damaged(model, rng)
                made[kind] += 1
                answers = zip(
                    expected.outputs, litert.run(copy, samples, "xnnpack").outputs, strict=False
                )
                if any(any(map(moves, *pair, model.graphs[0].outputs)) for pair in answers):
                    write_model(copy, other := Path(scratch) / "damaged.tflite")
                    passed = unseam.verify(path, other, outputs_only=True).passed
                    changing[kind] += 1
                    caught[kind] += not passed
                    if passed:
                        click.echo(f"missed in {path.stem}: {kind}, at {where}")
    for kind in DAMAGES:
        click.echo(
            f"{kind}: {made[kind]} made, {changing[kind]} change an answer, {caught[kind]} caught"
        )
    share = caught.total() / max(changing.total(), 1)
    click.echo(
        f"{made.total()} damages to {models} models: {share:.1%} of {changing.total()} caught"
    )


if __name__ == "__main__":
    main()
