"""What a baseline keeps of one model on one target, and what counts as worse."""

from dataclasses import dataclass

from unseam.predict.result import ModelReport, TargetReport

OUTCOMES = ("whole", "partial", "none", "fails")  # the best first
SHARE_DIGITS = 4


@dataclass(frozen=True)
class Record:
    """It holds no op number, size or time, so that a retrained model gives the same record."""

    outcome: str
    partitions: int  # of all subgraphs
    cpu_ops: int
    compute_share: float
    hazards: int
    flex_ops: int
    codes: tuple[str, ...]  # only to say what is new

    @classmethod
    def of(cls, model: ModelReport, report: TargetReport) -> "Record":
        flex = model.flex
        return cls(
            report.outcome,
            sum(graph.partitions for graph in report.subgraphs),
            report.total_ops - report.delegated_ops,
            round(report.compute_share, SHARE_DIGITS),
            report.hazards,
            len(flex.needed + flex.lowerable + flex.dead) if flex else 0,
            tuple(sorted({reason.code for reason in report.reasons})),
        )

    @property
    def is_faultless(self) -> bool:
        return self.outcome == "whole" and not (self.hazards or self.flex_ops)

    def losses_since(self, old: "Record") -> list[str]:
        """Each way in which this is worse than `old`, whatever it gains in others."""
        losses = []
        if OUTCOMES.index(self.outcome) > OUTCOMES.index(old.outcome):
            losses.append(f"outcome {old.outcome} to {self.outcome}")
        counts = {"hazards": (old.hazards, self.hazards), "Flex ops": (old.flex_ops, self.flex_ops)}
        if "fails" not in (self.outcome, old.outcome):
            counts["ops on the CPU"] = old.cpu_ops, self.cpu_ops
            if old.partitions:  # the first partition is a gain
                counts["partitions"] = old.partitions, self.partitions
            if self.compute_share < old.compute_share:
                losses.append(f"compute share {old.compute_share:.2%} to {self.compute_share:.2%}")
        losses += [f"{name} {was:,} to {now:,}" for name, (was, now) in counts.items() if now > was]
        return losses
