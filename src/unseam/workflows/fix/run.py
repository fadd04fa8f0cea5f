import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from unseam.backends import LiteRT
from unseam.compare.limits import Tolerance
from unseam.compare.samples import load_samples
from unseam.cost.footprint import peak_tensor_bytes
from unseam.errors import UnseamError
from unseam.ir import Model
from unseam.tflite import write_model
from unseam.tflite.metadata import refresh_metadata
from unseam.tflite.writer import unknown_fields_message
from unseam.workflows.fix.hints import opt_in_hints
from unseam.workflows.fix.request import (
    DEFAULT_MAX_GROWTH,
    Progress,
    Request,
    opt_ins,
    skipped_rewrites,
)
from unseam.workflows.fix.result import Change, FixResult, Size, TargetChange
from unseam.workflows.fix.search import Candidate, Search
from unseam.workflows.fix.shapes import resolve_shapes
from unseam.workflows.fix.tune import Tuner
from unseam.workflows.fix.verifier import Depth, Verified, Verifier
from unseam.workflows.sources import (
    ModelSource,
    StrPath,
    Words,
    check_destination,
    label,
    load,
    resolve_targets,
)
from unseam.workflows.summary import summarise


def fix(
    model: ModelSource,
    targets: Words = "gpu",
    output: StrPath | None = None,
    *,
    allow: Words = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    only: Words = (),
    skip: Words = (),
    samples: StrPath | None = None,
    verify: Depth = "all",
    tolerance: float | None = None,
    tolerance_steps: int = 1,
    tune: bool = False,
    max_growth: float = DEFAULT_MAX_GROWTH,
    drop_unknown_fields: bool = False,
    progress: Progress | None = None,
) -> FixResult:
    """Rewrite a model so that every target takes as much of it as can be, and verify the result.

    `output` defaults to `NAME.fixed.tflite` beside the model. It is written even if nothing needed
    fixing, and never if verification failed. `shapes` goes by input name; the key "" stands for
    every dynamic input that the shape fits. The other arguments are the command's flags.
    """
    _check_numbers(tolerance, tolerance_steps, max_growth, verify)
    chosen, allowed, skipped = (
        resolve_targets(targets),
        opt_ins(allow),
        skipped_rewrites(only, skip),
    )
    original = load(model)
    destination = _destination(original, output)
    notes = _accept_loss(original, drop_unknown_fields)
    pinned = resolve_shapes(original, shapes or {}, allowed)
    request = Request(chosen, allowed, pinned, skipped, max_growth=max_growth)
    given = None if samples is None else load_samples(Path(samples), original)
    tuner = Tuner()
    with LiteRT() as litert:
        search = Search(original, request, litert, progress)
        limits = Tolerance(tolerance, tolerance_steps)
        verified = Verifier(search, limits, verify, given, tuner if tune else Search.best).run()
        best = verified.candidate
        hints = opt_in_hints(search, best)
    changed = best.model is not original
    if changed:
        notes += refresh_metadata(best.model, original) + _external_weights(best.model, destination)
    written = verified.verification.passed
    if written:
        write_model(best.model, destination)
    return FixResult(
        label(original),
        [str(destination)] if written else [],
        changed,
        _placements(search, best),
        _changes(verified),
        verified.verification,
        Size(len(original.source or b""), peak_tensor_bytes(original)),
        Size(destination.stat().st_size if written else 0, peak_tensor_bytes(best.model)),
        hints,
        tuner.notes + (notes if changed else []),
        verified.warnings,
    )


def _check_numbers(tolerance: float | None, steps: int, max_growth: float, verify: str) -> None:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise UnseamError(f"--tolerance is {tolerance}; give a share of the output, such as 1e-4.")
    if steps < 0:
        raise UnseamError(f"--tolerance-steps is {steps}; give 0 or more.")
    if not max_growth >= 1:
        raise UnseamError(f"--max-growth is {max_growth}; give a factor of 1 or more.")
    if verify not in get_args(Depth):
        raise UnseamError(f"--verify is {verify!r}; give one of {', '.join(get_args(Depth))}.")


def _destination(model: Model, output: StrPath | None) -> Path:
    if output is not None:
        path = Path(output)
    elif model.path:
        path = model.path.with_name(f"{model.path.stem}.fixed.tflite")
    else:
        raise UnseamError("a model given as bytes needs an output path.")
    check_destination(path, [model.path])
    return path


def _accept_loss(model: Model, accepted: bool) -> list[str]:
    if not model.unknown_fields:
        return []
    if not accepted:
        raise UnseamError(unknown_fields_message(model))
    lost, model.unknown_fields = model.unknown_fields, []
    return [f"Dropped the fields of a newer file format: {', '.join(lost)}."]


def _external_weights(model: Model, destination: Path) -> list[str]:
    external = any(tensor.external for graph in model.graphs for tensor in graph.tensors())
    if external and model.path and model.path.resolve().parent != destination.resolve().parent:
        return ["The model reads weights from other files: copy them beside the fixed model."]
    return []


def _placements(search: Search, best: Candidate) -> dict[str, TargetChange]:
    return {
        after.target.name: TargetChange(summarise(before), summarise(after), best.left(after))
        for before, after in zip(search.unchanged.plans, best.plans, strict=True)
    }


def _changes(verified: Verified) -> list[Change]:
    rewritten, counts = verified.candidate.rewritten, verified.candidate.counts
    changes = [
        Change(
            rewrite.name,
            rewrite.exactness.value,
            counts[rewrite.name],
            rewrite.summary,
            [detail for source, detail in rewritten.model_changes if source is rewrite],
            verified.patch_errors.get(rewrite.name, 0.0),
        )
        for rewrite in rewritten.applied
    ]
    if rewritten.dead_ops:
        summary = "Remove ops whose results nothing uses."
        changes.append(Change("remove-dead-ops", "exact", rewritten.dead_ops, summary, [], 0.0))
    return changes
