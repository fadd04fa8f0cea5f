import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from unseam.api.fix_gates import measured_gates
from unseam.api.fix_result import FixResult, of_container
from unseam.api.fixer import Fixed, Fixer, Task
from unseam.arguments.progress import Progress
from unseam.arguments.shapes import BucketSpec
from unseam.arguments.sharing import shared_shapes, where_it_fits
from unseam.arguments.sources import (
    ModelSource,
    StrPath,
    Targets,
    Words,
    container_at,
    each_model,
    load,
    one_source,
    resolve_targets,
    unused_path,
    words,
)
from unseam.compare.judge import Tolerance
from unseam.compare.samples import samples_by_graph
from unseam.diagnose.generation import checked_prompts
from unseam.display import made_from
from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.execute.litert_lm import DECODER, client_for
from unseam.execute.remote import RunnerCommand
from unseam.gates.request import Gates
from unseam.ir import Model
from unseam.ir.collector import rare_collections
from unseam.optimise.files import accept_loss, destinations
from unseam.optimise.quantise.quantise import Recipe
from unseam.optimise.request import (
    DEFAULT_MAX_GROWTH,
    INTERFACE_OPT_INS,
    AppPrecision,
    Request,
    at_precision,
    opt_ins,
    skipped_rewrites,
)
from unseam.optimise.signatures import require_signatures, with_signatures
from unseam.optimise.starting_point import without_overwriting
from unseam.optimise.verifier import Depth
from unseam.profiles import get_profile
from unseam.profiles.fleet import Fleet, this_core
from unseam.tflite import atomic_write, write_model
from unseam.tflite.containers import Container


def fix(
    model: ModelSource,
    targets: Targets = "gpu",
    output: StrPath | None = None,
    *,
    allow: Words = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    buckets: Sequence[BucketSpec] = (),
    cut: bool = False,
    signatures: Words = (),
    only: Words = (),
    skip: Words = (),
    samples: StrPath | None = None,
    prompts: str | Iterable[str] = (),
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
    runner: RunnerCommand | None = None,
    progress: Progress | None = None,
) -> FixResult:
    """Rewrite a model so that every target takes as much of it as can be, and verify the result.

    `model` can be a `.litertlm` or a `.task`, and the result is then one too. `output` defaults to
    `NAME.fixed.tflite`, or the like, beside the model. It is written even if nothing needed
    fixing. If the result fails verification, it goes to `rejected` instead, and `output` is left
    alone. `shapes` goes by input name; the key "" stands for
    every dynamic input that the shape fits. A bucket is a size for the dynamic dimensions, a shape,
    or shapes by name. `gates` judge the written file. The other arguments are the command's flags.
    """
    _check_numbers(tolerance, tolerance_steps, max_growth, verify, time_limit)
    deadline = time.monotonic() + (time_limit or math.inf)
    chosen, allowed = at_precision(resolve_targets(targets), precision), opt_ins(allow)
    source = one_source(model)
    container = container_at(source)
    if container:
        _refuse_other_interfaces(container, allowed, bool(buckets), cut)
    originals = list(map(container.model, container.names)) if container else [load(source)]
    read = [samples, calibration, device, *(target.source for target in chosen)]
    paths = destinations(source, output, cut, read)
    tasks = _tasks(originals, words(signatures), shapes or {}, samples, drop_unknown_fields)
    texts = checked_prompts(prompts, [task.original for task in tasks])
    request = Request(
        chosen,
        allowed,
        skip=skipped_rewrites(only, skip),
        max_growth=max_growth,
        fleet=Fleet(None if device is None else get_profile(device)),
        whole=bool(gates and gates.require_whole),
    )
    if not quantize and (calibration is not None or activations != "int8"):
        raise UnseamError("--calibration and --activations need --quantize.")
    if quantize and buckets:
        raise UnseamError("--quantize and --buckets exclude each other; quantise first.")

    def recipe(original: Model, own: Request) -> Recipe:
        return Recipe.of(original, own, calibration or samples, activations, tool_python)

    with LiteRT(runner=runner) as litert, rare_collections():
        request = replace(request, targets=list(map(litert.own_release, chosen)))
        if tune:
            fleet = Fleet(request.fleet.device, this_core(litert.host.architecture))
            request = replace(request, fleet=fleet)
        fixer = Fixer(
            request, buckets, recipe if quantize else None, Tolerance(tolerance, tolerance_steps),
            verify, cut, tune, paths[0], container is not None, texts, litert, progress,
            Path(tool_python) if tool_python else None,
        )  # fmt: skip
        named = dict(zip(container.names if container else [""], tasks, strict=True))
        fixed = _each_fixed(fixer, named, source, container, deadline)
    result = _written(fixed, container, paths)
    if gates and result.outputs:
        measured = [each.result.verification.measurements for each in fixed.values()]
        result = replace(result, gates=measured_gates(result.outputs[0], chosen, gates, measured))
    models = each_model([source, *result.outputs[:1]])
    return made_from(result, models, [target.source or target.name for target in chosen])


def _refuse_other_interfaces(
    container: Container, allowed: frozenset[str], buckets: bool, cut: bool
) -> None:
    flags = [f"--allow {word}" for word in sorted(allowed & INTERFACE_OPT_INS)]
    if flags := flags + ["--buckets"] * buckets + ["--cut"] * cut:
        raise UnseamError(
            f"{flags[0]} changes how a model is called, and the runtime that reads a"
            f" {container.suffix} would not know. Leave it out."
        )


def _tasks(
    models: list[Model],
    keys: list[str],
    shapes: Mapping[str, Sequence[int]],
    samples: StrPath | None,
    drop_unknown_fields: bool,
) -> list[Task]:
    losses = [accept_loss(model, drop_unknown_fields) for model in models]
    require_signatures(models, keys)
    kept = dict(without_overwriting(*with_signatures(model, keys)) for model in models)
    pinned = shared_shapes(list(kept), shapes)
    given = {} if samples is None else where_it_fits(kept, partial(samples_by_graph, Path(samples)))
    return [
        Task(model, original, pinned[original], given.get(original, {}), notes, lost)
        for model, (original, notes), lost in zip(models, kept.items(), losses, strict=True)
    ]


def _each_fixed(
    fixer: Fixer,
    tasks: dict[str, Task],
    source: Path | bytes,
    container: Container | None,
    deadline: float,
) -> dict[str, Fixed]:
    """The language model comes last, so that LiteRT-LM tests it with the others as they will be."""
    fixed: dict[str, Fixed] = {}
    for name in sorted(tasks, key=DECODER.__eq__):
        client = client_for(source, container, name, fixer.litert)
        seconds = (deadline - time.monotonic()) / (len(tasks) - len(fixed))
        fixed[name] = fixer(tasks[name], seconds, client and client.with_models(_changed(fixed)))
    return {name: fixed[name] for name in tasks}


def _changed(fixed: dict[str, Fixed]) -> dict[str, Model]:
    return {name: each.model for name, each in fixed.items() if each.result.changed}


def _written(fixed: dict[str, Fixed], container: Container | None, paths: list[Path]) -> FixResult:
    passed = all(each.result.verification.passed for each in fixed.values())
    if not passed:
        paths = [unused_path(paths[0].with_stem(f"{paths[0].stem}.rejected"))]
    if container:
        with atomic_write(paths[0]) as file:
            sizes = container.write(_changed(fixed), file)
        results = {
            name: _sized(each.result, sizes.get(name, each.result.size_before.file_bytes) * passed)
            for name, each in fixed.items()
        }
        result = of_container(container.label, results)
        before = replace(result.size_before, file_bytes=len(container.data))
        result = replace(result, size_before=before)
    else:
        ((model, parts, result),) = fixed.values()
        paths = paths[: 1 + len(parts)]
        for part, path in zip([model, *parts], paths, strict=False):
            write_model(part, path)
    if not passed:
        return replace(result, rejected=str(paths[0]))
    return replace(_sized(result, paths[0].stat().st_size), outputs=list(map(str, paths)))


def _sized(result: FixResult, file_bytes: int) -> FixResult:
    return replace(result, size_after=replace(result.size_after, file_bytes=file_bytes))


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
