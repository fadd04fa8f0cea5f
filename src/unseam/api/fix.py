import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, get_args

from unseam.api.fix_gates import measured_gates
from unseam.arguments.progress import Progress
from unseam.arguments.shapes import BucketSpec, resolve_buckets, resolve_shapes
from unseam.arguments.sources import (
    ModelSource,
    StrPath,
    Targets,
    Words,
    label,
    load,
    model_sources,
    resolve_targets,
    unused_path,
)
from unseam.compare.judge import Tolerance
from unseam.compare.samples import REPRODUCER_MARK, samples_by_graph
from unseam.cost.footprint import peak_tensor_bytes
from unseam.diagnose.reproducer import Destination, self_contained
from unseam.display import Displayable, made_from
from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.gates.request import Gates
from unseam.gates.result import GateReport
from unseam.ir import Model, Shape
from unseam.ir.collector import rare_collections
from unseam.optimise import account
from unseam.optimise.files import accept_loss, destinations, finish
from unseam.optimise.hints import opt_in_hints
from unseam.optimise.next_step import next_step
from unseam.optimise.parts import head_and_tail
from unseam.optimise.quantise.quantise import Quantiser, Recipe
from unseam.optimise.request import (
    DEFAULT_MAX_GROWTH,
    AppPrecision,
    Request,
    at_precision,
    opt_ins,
    skipped_rewrites,
)
from unseam.optimise.result import (
    Change,
    OptInHint,
    QuantizationReport,
    Size,
    Speed,
    TargetChange,
    Verification,
)
from unseam.optimise.search import Search
from unseam.optimise.tune import Tuner
from unseam.optimise.verifier import Depth, Verified, Verifier
from unseam.partition import mirror
from unseam.partition.latency import Workload
from unseam.partition.quantisation_need import is_float_model
from unseam.profiles import get_profile
from unseam.profiles.fleet import Fleet, this_core
from unseam.rewrites.shapes.buckets import padding_waste, with_buckets
from unseam.tflite import write_model

_SHARE_FOR_SEARCH = 1 / 3  # of a time limit; verification needs the rest


@dataclass(frozen=True)
class FixResult(Displayable):
    model: str
    outputs: list[str]
    changed: bool
    targets: dict[str, TargetChange]
    changes: list[Change]
    verification: Verification
    size_before: Size
    size_after: Size
    opt_ins: list[OptInHint]
    notes: list[str]
    warnings: list[str]
    quantization: QuantizationReport | None = None
    gates: Annotated[GateReport | None, "on the file that was written"] = None
    rejected: Annotated[str | None, "where the result is kept, if it failed verification"] = None
    reproducer: Annotated[str | None, "of the first fault that was healed, for a bug report"] = None
    speed: list[Speed] = field(default_factory=list)
    next_step: str = ""


def fix(
    model: ModelSource,
    targets: Targets = "gpu",
    output: StrPath | None = None,
    *,
    allow: Words = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    buckets: Sequence[BucketSpec] = (),
    cut: bool = False,
    only: Words = (),
    skip: Words = (),
    samples: StrPath | None = None,
    quantize: bool = False,
    calibration: StrPath | None = None,
    activations: str = "int8",
    tool_python: StrPath | None = None,
    precision: AppPrecision = "default",
    verify: Depth = "all",
    tolerance: float | None = None,
    tolerance_steps: int = 1,
    tune: bool = False,
    device: StrPath | None = None,
    time_limit: float | None = None,
    max_growth: float = DEFAULT_MAX_GROWTH,
    drop_unknown_fields: bool = False,
    gates: Gates | None = None,
    progress: Progress | None = None,
) -> FixResult:
    """Rewrite a model so that every target takes as much of it as can be, and verify the result.

    `output` defaults to `NAME.fixed.tflite` beside the model. It is written even if nothing needed
    fixing. If the result fails verification, it goes to `rejected` instead, and `output` is left
    alone. `shapes` goes by input name; the key "" stands for
    every dynamic input that the shape fits. A bucket is a size for the dynamic dimensions, a shape,
    or shapes by name. `gates` judge the written file. The other arguments are the command's flags.
    """
    _check_numbers(tolerance, tolerance_steps, max_growth, verify, time_limit)
    started, seconds = time.monotonic(), time_limit or math.inf
    chosen, allowed = resolve_targets(targets), opt_ins(allow)
    original = load(model)
    paths = destinations(
        original, output, cut, [samples, calibration, device, *(t.source for t in chosen)]
    )
    losses = accept_loss(original, drop_unknown_fields)
    pinned = resolve_shapes(original, shapes or {})
    sizes = resolve_buckets(original, buckets, pinned, allowed)
    chosen = at_precision(chosen, precision)
    request = Request(
        chosen,
        allowed,
        pinned,
        skipped_rewrites(only, skip),
        max_growth=max_growth,
        fleet=Fleet(None if device is None else get_profile(device), this_core() if tune else None),
        whole=bool(gates and gates.require_whole),
        until=started + seconds * _SHARE_FOR_SEARCH,
    )
    given = {} if samples is None else samples_by_graph(Path(samples), original)
    if not quantize and (calibration is not None or activations != "int8"):
        raise UnseamError("--calibration and --activations need --quantize.")
    if quantize and sizes:
        raise UnseamError("--quantize and --buckets exclude each other; quantise first.")
    recipe = None
    if quantize and is_float_model(original):
        recipe = Recipe.of(original, request, calibration or samples, activations, tool_python)
    limits, tuner = Tolerance(tolerance, tolerance_steps), Tuner()
    with LiteRT() as litert, rare_collections():
        base = with_buckets(original, sizes, litert) if sizes else original
        search = Search(base, request, litert, progress)
        choose = tuner if tune else Search.best
        verifier = Verifier(original, search, limits, verify, given, choose)
        quantiser = Quantiser(verifier, recipe) if recipe else None
        if quantiser:
            search = Search(quantiser.model, replace(request, shapes={}), litert, progress)
            verifier = Verifier(quantiser.model, search, limits, verify, quantiser.samples, choose)
        with litert.until(started + seconds):
            verified = verifier.run()
            best, notes = verified.candidate, tuner.notes + verified.notes
            hints = opt_in_hints(search, best, started + seconds)
        parts = (
            head_and_tail(best, search, limits, verify, notes)
            if cut and verified.verification.passed
            else []
        )
        reproducer = _reproducer(verifier, verified, paths[0])
        quantization = quantiser.report(best.model) if quantiser else None
    fixed, written, rejected, changes = best.model, [], None, account.changes(verified)
    if quantiser and quantization:
        changes = account.changes(quantiser.in_float) + changes
        verified = quantiser.joined_with(verified, quantization)
    elif quantize:
        notes.append("Not quantised: the model already computes in integers.")
    if fixed is not original:
        notes += losses + finish(fixed, original, paths[0])
    notes += dict.fromkeys(plan.advice for plan in best.plans if plan.advice)
    if sizes:
        notes.append(_buckets_note(fixed, sizes))
    if verified.verification.passed:
        for part, path in zip([fixed, *parts], paths, strict=False):
            write_model(part, path)
            written.append(str(path))
    else:
        rejected = unused_path(paths[0].with_stem(f"{paths[0].stem}.rejected"))
        write_model(fixed, rejected)
    measured = verified.verification.measurements
    judged = measured_gates(written[0], chosen, gates, measured) if gates and written else None
    before = [mirror(original, target) for target in chosen]
    result = FixResult(
        label(original),
        written,
        fixed is not original,
        account.placements(before, best),
        changes,
        verified.verification,
        Size(len(original.source or b""), peak_tensor_bytes(original)),
        Size(paths[0].stat().st_size if written else 0, peak_tensor_bytes(fixed)),
        hints,
        notes,
        verified.warnings,
        quantization,
        judged,
        str(rejected) if rejected else None,
        reproducer,
        account.speeds(Workload(original), before, best, request.fleet),
        next_step(verified, hints),
    )
    models = [*model_sources(model), *map(Path, written[:1])]
    return made_from(result, models, [target.source or target.name for target in chosen])


def _check_numbers(
    tolerance: float | None, steps: int, max_growth: float, verify: str, time_limit: float | None
) -> None:
    if time_limit is not None and not time_limit > 0:
        raise UnseamError(f"--time-limit is {time_limit}; give a number of seconds above 0.")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise UnseamError(f"--tolerance is {tolerance}; give a share of the output, such as 1e-4.")
    if steps < 0:
        raise UnseamError(f"--tolerance-steps is {steps}; give 0 or more.")
    if not max_growth >= 1:
        raise UnseamError(f"--max-growth is {max_growth}; give a factor of 1 or more.")
    if verify not in get_args(Depth):
        raise UnseamError(f"--verify is {verify!r}; give one of {', '.join(get_args(Depth))}.")


def _buckets_note(model: Model, sizes: list[dict[str, Shape]]) -> str:
    waste = padding_waste(sizes)
    return (
        f"The signatures are {', '.join(signature.key for signature in model.signatures)}. An input"
        f" between two buckets is {waste.mean:.0%} padding on average, and {waste.worst:.0%} at"
        " worst. Each bucket was checked at its own size: padding changes the result unless the"
        " model masks it."
    )


def _reproducer(verifier: Verifier, verified: Verified, output: Path) -> str | None:
    """Of the first fault that was found by running the delegate, beside the output."""
    first = verifier.healer.first
    if first is None or not (verified.verification.healed or not verified.verification.passed):
        return None
    model, on_any_input = self_contained(*first)
    destination = Destination(output.with_stem(f"{output.stem}{REPRODUCER_MARK}"))
    return destination.write(model, first[0].samples[0], not on_any_input).path
