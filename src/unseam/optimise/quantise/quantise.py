"""The steps of `fix --quantize` that come before the usual rewrites, and its report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unseam.arguments.sources import StrPath
from unseam.compare.error import finite_error, real
from unseam.compare.inputs import adapted, draw_inputs
from unseam.compare.samples import load_samples
from unseam.errors import UnseamError
from unseam.execute import LiteRT, Sample
from unseam.execute.vendors.quantizer import quantise
from unseam.ir import DType, Graph, Model
from unseam.optimise.quantise.loss import lost_output
from unseam.optimise.quantise.noise import noisy_layers
from unseam.optimise.quantise.prepare import (
    float_request,
    with_float_weights,
    with_gentle_masks,
    with_rounded_slopes,
    with_unique_names,
)
from unseam.optimise.request import Request
from unseam.optimise.result import QuantizationReport, Verification
from unseam.optimise.search import Search
from unseam.optimise.verifier import Verified, Verifier
from unseam.targets import Target

RANDOM = "random"
ACTIVATIONS = {"int8": DType.INT8, "int16": DType.INT16}
_RANDOM_SAMPLES = 12
_MOST_SAMPLES_COMPARED = 16
_LARGE_ERROR = 0.2


@dataclass(frozen=True)
class Recipe:
    """What the user asked of the quantiser, checked."""

    activations: DType
    calibration: list[Sample]
    is_random: bool
    python: Path | None

    @staticmethod
    def of(
        model: Model,
        request: Request,
        calibration: StrPath | None,
        activations: str,
        python: StrPath | None,
    ) -> "Recipe":
        if calibration is None:
            raise UnseamError(
                "--quantize needs real inputs to calibrate on: give --calibration PATH, an .npy or"
                " .npz file or a folder of them, prepared as the app prepares its inputs. To see"
                f" only the placement, --calibration {RANDOM} uses noise."
            )
        if len(model.entry_graphs) > 1:
            raise UnseamError(
                "--quantize takes a model with one signature; convert each by itself."
            )
        dtype, graph = _activation_type(activations, request.targets), model.graphs[0]
        if is_random := calibration == RANDOM:
            sizes = {
                tensor.name: request.shapes.get(tensor.name, tensor.shape)
                for tensor in graph.inputs
            }
            data = [draw_inputs(graph, seed, shapes=sizes) for seed in range(_RANDOM_SAMPLES)]
        else:
            data = _unbatched(load_samples(Path(calibration), model), graph)
        return Recipe(dtype, data, is_random, Path(python) if python else None)


def _unbatched(samples: list[Sample], graph: Graph) -> list[Sample]:
    """A model with a dynamic batch reads a stack of samples as one. An NPU runs them singly."""
    if not all(x.signature and x.signature[0] == -1 and x.shape[0] == 1 for x in graph.inputs):
        return samples
    return [[x[None] for x in row] for sample in samples for row in zip(*sample, strict=False)]


def _activation_type(word: str, targets: Sequence[Target]) -> DType:
    if (dtype := ACTIVATIONS.get(word.lower())) is None:
        raise UnseamError(f"--activations is {word!r}; give {' or '.join(ACTIVATIONS)}.")
    for target in targets:
        if target.integers and dtype not in target.integers:
            raise UnseamError(f"{target.name} does not take {dtype}; see --activations.")
    return dtype


class Quantiser:
    """A float model, rewritten in float and then quantised."""

    def __init__(self, usual: Verifier, recipe: Recipe) -> None:
        """`usual` is how the model would be fixed and verified without quantising."""
        search, self._recipe = usual.search, recipe
        self._litert: LiteRT = search.litert
        self._original = usual.original
        given = usual.samples.get(usual.original.graphs[0])
        compared = _unbatched(given or recipe.calibration, usual.original.graphs[0])
        self._samples = compared[:_MOST_SAMPLES_COMPARED]
        wide = with_float_weights(usual.original)
        in_float = Search(wide, float_request(search.request), search.litert, search.progress)
        own = [] if recipe.is_random and not given else self._samples
        self._tolerance, samples = usual.tolerance, {wide.graphs[0]: own} if own else {}
        self.in_float = Verifier(wide, in_float, usual.tolerance, usual.depth, samples).run()
        self._ready = with_unique_names(with_gentle_masks(self.in_float.candidate.model))
        self._float_io = "io" not in search.request.allow
        search.progress("Calibrating and quantising", 0, 1)
        data = [adapted(sample, self._ready.graphs[0]) for sample in recipe.calibration]
        rounded = with_rounded_slopes(self._ready)
        self.model = quantise(rounded, data, recipe.activations, self._float_io, recipe.python)
        graph = self.model.graphs[0]
        self.samples = {graph: [adapted(sample, graph) for sample in own]} if own else {}
        self._loss: str | None = None

    def report(self, fixed: Model) -> QuantizationReport:
        recipe = self._recipe
        # The original may have custom ops, which were lowered in float.
        runs = ((m, self._real_answers(m)) for m in (self._original, self._ready))
        expected = next((found for _, found in runs if not isinstance(found, str)), None)
        if isinstance(actual := self._real_answers(fixed), str):
            raise UnseamError(f"stock LiteRT does not run the quantised model: {actual}")
        error = None
        if expected:
            sides = zip(expected, actual, strict=True)
            error = max(finite_error(a, b) for each in sides for a, b in zip(*each, strict=False))
            names = [tensor.name for tensor in self._original.graphs[0].outputs]
            self._loss = lost_output(names, expected, actual, self._tolerance.error)
        samples = [adapted(sample, self._ready.graphs[0]) for sample in self._samples]
        return QuantizationReport(
            str(recipe.activations),
            "float" if self._float_io else "integer",
            RANDOM if recipe.is_random else "yours",
            len(recipe.calibration),
            len(self._samples),
            error,
            noisy_layers(self._litert, self._ready, self.model, samples),
        )

    def _real_answers(self, model: Model) -> list[Sample] | str:
        graph = model.graphs[0]
        run = self._litert.run_reference(model, [adapted(each, graph) for each in self._samples])
        return run.failure or [list(map(real, answer, graph.outputs)) for answer in run.outputs]

    def joined_with(self, later: Verified, report: QuantizationReport) -> Verified:
        """`later`, with what was verified before quantising."""
        first, second = self.in_float.verification, later.verification
        # On noise, only the placement was asked for.
        lost = [] if report.calibration == RANDOM or not self._loss else [self._loss]
        verification = Verification(
            first.passed and second.passed and not lost,
            second.inputs,
            first.patches_checked + second.patches_checked,
            [replace(each, what=f"before quantising, {each.what}") for each in first.measurements]
            + [
                replace(each, what=f"after quantising, {each.what}") for each in second.measurements
            ],
            list(dict.fromkeys(first.not_checked + second.not_checked)),
            first.backed_out + second.backed_out,
            first.healed + second.healed,
            second.host,
        )
        warnings = self.in_float.warnings + later.warnings + (lost or _warnings(report))
        return replace(later, verification=verification, warnings=warnings)


def _warnings(report: QuantizationReport) -> list[str]:
    if report.calibration == RANDOM:
        return [
            "Calibrated on random noise. The placement is real, but the answers are not:"
            " do not ship this file."
        ]
    if report.error is not None and report.error > _LARGE_ERROR:
        return [
            f"Quantising moved an output by {report.error:.0%} of its largest value. Check the"
            " model's accuracy, and that the calibration data is prepared as the app's inputs are."
        ]
    return []
