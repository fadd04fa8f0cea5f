"""The verdict on one entry point."""

from dataclasses import dataclass, field, replace

from unseam.backends import Run
from unseam.compare.dataset import Dataset
from unseam.compare.jumps import heads
from unseam.compare.labels import Labels
from unseam.compare.limits import is_quantised
from unseam.ir import Op
from unseam.ir.graph import called_graphs
from unseam.workflows.fix.request import Progress
from unseam.workflows.verify import float16
from unseam.workflows.verify.answers import Answers, is_repeatable, run_both
from unseam.workflows.verify.causes import Cause, EngineDiagnosis
from unseam.workflows.verify.differences import ModelDiagnosis
from unseam.workflows.verify.measures import Measures
from unseam.workflows.verify.pairing import Pair, Side
from unseam.workflows.verify.reproducer import Destination
from unseam.workflows.verify.request import Limits, Task
from unseam.workflows.verify.result import OutputError, Placed, SignatureResult
from unseam.workflows.verify.rounding import MARGIN
from unseam.workflows.verify.runner import Runner, stock_cpu
from unseam.workflows.verify.trace import Untraceable, brief, samples_that_fit

_TRACED_SAMPLES = 3


@dataclass
class Judge:
    engine: Runner
    reference: Runner
    limits: Limits
    task: Task
    destination: Destination
    look_inside: bool
    progress: Progress
    not_checked: list[str] = field(default_factory=list)

    def verdict(
        self, pair: Pair, data: Dataset, is_drawn: bool, labels: Labels | None
    ) -> SignatureResult:
        tested = pair.tested
        total = sum(graph.op_count for graph in called_graphs([tested.graph]))
        result = SignatureResult(
            tested.key,
            "drawn" if is_drawn else "yours",
            len(data),
            "not_run",
            Placed("fails", 0, total),
            self.limits.of_outputs(_is_quantised(pair)),
        )
        answers = run_both(pair, data, self.reference, self.engine, self.progress)
        if isinstance(answers, Run):
            result.why_not_run = brief(answers.failure or "")
        else:
            result.placed, delegated = self.engine.placement(tested.model, tested.graph)
            if result.placed.outcome == "none" and not self.engine.is_stock_cpu:
                result.why_not_run = "it took no op, so everything ran on the CPU"
            else:
                result.metrics = Measures(answers, self.task, labels).measured()
                self._compare(result, answers, data, delegated)
        if self.look_inside:
            self._simulate_float16(result, pair, data)
        return result

    def _compare(
        self, result: SignatureResult, answers: Answers, data: Dataset, delegated: list[Op]
    ) -> None:
        pair = answers.pair
        result.outputs = _by_output(answers, data)
        result.repeatable = is_repeatable(answers, data, self.engine)
        usual, quantised = result.limit, _is_quantised(pair)
        wrong = answers.error > usual
        cause = self._cause(answers, data, delegated, wrong) if self.look_inside else Cause()
        judged = answers
        if wrong and cause.depth and not cause.fault and self.limits.tolerance is None:
            judged, result.judged_before = self._ahead_of_jumps(answers, data)
        error = result.error = judged.error
        # Rounding is the cause only where it can be seen to grow about that far.
        grown = max((point.error for point in cause.depth), default=0.0)
        is_rounding = cause.all_right and MARGIN * grown >= error and result.repeatable is not False
        result.depth, result.fault = cause.depth, cause.fault
        self.not_checked += cause.not_checked
        if quantised and error > usual and not cause.fault:
            # A back end whose every op is right shows how far right answers can drift.
            explained = error if is_rounding and pair.is_one_model else 0.0
            gap = max(explained, self._gap_on_the_cpu(pair.reference, data))
            result.limit = self.limits.of_outputs(True, gap)
        if cause.fault:
            result.verdict = "fault"
        elif error <= usual:
            result.verdict = "identical" if answers.identical else "close"
        elif is_rounding:
            result.verdict = "rounding"
            result.grows_at = next((each.op for each in cause.depth if each.error > usual), None)
        else:
            result.verdict = "close" if error <= result.limit else "differs"

    def _ahead_of_jumps(self, answers: Answers, data: Dataset) -> tuple[Answers, str | None]:
        """An op that picks a winner turns rounding into a jump, so what it reads is judged.

        The search has already found the op itself right.
        """
        pair = answers.pair
        cut = heads(pair.reference.graph, pair.tested.graph)
        if cut is None:
            return answers, None
        early = Pair(*(Side(model, model.graphs[0]) for model in (cut.original, cut.other)))
        found = run_both(early, data, self.reference, self.engine, self.progress)
        if isinstance(found, Run) or found.error >= answers.error:  # so there was no jump
            return answers, None
        return found, cut.before

    def _cause(self, answers: Answers, data: Dataset, delegated: list[Op], wrong: bool) -> Cause:
        self.progress("Looking inside", 0, 1)
        pair = answers.pair
        cpu = self._cpu_to_trust()
        try:
            room = min(samples_that_fit(side.graph) for side in (pair.reference, pair.tested))
            samples = [data.sample(n) for n in answers.worst_first()[: min(room, _TRACED_SAMPLES)]]
            cause = Cause(all_right=True)
            if self.engine.name != cpu.name:
                diagnosis = EngineDiagnosis(self.engine, cpu, self.limits, self.destination)
                fed = list(map(pair.for_tested, samples))
                cause = diagnosis.cause(pair.tested, delegated, fed, wrong)
            if pair.is_one_model or cause.fault:
                return cause
            limits = replace(self.limits, off_the_cpu=False)
            found = ModelDiagnosis(cpu, limits, self.destination).cause(pair, samples, wrong)
            return replace(found, all_right=cause.all_right, not_checked=cause.not_checked)
        except Untraceable as reason:
            return Cause(not_checked=[f"Inner tensors ({reason})."])

    def _cpu_to_trust(self) -> Runner:
        if self.reference.is_stock_cpu:
            return self.reference
        return stock_cpu(
            "builtin" if self.engine.name == "xnnpack" else "xnnpack", self.engine.litert
        )

    def _gap_on_the_cpu(self, side: Side, data: Dataset) -> float:
        """How far LiteRT's two sets of CPU kernels are from each other."""
        few = replace(data, names=data.names[:_TRACED_SAMPLES])
        runners = (stock_cpu(name, self.engine.litert) for name in ("xnnpack", "builtin"))
        found = run_both(Pair(side, side), few, next(runners), next(runners), self.progress)
        return 0.0 if isinstance(found, Run) else found.error

    def _simulate_float16(self, result: SignatureResult, pair: Pair, data: Dataset) -> None:
        self.progress("Simulating float16", 0, 1)
        samples = float16.largest(pair.for_tested(data.sample(n)) for n in range(len(data)))
        try:
            cpu = stock_cpu("xnnpack", self.engine.litert)
            result.float16 = float16.simulate(pair.tested, samples, cpu)
        except Untraceable as reason:
            self.not_checked.append(f"float16, which needs inner tensors ({reason}).")


def _is_quantised(pair: Pair) -> bool:
    return is_quantised(pair.reference.model) or is_quantised(pair.tested.model)


def _by_output(answers: Answers, data: Dataset) -> list[OutputError]:
    side = answers.pair.reference
    by_output = zip(*answers.errors, strict=True)
    return [
        OutputError(name, max(errors), data.names[errors.index(max(errors))])
        for name, errors in zip(side.names(side.graph.outputs), by_output, strict=True)
    ]
