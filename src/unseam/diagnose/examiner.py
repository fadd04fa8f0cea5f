"""All that `verify` finds out about one entry point."""

from dataclasses import dataclass, field, replace

from unseam.arguments.progress import Progress
from unseam.compare.comparison import Comparison
from unseam.compare.dataset import Dataset
from unseam.compare.in_float import rounds_coarsely
from unseam.compare.judge import Judge, Tolerance, Verdict
from unseam.compare.labels import Labels
from unseam.compare.pairing import Pair
from unseam.diagnose import float16
from unseam.diagnose.answers import Answers, is_repeatable, run_both
from unseam.diagnose.causes import Cause, EngineDiagnosis
from unseam.diagnose.differences import ModelDiagnosis
from unseam.diagnose.measures import Measures
from unseam.diagnose.reproducer import Destination
from unseam.diagnose.request import Task
from unseam.diagnose.result import Float16, MeasuredFloat16, OutputError, SignatureResult
from unseam.diagnose.search import COARSE_DRIFT
from unseam.diagnose.trace import Untraceable, brief, worst_that_fit
from unseam.execute import Run
from unseam.execute.protocol import Placed
from unseam.execute.runner import Runner
from unseam.ir import Op
from unseam.ir.graph import called_graphs
from unseam.ir.patterns import is_real


@dataclass
class Examiner:
    engine: Runner
    reference: Runner
    tolerance: Tolerance
    task: Task
    destination: Destination
    look_inside: bool
    progress: Progress
    in_float16: bool = True  # whether the app leaves the GPU at its default precision
    not_checked: list[str] = field(default_factory=list)

    def result(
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
            self.engine.precision.limit if self.tolerance.error is None else self.tolerance.error,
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
                self._try_float16(result, answers, data)
                return result
        result.float16 = self._simulated(pair, data)
        return result

    def _compare(
        self, result: SignatureResult, answers: Answers, data: Dataset, delegated: list[Op]
    ) -> None:
        pair, cpu = answers.pair, self.engine.on("xnnpack")
        precision = max(self.engine.precision, self.reference.precision, key=lambda p: p.limit)
        judge = Judge(pair.reference.graph, data, answers.expected, cpu.evaluate)
        at_outputs = judge.verdict(answers.actual, precision, Tolerance(1), stored_as=pair.outputs)
        comparison = Comparison(judge, pair, self.engine.evaluate, precision, self.tolerance)
        verdict = comparison.verdict(answers.actual)
        names = pair.reference.names(pair.reference.graph.outputs)
        result.outputs = [
            OutputError(name, each.error, data.names[each.sample], each.varies)
            for name, each in zip(names, at_outputs.outputs, strict=True)
        ]
        result.error, result.limit = verdict.error, verdict.limit
        result.judged_before = verdict.judged_before
        result.repeatable = is_repeatable(answers, data, self.engine)
        cause = self._cause(pair, data, delegated, verdict) if self.look_inside else Cause()
        result.depth, result.fault = cause.depth, cause.fault
        self.not_checked += cause.not_checked
        usual = max(verdict.usual, COARSE_DRIFT * rounds_coarsely(pair.tested.graph))
        if cause.fault:
            result.verdict = "fault"
        elif not verdict.passed:
            result.verdict = "differs"
        elif not at_outputs.varies:
            result.verdict = "not_tested"
        elif answers.identical:
            result.verdict = "identical"
        elif verdict.error <= usual:
            result.verdict = "close"
        else:
            result.verdict = "rounding"
            result.grows_at = next((each.op for each in cause.depth if each.error > usual), None)

    def _cause(self, pair: Pair, data: Dataset, delegated: list[Op], verdict: Verdict) -> Cause:
        self.progress("Looking inside", 0, 1)
        cpu, cause, wrong = self._cpu_to_trust(), Cause(), not verdict.passed
        try:
            samples = worst_that_fit(pair, data, verdict)
            if self.engine.name != cpu.name:
                diagnosis = EngineDiagnosis(self.engine, cpu, self.tolerance)
                fed = list(map(pair.for_tested, samples))
                _, evidence, cause = diagnosis.search(pair.tested, delegated, fed, wrong, False)
                if evidence:
                    cause.fault = diagnosis.fault(pair.tested, evidence, self.destination)
            if pair.is_one_model or cause.fault:
                return cause
            found = ModelDiagnosis(cpu, self.destination).cause(pair, samples, wrong)
            return replace(found, not_checked=cause.not_checked)
        except Untraceable as reason:
            return Cause(not_checked=[f"Inner tensors ({reason})."])

    def _cpu_to_trust(self) -> Runner:
        if self.reference.is_stock_cpu:
            return self.reference
        return self.engine.on("builtin" if self.engine.name == "xnnpack" else "xnnpack")

    def _try_float16(self, result: SignatureResult, answers: Answers, data: Dataset) -> None:
        """Two models on the CPU are only being compared, so a harm that both have is let pass."""
        pair, on_cpu = answers.pair, self.engine.is_stock_cpu
        result.float16 = self._simulated(pair, data)
        if self.in_float16 and (self.engine.name == "gpu" or (on_cpu and self.look_inside)):
            result.measured_float16 = self._measured(answers, data, pair)
            result.harm_in_float16 = float16.harm(result.measured_float16, result.float16)
        if result.harm_in_float16 and on_cpu and pair.tested.model is not pair.reference.model:
            first = Pair(pair.reference, pair.reference)
            if float16.harm(self._measured(answers, data, first), self._simulated(first, data)):
                result.harm_in_float16 = None

    def _measured(self, answers: Answers, data: Dataset, pair: Pair) -> MeasuredFloat16 | None:
        on_cpu = self.engine.is_stock_cpu
        if on_cpu and not any(is_real(y) for op in pair.tested.graph.ops for y in op.outputs):
            return None
        self.progress("Running in float16", 0, 1)
        found = float16.measure(answers, data, self.engine, pair)
        if on_cpu and found.failure:
            self.not_checked.append("Real float16 arithmetic, which XNNPACK refuses here.")
            return None
        return found

    def _simulated(self, pair: Pair, data: Dataset) -> Float16 | None:
        if not self.look_inside:
            return None
        self.progress("Simulating float16", 0, 1)
        usual = (data[n] for n in range(len(data)) if n not in data.extremes)
        samples = float16.largest(map(pair.for_tested, usual))
        try:
            return float16.simulate(pair.tested, samples, self.engine.on("xnnpack"))
        except Untraceable as reason:
            self.not_checked.append(f"float16, which needs inner tensors ({reason}).")
            return None
