"""What running a whole model showed, as it is reported."""

from dataclasses import dataclass, field

from unseam.diagnose.result import Generated
from unseam.diagnose.trace import brief
from unseam.execute.protocol import ON_GPU
from unseam.optimise.entries import Trial
from unseam.optimise.result import Measurement

_WHERE = {"builtin": "", "xnnpack": "", "gpu": " on the GPU", "gpu16": " on the GPU in float16"}


@dataclass
class Findings:
    measurements: list[Measurement] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    failed: list[Trial] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    generated: list[Generated] = field(default_factory=list)

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def passed(self) -> bool:
        return not self.complaints

    @property
    def complaint(self) -> str:
        return "; ".join(dict.fromkeys(self.complaints))

    @property
    def excess(self) -> float:
        """How many times the allowed difference the worst one is."""
        worst = (trial.verdict.excess if trial.verdict else float("inf") for trial in self.failed)
        return max(worst, default=0.0)

    def does_not_run(self, trial: Trial) -> None:
        self.failed.append(trial)
        why = brief(trial.run.failure or "")
        self.complaints.append(f"the model does not run{_WHERE[trial.engine]}: {why}")

    def add(self, what: str, trial: Trial, has_limit: bool = True) -> None:
        verdict, entry, seen = trial.verdict, trial.entry, trial.run.observation
        assert verdict
        on_gpu = trial.engine in ON_GPU
        self.measurements.append(
            Measurement(
                what,
                "gpu" if on_gpu else trial.engine,
                trial.pair.tested.key,
                len(entry.probes),
                verdict.error,
                verdict.limit if has_limit else None,
                entry.cpu.litert.gpu if on_gpu else None,
                seen.outcome if seen else None,
                verdict.judged_before,
                "float16" if trial.engine == "gpu16" else "float32",
                "yours" if entry.is_given else "generated" if entry.is_generated else "drawn",
            )
        )
        if has_limit and not verdict.passed:
            self.failed.append(trial)
            self.complaints.append(
                f"{what} is off by {verdict.error:.2g}, limit {verdict.limit:.2g}, "
                f"on {trial.worst_probe}"
            )
        names = entry.reference.names(entry.reference.graph.outputs)
        if verdict.still and trial.pair.reference.graph.inputs:
            still = ", ".join(names[place] for place in verdict.still[:4])
            self.not_checked.append(f"{still}, which never varied. Real --samples would test it.")
