"""Curing what a real delegate gets wrong, where no rule says why.

`verify`'s search finds the ops. Every rewrite that fits them is then tried on that piece alone, and
failing those, they stay on the CPU.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from unseam.compare.judge import Judge, Tolerance
from unseam.compare.pairing import Side
from unseam.diagnose.causes import EngineDiagnosis
from unseam.diagnose.search import Evidence
from unseam.diagnose.search import Search as FaultSearch
from unseam.diagnose.trace import Untraceable, worst_that_fit
from unseam.execute.protocol import ON_GPU
from unseam.execute.runner import Runner
from unseam.ir import Model, Op
from unseam.ir.copying import copy_model
from unseam.ir.source_layers import source_layer
from unseam.ir.undelegated import can_keep_on_cpu, is_kept_on_cpu, keep_on_cpu
from unseam.optimise.driver import force
from unseam.optimise.entries import Trial
from unseam.optimise.patch_check import check_patch
from unseam.optimise.result import Healed
from unseam.optimise.rewritten import Rewritten
from unseam.optimise.search import Candidate, Search
from unseam.partition import mirror
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import NotApplicable, Rewrite

_MOST_ALIKE = 256  # ops looked at for the same fault, in one round
_MOST_KEPT_BLINDLY = 16  # past that, the model has been moved to the CPU, and not healed

_Cure = list[tuple[Op, Rewrite | None]]  # no rewrite: the op stays on the CPU


@dataclass
class Healer:
    search: Search
    tolerance: Tolerance
    first: tuple[Evidence, Runner, Runner] | None = None  # for a reproducer
    _worked: list[Rewrite] = field(default_factory=list)

    def healed(self, candidate: Candidate, trial: Trial) -> Candidate | None:
        """With the first fault of a failed trial cured, and any like it. None if none is found."""
        engine, cpu = trial.entry.cpu.on(trial.engine), trial.entry.cpu
        found = self._faults(trial, engine, cpu)
        cures = [(each, cure) for each in found if (cure := self._cure(each, engine, cpu))]
        if not cures:
            return self._by_elimination(candidate, trial)
        self.first = self.first or (cures[0][0], engine, cpu)
        steps = dict(step for _, cure in cures for step in cure)
        told = [
            _told(each.piece.ops, source_layer(each.op), cure[0][1], trial) for each, cure in cures
        ]
        healed = self.search.revised(candidate, lambda ours, twin: self._apply(ours, twin, steps))
        healed.healed = [*candidate.healed, *told]
        return healed

    def _by_elimination(self, candidate: Candidate, trial: Trial) -> Candidate | None:
        """For a fault that no piece shows alone: halve the ops on the CPU while that cures it."""

        def kept(ops: list[Op]) -> Candidate | None:
            steps: dict[Op, Rewrite | None] = dict.fromkeys(ops)
            found = self.search.revised(
                candidate, lambda ours, twin: self._apply(ours, twin, steps)
            )
            verdict = trial.entry.trial(found.model, trial.engine).verdict
            return found if verdict and verdict.passed else None

        ops = list(filter(can_keep_on_cpu, trial.pair.tested.graph.ops))
        best = kept(ops) if ops and trial.engine in ON_GPU else None
        while best and len(ops) > 1:
            halves = ops[: len(ops) // 2], ops[len(ops) // 2 :]
            if not (smaller := next(((h, c) for h in halves if (c := kept(h))), None)):
                break
            ops, best = smaller
        if best is None or len(ops) > _MOST_KEPT_BLINDLY:
            return None
        best.healed.append(_told(ops, source_layer(ops[0]), None, trial))
        return best

    def _faults(self, trial: Trial, engine: Runner, cpu: Runner) -> list[Evidence]:
        pair, crashes = trial.pair, trial.verdict is None
        side = pair.tested
        try:
            chosen = worst_that_fit(pair, trial.entry.samples, trial.verdict)
            samples = list(map(pair.for_tested, chosen))
            diagnosis = EngineDiagnosis(engine, cpu, self.tolerance)
            search, first, _ = diagnosis.search(
                side, _offered(side, engine), samples, True, crashes
            )
        except Untraceable:
            return []
        return [first, *_alike(first, search)] if first else []

    def _cure(self, evidence: Evidence, engine: Runner, cpu: Runner) -> _Cure | None:
        ops = [
            op for op in evidence.piece.ops if can_keep_on_cpu(op) and not _unpacks(op, evidence)
        ]
        ops.sort(key=lambda op: op is not evidence.op)
        forms = [r for r in all_rewrites() if r.clears and not r.whole_model and self._may_use(r)]
        forms.sort(key=lambda rewrite: rewrite not in self._worked)
        cures: list[_Cure] = [[(op, r)] for r in forms for op in ops if r.knows(op)]
        cures += [[(op, None)] for op in ops if len(ops) > 1]
        for cure in cures:
            if self._works(evidence, cure, engine, cpu):
                self._worked += [rewrite for _, rewrite in cure if rewrite]
                return cure
        # Some custom ops have no kernel but a delegate's, and change only together with others.
        joint: list[_Cure] = [
            [(op, r)] for r in forms for op in ops if r.together and r.custom_ops and r.knows(op)
        ]
        return joint[0] if joint else [(op, None) for op in ops]

    def _may_use(self, rewrite: Rewrite) -> bool:
        return rewrite.opt_in is None and rewrite.name not in self.search.dropped

    def _works(self, evidence: Evidence, cure: _Cure, engine: Runner, cpu: Runner) -> bool:
        """On the piece alone. A new form must be one that the delegate takes."""
        piece = evidence.piece
        result = Rewritten(copy_model(piece.model))
        twins = {op: piece.twin(op, result.model) for op, _ in cure}
        if not self._apply(result, twins, dict(cure)):
            return False
        if cure[0][1]:
            result = self.search.legalised(result)
            if any(self._refused(result.model)) or not all(
                not check_patch(patch, cpu.litert, self.tolerance).fault for patch in result.patches
            ):
                return False
        expected = cpu.evaluate(piece.model, evidence.samples)
        actual = engine.evaluate(result.model, evidence.samples)
        if expected is None or actual is None:
            return False
        judge = Judge(piece.graph, evidence.samples, expected, cpu.evaluate)
        return judge.verdict(actual, engine.precision).passed

    def _refused(self, model: Model) -> Iterator[bool]:
        for target in self.search.request.targets:
            plan = mirror(model, target)
            yield bool(plan.hazards) or not (target.on_cpu or plan.outcome == "whole")

    def _apply(
        self, result: Rewritten, twins: dict[Op, Op], steps: dict[Op, Rewrite | None]
    ) -> bool:
        """Says whether every step could be taken. An op whose rewrite declines stays on the CPU."""
        complete = True
        for op, rewrite in steps.items():
            twin = twins[op]
            try:
                if rewrite and twin.graph:
                    force(result, rewrite, twin, self.search.context)
            except NotApplicable:
                complete = False
            if twin.graph:
                keep_on_cpu(result.model, twin)
        return complete


def _offered(side: Side, engine: Runner) -> list[Op]:
    """Ops that are already kept on the CPU go along, since what feeds them can still harm them."""
    _, delegated = engine.placement(side.model, side.graph)
    taken = set(delegated)
    return [op for op in side.graph.ops if op in taken or is_kept_on_cpu(op)]


def _unpacks(op: Op, evidence: Evidence) -> bool:
    return (
        op is not evidence.op and op.type in ("DENSIFY", "DEQUANTIZE") and op.inputs[0].is_constant
    )


def _alike(first: Evidence, search: FaultSearch) -> Iterator[Evidence]:
    """A network repeats its layers, and a value that float16 cannot hold harms its readers too."""
    if len([op for op in first.piece.ops if not _unpacks(op, first)]) > 1:
        return
    region = set(search.delegated)
    pending = [op for op in search.delegated if op.type == first.op.type]
    pending += [reader for y in first.op.outputs for reader in y.consumers]
    seen = {first.op}
    for op in pending:
        if op in region and op not in seen and len(seen) < _MOST_ALIKE:
            seen.add(op)
            if found := search.first_alone([op]):
                pending += [reader for y in op.outputs for reader in y.consumers]
                yield found


def _told(ops: list[Op], layer: str, rewrite: Rewrite | None, trial: Trial) -> Healed:
    return Healed(
        [op.label for op in ops if not is_kept_on_cpu(op)],
        layer,
        trial.engine.removesuffix("16"),
        "crashes" if trial.verdict is None else "float16" if trial.engine == "gpu16" else "wrong",
        rewrite.name if rewrite else None,
        trial.worst_probe,
    )
