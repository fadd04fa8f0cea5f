"""Choosing the measures that suit a model's outputs, and applying their gates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from unseam.compare import detection, metrics
from unseam.compare.error import real
from unseam.compare.labels import Boxes, Classes, Labels, Masks
from unseam.compare.pictures import Layout, layout_of
from unseam.diagnose.answers import Answers
from unseam.diagnose.request import Task
from unseam.diagnose.result import Metric
from unseam.errors import UnseamError
from unseam.ir import Array, Tensor, opset

_Side: TypeAlias = Callable[[int], list[Array]]
"""One side's real values for every sample, by the output's position."""

_PASSING_ON = opset.RESHAPES | opset.CONVERSIONS
_NEEDS = {
    "top": "an output with scores along its last axis, or with classes",
    "iou": "an output with a class, or scores, for each pixel",
    "map": "the outputs of TFLite_Detection_PostProcess, or one output whose rows are left, top,"
    " right, bottom, score and class",
    "cosine": "an output of real numbers",
    "flips": "an output of real numbers",
}
_FOR_LABELS = {Classes: "top", Masks: "iou", Boxes: "map"}


@dataclass
class Measures:
    answers: Answers
    task: Task
    labels: Labels | None

    def measured(self) -> list[Metric]:
        """Those asked for, on the outputs that they suit, and those that the model plainly has."""
        found = []
        wanted = {name: self._suited(name) for name in [*self.task.metrics, *self.task.gates]}
        for name, positions in (self._obvious() | wanted).items():
            for position in positions:
                if metric := self._measure(name, position):
                    found.append(self._gated(metric))
        return found

    @cached_property
    def _outputs(self) -> list[Tensor]:
        return self.answers.pair.reference.graph.outputs

    @cached_property
    def _names(self) -> list[str]:
        return self.answers.pair.reference.names(self._outputs)

    @cached_property
    def _comparable(self) -> set[int]:
        sides = list(zip(self.answers.expected, self.answers.actual, strict=True))
        return {
            position
            for position in range(len(self._outputs))
            if all(a[position].size == b[position].size > 0 for a, b in sides)
            and self.answers.expected[0][position].dtype.kind in "biuf"
        }

    @cached_property
    def _candidates(self) -> list[int]:
        """Those of them that the user chose."""
        return [
            position
            for position in sorted(self._comparable)
            if self.task.output
            in (None, self._names[position], self._outputs[position].name, str(position))
        ]

    @cached_property
    def _picture(self) -> Layout | None:
        inputs = self.answers.pair.reference.graph.inputs
        return layout_of(inputs[0].shape) if inputs and inputs[0].rank == 4 else None

    @cached_property
    def _detector(self) -> list[int] | None:
        return detection.detection_outputs(self.answers.pair.reference.graph)

    def _suited(self, name: str) -> list[int]:
        kind = _kind(name)
        if kind == "map":
            outputs = self._detector or []
            return outputs[:1] if self._comparable.issuperset(outputs) else []
        if kind == "iou":
            return [p for p in self._candidates if len(self._shape(p)) in (3, 4)]
        if kind == "top":
            ranked = [
                p for p in self._candidates if self._is_real(p) and self._shape(p)[-1:] > (1,)
            ]
            chosen = [p for p in self._candidates if not self._is_real(p) and name == "top1"]
            if isinstance(self.labels, Classes):
                single = [p for p in self._candidates if self._shape(p) in ((), (1,), (1, 1))]
                ranked = [p for p in ranked if np.prod(self._shape(p)[:-1]) == 1]
                chosen = single if name == "top1" else []
            return ranked or chosen
        return list(filter(self._is_real, self._candidates))

    def _obvious(self) -> dict[str, list[int]]:
        def made_by(*types: str) -> list[int]:
            return [p for p in self._candidates if _maker(self._outputs[p]) in types]

        rows = [p for p in made_by("SOFTMAX", "FULLY_CONNECTED") if len(self._shape(p)) == 2]
        rows = [p for p in rows if self._shape(p)[-1] > 1]
        maps = [p for p in made_by("ARG_MAX") if len(self._shape(p)) == 3]
        decisions = made_by("LOGISTIC")
        found = {
            "top1": rows,
            "top5": [p for p in rows if self._shape(p)[-1] > 5],
            "iou": maps + [p for p in decisions if self._shape(p)[3:] == (1,)],
            "map": self._suited("map") if len(self._detector or ()) > 1 else [],
            "flips": decisions,
            "cosine": self._suited("cosine"),
        }
        if self.labels:
            kind = _FOR_LABELS[type(self.labels)]
            name = "top1" if kind == "top" else kind
            if not (suited := self._suited(name)):
                raise UnseamError(f"these labels need {_NEEDS[kind]}.")
            found[name] = suited
            if kind == "top":
                found["top5"] = [p for p in suited if self._shape(p)[-1:] > (5,)]
        return found

    def _measure(self, name: str, position: int) -> Metric | None:
        value, output = self._score(name, position, self._actual), self._names[position]
        if value is None:
            return None
        if self.labels and _FOR_LABELS[type(self.labels)] == _kind(name):
            return Metric(
                name, output, "labels", value, self._score(name, position, self._expected)
            )
        return Metric(name, output, "reference", value)

    def _score(self, name: str, position: int, side: _Side) -> float | None:
        if name == "map":
            return self._map(side)
        expected, judged = self._expected(position), side(position)
        match name:
            case "cosine":
                return min(map(metrics.cosine, expected, judged))
            case "flips":
                return metrics.flip_rate(_flat(expected), _flat(judged), self.task.threshold)
            case "iou":
                return self._iou(expected, judged)
        return self._top(int(name.removeprefix("top")), expected, judged)

    def _expected(self, position: int) -> list[Array]:
        return [real(answer[position], self._outputs[position]) for answer in self.answers.expected]

    def _actual(self, position: int) -> list[Array]:
        tensor = self.answers.pair.outputs[position]
        return [
            real(actual[position], tensor).reshape(expected[position].shape)
            for expected, actual in zip(self.answers.expected, self.answers.actual, strict=True)
        ]

    def _top(self, k: int, expected: list[Array], judged: list[Array]) -> float:
        if expected[0].dtype.kind != "f" or expected[0].shape[-1:] <= (1,):
            truth, chosen = _flat(expected), _flat(judged)
            if truth.dtype.kind == "f":  # one score, for the second of two classes
                truth, chosen = truth > self.task.threshold, chosen > self.task.threshold
            if isinstance(self.labels, Classes):
                truth = self.labels.numbers + self.task.label_offset
            return float(np.mean(truth == chosen))
        count = expected[0].shape[-1]
        reference, scores = (
            np.concatenate([x.reshape(-1, count) for x in each]) for each in (expected, judged)
        )
        if not isinstance(self.labels, Classes):
            return metrics.top_k(scores, reference.argmax(axis=1), k)
        labels = self.labels.numbers + self.task.label_offset
        if (outside := labels[(labels < 0) | (labels >= count)]).size:
            raise UnseamError(
                f"there is a label {outside[0]}, and the model's classes are 0 to {count - 1};"
                " see --label-offset."
            )
        return metrics.top_k(scores, labels, k)

    def _iou(self, expected: list[Array], judged: list[Array]) -> float | None:
        def pairs() -> Iterator[tuple[Array, Array]]:
            for number, (reference, values) in enumerate(zip(expected, judged, strict=True)):
                found = self._mask(values)
                if not isinstance(self.labels, Masks):
                    yield self._mask(reference), found
                    continue
                truth = self.labels.mask(number, *found.shape[-2:]).reshape(found.shape)
                if found.dtype == bool:
                    yield truth > 0, found
                else:
                    known = truth != metrics.IGNORED_PIXEL
                    yield truth[known] + self.task.label_offset, found[known]

        return metrics.mean_iou(pairs())

    def _mask(self, values: Array) -> Array:
        if values.ndim == 4:
            first = self._picture.channels_first if self._picture else values.shape[1] == 1
            axis = 1 if first else 3
            if values.shape[axis] > 1 and values.dtype.kind == "f":
                return np.asarray(values.argmax(axis=axis))
            values = values.take(0, axis=axis)
        return values > self.task.threshold if values.dtype.kind == "f" else values

    def _map(self, judged: _Side) -> float | None:
        size = (self._picture.width, self._picture.height) if self._picture else (1, 1)

        def read(side: _Side) -> list[detection.Detections]:
            by_sample = zip(*map(side, self._detector or ()), strict=True)
            return [detection.read_detections(outputs, size) for outputs in by_sample]

        if isinstance(self.labels, Boxes):
            offset = self.task.label_offset
            truths = [each._replace(classes=each.classes + offset) for each in self.labels.truths]
        else:
            truths = [each.as_truth(self.task.threshold) for each in read(self._expected)]
        return detection.mean_average_precision(truths, read(judged))

    def _gated(self, metric: Metric) -> Metric:
        limits = [self.task.gates[metric.name]] if metric.name in self.task.gates else []
        if self.task.max_drop is not None and metric.reference is not None:
            limits.append(metric.reference - self.task.max_drop)
        if limits:
            metric.limit = max(limits)
            short = (
                metric.value - metric.limit
                if metric.name == "flips"
                else metric.limit - metric.value
            )
            metric.passed = short <= 1e-12
        return metric

    def _shape(self, position: int) -> tuple[int, ...]:
        return tuple(self.answers.expected[0][position].shape)

    def _is_real(self, position: int) -> bool:
        return self._outputs[position].dtype.is_float or bool(self._outputs[position].quantization)


def why_unmeasured(name: str) -> str:
    objects = (
        ", and an object among the labels, or else one that the reference scores over --threshold"
    )
    return f"{name} cannot be measured: it needs {_NEEDS[_kind(name)]}{objects * (name == 'map')}."


def _kind(name: str) -> str:
    return name.rstrip("0123456789")


def _maker(tensor: Tensor) -> str | None:
    while tensor.producer and tensor.producer.type in _PASSING_ON:
        tensor = tensor.producer.inputs[0]
    return tensor.producer.type if tensor.producer else None


def _flat(arrays: list[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])
