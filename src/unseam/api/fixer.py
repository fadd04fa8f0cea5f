"""Fixing one model, which may be one of several in a file. Nothing but a reproducer is written."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from unseam.api.fix_result import FixResult
from unseam.arguments.progress import Progress
from unseam.arguments.shapes import BucketSpec, resolve_buckets
from unseam.arguments.sources import label
from unseam.compare.generator import generator_of
from unseam.compare.judge import Tolerance
from unseam.compare.samples import REPRODUCER_MARK
from unseam.cost.footprint import peak_tensor_bytes
from unseam.diagnose.generation import Generation
from unseam.diagnose.reproducer import Destination, self_contained
from unseam.errors import OutOfTime
from unseam.execute import LiteRT, Sample
from unseam.execute.litert_lm import LiteRTLM
from unseam.execute.runner import stock
from unseam.ir import Graph, Model, Shape
from unseam.optimise import account
from unseam.optimise.files import finish
from unseam.optimise.generating import Generating
from unseam.optimise.hints import opt_in_hints
from unseam.optimise.next_step import next_step
from unseam.optimise.parts import head_and_tail
from unseam.optimise.quantise.quantise import Quantiser, Recipe
from unseam.optimise.request import INTERFACE_OPT_INS, Request
from unseam.optimise.result import Size
from unseam.optimise.runtime_need import runtime_notes
from unseam.optimise.search import Search
from unseam.optimise.tune import Tuner
from unseam.optimise.verifier import Depth, Verified, Verifier
from unseam.partition import mirror
from unseam.partition.latency import Workload
from unseam.partition.quantisation_need import is_float_model
from unseam.predict.live import compiled
from unseam.rewrites.shapes.buckets import padding_waste, with_buckets
from unseam.tflite.containers import SUFFIXES

_SHARE_FOR_SEARCH = 1 / 3  # of a time limit; verification needs the rest
_NOT_RECOGNISED = (
    "The language model's cache was not recognised, so it was tested on drawn inputs, and not in"
    " LiteRT-LM. Try it in the app."
)


class Task(NamedTuple):
    as_read: Model
    original: Model  # with only the signatures that are to stay
    shapes: Mapping[str, Shape]
    samples: Mapping[Graph, list[Sample]]
    notes: list[str]
    losses: list[str]  # notes on what any edit loses


class Fixed(NamedTuple):
    model: Model
    parts: Sequence[Model]  # its head and tail, if it was cut
    result: FixResult  # without what only writing the file can tell


@dataclass(frozen=True)
class Fixer:
    request: Request
    buckets: Sequence[BucketSpec]
    recipe: Callable[[Model, Request], Recipe] | None  # for quantising
    limits: Tolerance
    depth: Depth
    cut: bool
    tune: bool
    output: Path
    is_in_container: bool
    prompts: Sequence[str]
    litert: LiteRT
    progress: Progress | None
    tool_python: Path | None

    def __call__(self, task: Task, seconds: float, client: LiteRTLM | None) -> Fixed:
        """`client` has the file's other models as they are to be written."""
        original, litert, limits, depth = task.original, self.litert, self.limits, self.depth
        started, tuner = time.monotonic(), Tuner()
        until = started + seconds * _SHARE_FOR_SEARCH
        targets = [target.for_client_of(original) for target in self.request.targets]
        request = replace(self.request, targets=targets, shapes=task.shapes, until=until)
        if client and any(target.engine == "gpu" for target in request.targets):
            request = replace(request, whole=True)  # LiteRT-LM loads no split model there
        sizes = resolve_buckets(original, self.buckets, task.shapes, request.allow)
        recipe = (
            self.recipe(original, request) if self.recipe and is_float_model(original) else None
        )
        base = with_buckets(original, sizes, litert) if sizes else original
        generating = self._generating(original, task, client)
        if generating:
            with suppress(OutOfTime), litert.until(until):
                probes = generating.generation.probes
                request = replace(request, steps={g: probes(g) for g in original.entry_graphs})
        elif client:
            task.notes.append(_NOT_RECOGNISED)
        search = Search(base, replace(request, samples=task.samples), litert, self.progress)
        choose = tuner if self.tune else Search.best
        verifier = Verifier(original, search, limits, depth, task.samples, choose, generating)
        quantiser = Quantiser(verifier, recipe) if recipe else None
        if quantiser:
            search = Search(quantiser.model, replace(request, shapes={}), litert, self.progress)
            generating = self._generating(quantiser.model, task, None)
            verifier = Verifier(
                quantiser.model, search, limits, depth, quantiser.samples, choose, generating
            )
        with litert.until(started + seconds):
            verified = verifier.run()
            best, notes = verified.candidate, task.notes + tuner.notes + verified.notes
            barred: Collection[str] = INTERFACE_OPT_INS if self.is_in_container else ()
            hints = opt_in_hints(search, best, started + seconds, barred)
        cut = self.cut and verified.verification.passed
        parts = head_and_tail(best, search, limits, depth, notes) if cut else []
        reproducer = _reproducer(verifier, verified, self.output)
        quantization = quantiser.report(best.model) if quantiser else None
        fixed, changes = best.model, account.changes(verified)
        if quantiser and quantization:
            changes = account.changes(quantiser.in_float) + changes
            verified = quantiser.joined_with(verified, quantization)
        elif self.recipe:
            notes.append("Not quantised: the model already computes in integers.")
        if fixed is not task.as_read:
            notes += task.losses + finish(fixed, task.as_read, self.output)
        notes += runtime_notes(
            original, fixed, request.targets, search.too_new - best.counts.keys()
        )
        notes += dict.fromkeys(plan.advice for plan in best.plans if plan.advice)
        if sizes:
            notes.append(_buckets_note(fixed, sizes))
        kept = before = [mirror(original, target) for target in request.targets]
        if original is not task.as_read:
            before = [mirror(task.as_read, target) for target in request.targets]
        result = FixResult(
            label(original),
            [],
            fixed is not task.as_read,
            account.placements(before, best),
            changes,
            verified.verification,
            Size(len(original.source or b""), peak_tensor_bytes(task.as_read)),
            Size(0, peak_tensor_bytes(fixed)),
            hints,
            notes,
            verified.warnings,
            quantization,
            reproducer=reproducer,
            speed=account.speeds(Workload(original, targets=request.targets), kept, best, search),
            next_step=next_step(verified, hints),
            state=account.explicit_state(original, fixed),
        )
        return Fixed(fixed, parts, self._with_costs(result, original, fixed))

    def _with_costs(self, result: FixResult, original: Model, fixed: Model) -> FixResult:
        """What Vela makes of each model, if it is there and the user has not asked for no tests."""
        changes, warnings = dict(result.targets), list(result.warnings)
        for target in self.request.targets if self.depth != "none" else ():
            if target.tool == "vela":
                old = new = compiled(original, target, self.litert, self.tool_python)
                if not (old.unavailable or fixed is original):
                    new = compiled(fixed, target, self.litert, self.tool_python)
                change = changes[target.name]
                changes[target.name] = replace(change, cost_before=old.cost, cost_after=new.cost)
                if new.failure:
                    warnings.append(f"Vela fails on the result, for {target.name}: {new.failure}")
        return replace(result, targets=changes, warnings=warnings)

    def _generating(self, model: Model, task: Task, client: LiteRTLM | None) -> Generating | None:
        if (generator := generator_of(model)) is None:
            return None
        heard = task.samples.get(generator.encoder.graph, []) if generator.encoder else []
        generation = Generation(
            generator, stock("xnnpack", self.litert), self.prompts,
            client and replace(client, models={}), self.limits, next(iter(heard), None),
        )  # fmt: skip
        return Generating(generation, client, task.as_read)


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
    suffix = ".tflite" if output.suffix.lower() in SUFFIXES else output.suffix
    destination = Destination(output.with_name(f"{output.stem}{REPRODUCER_MARK}{suffix}"))
    return destination.write(model, first[0].samples[0], not on_any_input).path
