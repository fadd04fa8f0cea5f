"""`verify`, from arguments to result."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

from unseam.arguments.progress import Progress
from unseam.arguments.sharing import shared_shapes, where_it_fits
from unseam.arguments.sources import (
    ModelSource,
    StrPath,
    Words,
    one_source,
    source_label,
)
from unseam.compare.dataset import Dataset
from unseam.compare.judge import Tolerance
from unseam.compare.labels import load_labels
from unseam.compare.pairing import Pair, Side, pairs
from unseam.compare.pictures import Preparation, Resize, takes_pixels
from unseam.diagnose import request
from unseam.diagnose.conclusions import Conclusions
from unseam.diagnose.couples import Couple, Examination, Examined, File, couples_of
from unseam.diagnose.examiner import Examiner
from unseam.diagnose.generation import checked_prompts
from unseam.diagnose.measures import why_unmeasured
from unseam.diagnose.reproducer import Destination
from unseam.diagnose.result import SignatureResult, VerifyResult
from unseam.diagnose.sampling import Sampling
from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.execute.remote import RunnerCommand
from unseam.execute.runner import open_runner
from unseam.optimise.request import AppPrecision, is_default_precision

_LOST_STATE = (
    "The first model keeps state from call to call, and the second does not. If the app resets it"
    " before each call, give --reset-state."
)


def verify(
    model: ModelSource,
    other: ModelSource | None = None,
    on: str = "xnnpack",
    *,
    against: str | None = None,
    samples: StrPath | None = None,
    prompts: str | Iterable[str] = (),
    labels: StrPath | None = None,
    label_offset: int = 0,
    value_range: str | Sequence[float] | None = None,
    resize: Resize = "stretch",
    shapes: Mapping[str, Sequence[int]] | None = None,
    signature: str | None = None,
    tolerance: float | None = None,
    metrics: Words = (),
    metric_output: str | None = None,
    threshold: float = 0.5,
    require: Mapping[str, float] | None = None,
    max_drop: float | None = None,
    precision: AppPrecision = "default",
    require_float16: bool = False,
    require_repeatable: bool = False,
    reset_state: bool = False,
    outputs_only: bool = False,
    reproducer: StrPath | bool = True,
    runner: RunnerCommand | None = None,
    progress: Progress | None = None,
) -> VerifyResult:
    """Compare `other`, or else `model`, on the back end `on` with `model` on `against`.

    `against` is XNNPACK, or LiteRT's builtin kernels when one model is tried on XNNPACK itself.
    Models are paths or bytes; those in two containers are matched by name. `samples` is an `.npy`
    or `.npz` file, or a folder of arrays or pictures; without it, inputs are drawn. State is
    carried from each sample to the next, unless `reset_state`. `require` maps a metric to the least
    value that passes, or for `flips` the most. A fault's reproducer goes to the path `reproducer`:
    by default to `NAME.repro.tflite` in the current folder, and nowhere if it is False. `runner` is
    a command that starts another Python with LiteRT or tflite-runtime, on which both sides run.

    A model that generates is tested on real sequences, from `prompts` or built-in ones.

    A wrong answer is a result whose `passed` is false. Bad input raises `UnseamError`.
    """
    task = request.Task(
        request.metric_names(metrics),
        request.gates(require or {}),
        request.non_negative("--max-drop", max_drop),
        metric_output,
        threshold,
        label_offset,
    )
    request.non_negative("--tolerance", tolerance)
    _refuse_contradictions(samples, labels, max_drop, resize, outputs_only and require_float16)
    in_float16 = is_default_precision(precision)
    first_file, second_file = one_source(model), one_source(model if other is None else other)
    first = File.read(first_file)
    couples = couples_of(first, first if other is None else File.read(second_file))
    texts = checked_prompts(prompts, [couple.first for couple in couples])
    found = {couple: pairs(couple.first, couple.second, is_any_two=True) for couple in couples}
    wanted = _chosen([pair for own in found.values() for pair in own], signature, metric_output)
    chosen = {c: kept for c, own in found.items() if (kept := [p for p in own if p in wanted])}
    data_path, labels_path = (
        Path(each) if each is not None else None for each in (samples, labels)
    )
    paths = [each if isinstance(each, Path) else None for each in (first_file, second_file)]
    destination = Destination.of(reproducer, paths[1], [*paths, data_path, labels_path])
    preparation = Preparation(request.value_range(value_range), resize)
    sizes = shared_shapes([couple.first for couple in chosen], shapes or {})
    samplings = {
        couple: Sampling(
            data_path, preparation, sizes[couple.first], [labels_path] if labels_path else []
        )
        for couple in chosen
    }
    fitting = where_it_fits(chosen, lambda couple: samplings[couple].given(chosen[couple]))
    given = {pair: data for own in fitting.values() for pair, data in own.items()}
    known = {
        pair: load_labels(labels_path, data.names, resize)
        for pair, data in given.items()
        if labels_path
    }
    with LiteRT(runner=runner) as litert, ExitStack() as stack:
        engine = stack.enter_context(open_runner(on, litert))
        usual = "builtin" if other is None and engine.name == "xnnpack" else "xnnpack"
        reference = stack.enter_context(open_runner(against or usual, litert))
        engine.fresh = reference.fresh = reset_state
        tell = progress or (lambda stage, done, total: None)
        limits = Tolerance(tolerance)
        examiner = Examiner(
            engine, reference, limits, task, destination, not outputs_only, tell, in_float16
        )
        needs_steps = any((given, task.metrics, task.gates, require_float16, require_repeatable))
        examine = Examination(examiner, given, known, texts, needs_steps)
        examined = {each: examine(each, chosen[each], samplings[each]) for each in chosen}
    results = [each for own in examined.values() for each in own.signatures]
    generated = [each for own in examined.values() for each in own.generated]
    if not (results or generated):
        raise next(reason for own in examined.values() for reason in own.skipped.values())
    _refuse_unmeasured(task, results)
    result = VerifyResult(
        source_label(first_file), None if other is None else source_label(second_file), engine.name,
        reference.name, engine.device, False, results, host=litert.host, generation=generated,
    )  # fmt: skip
    for couple, own in examined.items():
        is_one_file = couple.first.source == couple.second.source and engine.is_stock_cpu
        conclusions = Conclusions(engine.name, require_float16, require_repeatable, is_one_file)
        where = f"{couple.names[0]}: " * (len(first.models) > 1)
        _conclude(result, own, conclusions, where)
        if not reset_state and couple.first.has_state and not couple.second.has_state:
            is_explicit = any(pair.further for pair in chosen[couple])
            result.warnings += [where + _LOST_STATE] * (bool(result.failures) and not is_explicit)
        if signature is None:
            _note_unpaired(result, couple, chosen[couple], where)
        result.warnings += [
            f"{where}{key} was not tested: {why}" for key, why in own.skipped.items()
        ]
    lost = [name for name in first.models if all(name != each.names[0] for each in couples)]
    result.failures += [f"The second file has no model {name}." for name in lost]
    if value_range is None and any(_range_is_a_guess(*each) for each in given.items()):
        result.warnings.append("Pictures were scaled to 0 to 1; if that is wrong, give --range.")
    result.warnings += destination.problems
    result.not_checked += [
        *dict.fromkeys(examiner.not_checked),
        *_beyond(engine.name == "gpu" and not in_float16, wanted, outputs_only),
    ]
    result.passed = not result.failures
    return result


def _refuse_contradictions(
    samples: StrPath | None,
    labels: StrPath | None,
    max_drop: float | None,
    resize: str,
    float16_from_outputs: bool,
) -> None:
    if labels is not None and samples is None:
        raise UnseamError("labels need the samples that they belong to; give --samples.")
    if max_drop is not None and labels is None:
        raise UnseamError("--max-drop compares scores on labels; give --labels.")
    if resize not in get_args(Resize):
        raise UnseamError(f"there is no way to resize named {resize!r}; choose stretch or crop.")
    if float16_from_outputs:
        raise UnseamError("--require-float16 needs inner tensors; leave out --outputs-only.")


def _chosen(found: list[Pair], signature: str | None, output: str | None) -> list[Pair]:
    chosen = [pair for pair in found if signature in (None, pair.tested.key)]
    if not chosen:
        keys = ", ".join(pair.tested.key for pair in found if pair.tested.key) or "none"
        raise UnseamError(f"there is no signature {signature!r}; the model has {keys}.")
    names = []
    for pair in chosen:
        outputs = pair.reference.graph.outputs
        assert len(pair.outputs) == len(outputs)  # matching them refuses unlike models
        names += pair.reference.names(outputs)
        if output in [*names, *(t.name for t in outputs), *map(str, range(len(outputs)))]:
            output = None
    if output is not None:
        raise UnseamError(f"there is no output {output!r}; the model has {', '.join(names)}.")
    return chosen


def _refuse_unmeasured(task: request.Task, results: list[SignatureResult]) -> None:
    """A gate that nothing was held to must not pass."""
    measured = {metric.name for result in results for metric in result.metrics}
    if all(result.why_not_run is None and not result.fault for result in results):
        for name in [*task.metrics, *task.gates]:
            if name not in measured:
                raise UnseamError(why_unmeasured(name))
        labelled = any(m.reference is not None for result in results for m in result.metrics)
        if task.max_drop is not None and not labelled:
            raise UnseamError("--max-drop has nothing to compare: the labels hold no object.")


def _conclude(result: VerifyResult, own: Examined, conclusions: Conclusions, model: str) -> None:
    result.failures += [text for each in own.generated for text in conclusions.of_sequences(each)]
    for each in own.signatures:
        where = model + f"{each.signature}: " * (len(own.signatures) > 1)
        result.failures += [where + text for text in conclusions.failures(each)]
        result.warnings += [where + text for text in conclusions.warnings(each)]


def _note_unpaired(result: VerifyResult, couple: Couple, paired: list[Pair], where: str) -> None:
    """The signatures of each model that the other does not have."""
    used = {side.graph for pair in paired for side in (pair.reference, pair.tested)}
    lost, new = (
        [str(Side(model, graph).key) for graph in model.entry_graphs if graph not in used]
        for model in (couple.first, couple.second)
    )
    result.failures += [f"{where}The second model has no signature {key}." for key in lost]
    result.not_checked += [
        f"{where}The signature {key}, which the first model lacks." for key in new
    ]


def _range_is_a_guess(pair: Pair, data: Dataset) -> bool:
    return data.of_pictures and not takes_pixels(pair.reference.graph.inputs[0])


def _beyond(only_float32: bool, chosen: list[Pair], outputs_only: bool) -> list[str]:
    """What a pass does not say."""
    notes = {
        "Inner tensors and float16: only outputs were asked for.": outputs_only,
        "Real float16 arithmetic: the GPU was run in float32.": only_float32,
        "The second model's further outputs, but as state.": any(p.further for p in chosen),
    }
    return [note for note, applies in notes.items() if applies]
