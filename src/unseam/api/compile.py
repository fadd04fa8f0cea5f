from collections.abc import Mapping, Sequence
from pathlib import Path

from unseam.arguments.progress import Progress
from unseam.arguments.shapes import BucketSpec
from unseam.arguments.sources import (
    ModelSource,
    StrPath,
    Words,
    check_destination,
    label,
    load,
    one_source,
)
from unseam.errors import UnseamError
from unseam.plan.options import PlanOptions
from unseam.plan.planning import make_plan
from unseam.plan.result import CompileResult, describe
from unseam.plan.settings import CacheChoice, open_cache
from unseam.runtime.bundle import SUFFIX, is_bundle, write_bundle
from unseam.tflite import atomic_write


def compile(
    model: ModelSource,
    output: StrPath | None = None,
    *,
    threads: int = 1,
    backends: Words = (),
    options: Mapping[str, str] | None = None,
    objective: str = "latency",
    device: StrPath | None = None,
    max_partitions: int | None = None,
    min_size: int = 1,
    memory: Mapping[str, int] | None = None,
    pins: Mapping[str | int, str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    buckets: Sequence[BucketSpec] = (),
    pad: bool = False,
    rewrite: bool = True,
    samples: StrPath | None = None,
    seconds: float = 3,
    random_split: int | None = None,
    cache: CacheChoice = True,
    progress: Progress | None = None,
) -> CompileResult:
    """Find the cheapest placement over the back ends, and write it as a bundle for `load`.

    `output` defaults to `NAME.unseam` beside the model. The candidates are timed on this machine,
    unless `device` names a profile to estimate from. The other arguments are the command's flags.
    """
    source = one_source(model)
    if is_bundle(source):
        raise UnseamError("this is a bundle or a zip file; compile takes a .tflite model.")
    original = load(source)
    if output is None and original.path is None:
        raise UnseamError("a model given as bytes needs an output path.")
    path = Path(output) if output is not None else Path(label(original)).with_suffix(SUFFIX)
    others = [Path(each) for each in (samples, device) if each is not None]
    check_destination(path, [original.path, *others])
    notes: list[str] = []
    stored = open_cache(cache)
    request = PlanOptions(
        threads, backends, options, objective, device, max_partitions, min_size, memory, pins,
        shapes, buckets, pad, rewrite, samples, seconds, random_split,
    ).request(original, stored, notes)  # fmt: skip
    plan, candidates = make_plan(original, request, stored, notes, progress)
    with atomic_write(path) as file:
        write_bundle(plan, file)
    plans = [describe(plan, *each) for each in zip(plan.schedules, candidates, strict=True)]
    size, notes = path.stat().st_size, list(dict.fromkeys(notes))
    return CompileResult(label(original), str(path), size, threads, objective, plans, notes)
